// Where Python's packages are, since vendors ship their libraries as wheels.
#pragma once

#include <string>
#include <vector>

namespace oarlock::base {

/// The folders in OARLOCK_PYTHON_PATH, then those of the interpreter that imported oarlock. This
/// may take the interpreter's lock, so hold no lock that another of its threads could wait for.
std::vector<std::string> package_folders();

}  // namespace oarlock::base
