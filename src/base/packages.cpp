#include "base/packages.hpp"

#include <atomic>

#include "base/settings.hpp"
#include "base/text.hpp"

namespace oarlock::base {
namespace {

std::atomic<std::vector<std::string> (*)()> read_interpreter_folders{nullptr};

}  // namespace

std::vector<std::string> package_folders() {
  const std::string chosen = setting("OARLOCK_PYTHON_PATH").value_or("");
  const std::vector<std::string_view> items = split(chosen, ":");
  std::vector<std::string> folders(items.begin(), items.end());
  if (const auto read = read_interpreter_folders.load()) {
    for (std::string& folder : read()) folders.push_back(std::move(folder));
  }
  return folders;
}

void set_interpreter_folders(std::vector<std::string> (*read)()) noexcept {
  read_interpreter_folders = read;
}

}  // namespace oarlock::base
