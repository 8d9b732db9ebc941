#include "base/packages.hpp"

#include <atomic>

#include <oarlock/packages.hpp>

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

}  // namespace oarlock::base

void oarlock::set_package_folders(std::vector<std::string> (*list)()) noexcept {
  base::read_interpreter_folders = list;
}
