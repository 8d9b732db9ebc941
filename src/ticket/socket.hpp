#pragma once

#include <poll.h>

#include <span>
#include <string_view>

#include "base/deadline.hpp"

namespace oarlock::detail {

/// Waits until one of the descriptors is ready; false if the deadline comes first. Throws an
/// interruption of the wait for `awaited`.
[[nodiscard]] bool await_ready(std::span<pollfd> descriptors, const base::Deadline& deadline,
                               std::string_view awaited);

}  // namespace oarlock::detail
