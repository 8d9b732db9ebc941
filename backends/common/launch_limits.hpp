#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include <oarlock/backend.h>

#include "base/format.hpp"

namespace oarlock::backend {

/// The largest launch that one kernel allows on its device.
struct LaunchLimits {
  std::array<std::uint64_t, 3> groups{}, group_size{};
  std::uint64_t group_threads = 0, shared_bytes = 0;

  [[nodiscard]] std::uint64_t most_along_x() const {
    return std::min(group_threads, group_size[0]);
  }

  void check(std::string_view kernel, const OarlockBackendLaunch& launch) const {
    std::uint64_t threads = 1;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (launch.groups[axis] > groups[axis]) {
        base::fail(ErrorCode::invalid_argument,
                   "kernel \"{}\" cannot run in {} groups along {}: the most is {}", kernel,
                   launch.groups[axis], "xyz"[axis], groups[axis]);
      }
      if (launch.group_size[axis] > group_size[axis]) {
        base::fail(ErrorCode::invalid_argument,
                   "kernel \"{}\" cannot run with a group size of {} along {}: the most is {}",
                   kernel, launch.group_size[axis], "xyz"[axis], group_size[axis]);
      }
      threads *= launch.group_size[axis];
    }
    if (threads > group_threads) {
      base::fail(ErrorCode::invalid_argument,
                 "kernel \"{}\" cannot run with {} threads in a group: the most is {}", kernel,
                 threads, group_threads);
    }
    if (launch.shared_bytes > shared_bytes) {
      base::fail(ErrorCode::invalid_argument,
                 "kernel \"{}\" cannot have {} bytes of shared memory: the most is {}", kernel,
                 launch.shared_bytes, shared_bytes);
    }
  }
};

inline void check_argument_count(std::string_view kernel, std::size_t expected,
                                 const OarlockBackendLaunch& launch) {
  if (launch.argument_count == expected) return;
  base::fail(ErrorCode::invalid_argument, "kernel \"{}\" takes {} arguments, but was given {}",
             kernel, expected, launch.argument_count);
}

}  // namespace oarlock::backend
