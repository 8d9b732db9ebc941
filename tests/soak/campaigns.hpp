#pragma once

#include <cstdint>
#include <string>
#include <vector>

// Each ends the process at the first failure. `vendors` are those whose fakes are on the path.
namespace oarlock::soak {

/// Runs the random programs of `count` seeds, from `first`.
void run_programs(std::uint64_t first, std::uint64_t count,
                  const std::vector<std::string>& vendors);

/// Runs each such program in a process of its own, where threads may fail to start, and which exits
/// with work queued.
void run_endings(std::uint64_t first, std::uint64_t count);

/// Fails one in `stride` of a program's calls of `new` in turn, on "cpu", "sim" or a vendor's fake.
void run_host_memory(const std::string& backend, std::int64_t stride);

/// Fails one in `stride` of a program's driver calls in turn, in each way, on "sim" or a fake.
void run_faults(const std::string& backend, std::int64_t stride);

}  // namespace oarlock::soak
