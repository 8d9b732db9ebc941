// For the runtime of a language whose packages carry vendors' libraries.
#pragma once

#include <string>
#include <vector>

#include <oarlock/export.h>

namespace oarlock {

/// `list` gives the folders that hold pip's wheels, which are searched after those in
/// OARLOCK_PYTHON_PATH. Any thread may call it, each time that a library is looked for.
OARLOCK_API void set_package_folders(std::vector<std::string> (*list)()) noexcept;

}  // namespace oarlock
