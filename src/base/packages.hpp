// Where Python's packages are, since vendors ship their libraries as wheels.
#pragma once

#include <string>
#include <vector>

#include <oarlock/export.h>

namespace oarlock::base {

/// The folders in OARLOCK_PYTHON_PATH, then those of the interpreter that imported oarlock. This
/// may take the interpreter's lock, so hold no lock that another of its threads could wait for.
std::vector<std::string> package_folders();

/// For the Python package alone. `read` may be called from any thread.
OARLOCK_API void set_interpreter_folders(std::vector<std::string> (*read)()) noexcept;

}  // namespace oarlock::base
