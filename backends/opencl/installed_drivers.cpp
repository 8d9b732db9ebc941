#include "opencl/installed_drivers.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "base/format.hpp"
#include "base/text.hpp"

namespace oarlock::backend::opencl {
namespace {

namespace fs = std::filesystem;

struct InstalledDriver {
  std::string source;  // the .icd file or the variable that names it
  std::string library{};
  std::error_code unreadable{};
};

// Settings and files are read as the loader reads them, stray spaces included.
std::string raw_setting(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

InstalledDriver read_icd_file(const fs::path& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {path, "", {errno, std::generic_category()}};
  char text[4096];
  std::string_view name(text, std::fread(text, 1, sizeof text, file));
  std::fclose(file);
  if (name.ends_with('\n')) name.remove_suffix(1);
  return {path, std::string(name)};
}

std::vector<InstalledDriver> installed_drivers() {
  const std::string chosen = raw_setting("OCL_ICD_VENDORS");
  fs::path folder = raw_setting("OPENCL_VENDOR_PATH");
  if (folder.empty()) folder = "/etc/OpenCL/vendors";
  std::error_code error;
  if (fs::is_directory(chosen, error)) {
    folder = chosen;
  } else if (chosen.ends_with(".icd")) {
    const bool in_folder = chosen.find('/') == chosen.npos && fs::exists(folder / chosen, error);
    return {read_icd_file(in_folder ? folder / chosen : fs::path(chosen))};
  } else if (!chosen.empty()) {
    return {{"OCL_ICD_VENDORS", chosen}};
  }
  std::vector<InstalledDriver> drivers;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->path().extension() == ".icd") drivers.push_back(read_icd_file(entry->path()));
  }
  std::ranges::sort(drivers, {}, &InstalledDriver::source);
  return drivers;
}

bool opens(const InstalledDriver& driver, int flags) {
  if (driver.library.empty()) return false;
  // Never closed, like every vendor's library: few of them unload cleanly.
  return ::dlopen(driver.library.c_str(), RTLD_LAZY | RTLD_LOCAL | flags) != nullptr;
}

/// Empty if it loads.
std::string why_unloadable(const InstalledDriver& driver) {
  if (driver.unreadable) return driver.unreadable.message();
  if (driver.library.empty()) return "it names no library";
  if (opens(driver, 0)) return "";
  const char* reason = ::dlerror();
  if (base::trim(driver.library) != driver.library || driver.library.starts_with("\xef\xbb\xbf")) {
    return base::format("the name {} has a stray space, line, carriage return or byte order mark",
                        base::quoted(driver.library));
  }
  return reason != nullptr ? reason : "the dynamic loader gave no reason";
}

}  // namespace

std::vector<std::string> explain_unloaded_drivers(bool found_platforms) {
  const std::vector<InstalledDriver> drivers = installed_drivers();
  // Platforms from none of these mean a loader that looks elsewhere. A driver that it never meant
  // to load could clash with those that it did.
  const auto is_loaded = [](const InstalledDriver& driver) { return opens(driver, RTLD_NOLOAD); };
  if (found_platforms && std::ranges::none_of(drivers, is_loaded)) return {};

  std::vector<std::string> sentences;
  for (const InstalledDriver& driver : drivers) {
    if (const std::string reason = why_unloadable(driver); !reason.empty()) {
      sentences.push_back(base::format("the driver in {} does not load ({}), so mend or remove it",
                                       driver.source, reason));
    } else if (!found_platforms) {
      sentences.push_back(
          base::format("the driver in {} loads, but offers no platform", driver.source));
    }
  }
  return sentences;
}

}  // namespace oarlock::backend::opencl
