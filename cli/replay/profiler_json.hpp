#pragma once

#include <cstdint>
#include <optional>

#include <oarlock/function.hpp>

#include "replay/input.hpp"

namespace oarlock::replay {

/// An event of PyTorch's profiler that is named "[memory]" or "[OutOfMemory]".
struct ProfilerEvent {
  long double time = 0;  ///< A double would lose the nanoseconds of a time since 1970.
  std::int64_t bytes = 0, device_type = 0, device_id = 0;
  std::optional<std::int64_t> address{}, total_allocated{}, total_reserved{};
  std::uint32_t place = 0;  ///< Among all the file's events, from 1.
  bool failed = false;
};

/// Visits them in the order of the file, without holding the rest of it in memory.
void for_each_memory_event(Input& input, Function<void(const ProfilerEvent&)> visit);

}  // namespace oarlock::replay
