#pragma once

#include "conformance/suite.hpp"

namespace oarlock::conformance {

/// Compares a whole run's skips with those that the files list, one promise on each line; empty
/// lines and those that start with # are ignored. Returns the edits that would make the two agree,
/// so nothing if they do. A skip is otherwise always green, and would hide a backend's regression.
[[nodiscard]] std::string compare_skips(const std::vector<Result>& results,
                                        const std::vector<std::string>& files);

}  // namespace oarlock::conformance
