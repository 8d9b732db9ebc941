#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <oarlock/pool.hpp>

#include "base/sizes.hpp"

namespace oarlock::detail {

/// OARLOCK_MEMORY_LIMIT, OARLOCK_POOL and Paddle's memory flags, as they apply to one device.
struct MemorySettings {
  std::optional<std::uint64_t> limit_bytes;
  std::optional<std::uint64_t> initial_bytes, growth_bytes;
  std::uint64_t reserve_bytes = 0;
  /// Paddle's share of the available memory, for whichever of the first size and the growth is not
  /// given in bytes.
  std::optional<base::Share> fraction;
  std::string record_path;
  /// Where the values came from, for messages.
  const char* limit_source = "OARLOCK_MEMORY_LIMIT";
  const char* initial_source = "OARLOCK_POOL: initial";

  /// Shares are of `total_bytes`. Throws if a value is malformed.
  static MemorySettings read(std::uint64_t total_bytes, bool heeds_paddle = true);

  /// `available_bytes` is what the device has free within its limit. Only `fraction` needs it.
  [[nodiscard]] PoolOptions default_pool(std::uint64_t available_bytes) const;
};

}  // namespace oarlock::detail
