#pragma once

#include <chrono>

#include "tools.hpp"

namespace oarlock::conformance {

/// Waits for `ended`, and gives false if the test has hung instead.
///
/// A compiler may need minutes on a busy machine, and nothing tells us that one is at work. So a
/// test gets up to `compile_time` more while any thread of the process or its children computes
/// or waits for a processor. A deadlock does neither, and is still found after `timeout`.
[[nodiscard]] bool ends_in_time(const Gate& ended, std::chrono::seconds timeout,
                                std::chrono::seconds compile_time);

}  // namespace oarlock::conformance
