#pragma once

#include <string>
#include <vector>

namespace oarlock::backend::opencl {

/// One sentence for each installed driver that does not load, which the ICD loader passes over in
/// silence. Call it after the loader has listed the platforms. If it found none, a driver that
/// loads is named too.
std::vector<std::string> explain_unloaded_drivers(bool found_platforms);

}  // namespace oarlock::backend::opencl
