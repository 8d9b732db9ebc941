#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <oarlock/types.hpp>

namespace oarlock::base {

inline constexpr std::uint64_t kib = std::uint64_t{1} << 10;
inline constexpr std::uint64_t mib = std::uint64_t{1} << 20;
inline constexpr std::uint64_t gib = std::uint64_t{1} << 30;

constexpr std::uint64_t round_down(std::uint64_t value, std::uint64_t step) {
  return value - value % step;
}

/// The caller rules out overflow.
constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t step) {
  return round_down(value + step - 1, step);
}

/// A number from 0 to 1, with every digit that it was written with.
class Share {
 public:
  /// Reads "0.5", "1", "5e-1" or "12.5 %". Nullopt for anything else, and for more than the whole.
  static std::optional<Share> parse(std::string_view text);

  [[nodiscard]] bool is_zero() const;
  /// Rounded down.
  [[nodiscard]] std::uint64_t of(std::uint64_t whole) const;

 private:
  bool all_ = false;
  std::string digits_;  // after the point
};

}  // namespace oarlock::base
