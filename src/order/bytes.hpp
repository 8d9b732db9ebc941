#pragma once

#include <algorithm>
#include <cstdint>

namespace oarlock::order {

/// The bytes that one access touches: rows of `row_bytes`, `pitch` apart, from `begin` to `end`.
/// With a pitch of 0, all of them.
struct Bytes {
  std::uint64_t begin = 0, end = 0, row_bytes = 0, pitch = 0;

  [[nodiscard]] bool empty() const noexcept { return begin >= end; }
  /// The first run of them that ends after `offset`, cut to start no earlier; empty if none does.
  [[nodiscard]] Bytes run_from(std::uint64_t offset) const noexcept;
  /// The first run that is in both; empty if there is none.
  [[nodiscard]] Bytes first_shared(const Bytes& other) const noexcept;
  [[nodiscard]] bool touches(const Bytes& other) const noexcept {
    return std::max(begin, other.begin) < std::min(end, other.end) &&
           ((pitch | other.pitch) == 0 || !first_shared(other).empty());
  }
  /// True only if all of `other` is among them. It may miss that where the pitches are unrelated.
  [[nodiscard]] bool covers(const Bytes& other) const noexcept;

  bool operator==(const Bytes&) const = default;
};

}  // namespace oarlock::order
