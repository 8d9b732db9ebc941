#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace oarlock::detail {

/// OARLOCK_MEMORY_LIMIT and OARLOCK_POOL, as they apply to one device.
struct MemorySettings {
  std::optional<std::uint64_t> limit_bytes;
  std::uint64_t initial_bytes = 0, growth_bytes = 0, reserve_bytes = 0;
  std::string record_path;

  /// Percentages are of `total_bytes`. Throws if a value is malformed.
  static MemorySettings read(std::uint64_t total_bytes);
};

}  // namespace oarlock::detail
