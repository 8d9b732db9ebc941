#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <type_traits>

#include <oarlock/export.h>

namespace oarlock {

/// Contiguous memory whose elements are plain bytes to a copy.
template <class Range>
concept PlainRange = std::ranges::contiguous_range<Range> &&
    std::is_trivially_copyable_v<std::ranges::range_value_t<Range>>;

/// How long to wait; nullopt waits for ever.
using Timeout = std::optional<std::chrono::nanoseconds>;

struct Version {
  int major = 0, minor = 0, patch = 0;
  auto operator<=>(const Version&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// "12.4.1".
[[nodiscard]] OARLOCK_API std::string to_string(Version version);

/// The version of the liboarlock that is loaded.
[[nodiscard]] OARLOCK_API Version version() noexcept;

/// Where a call was made, for race reports. As a default argument it names the caller's line.
struct SourceLine {
  const char* file = nullptr;  ///< Must live for ever; null when unknown.
  int line = 0;

  static constexpr SourceLine here(const char* file = __builtin_FILE(),
                                   int line = __builtin_LINE()) noexcept {
    return {file, line};
  }
};

/// Reads "512", "64k", "1.5 GiB" or "2gb". KB, MB and so on are decimal; K, KiB, M, MiB and so on
/// are binary. "20.4GiB" is rounded down; "0.5" is refused. Throws ErrorCode::invalid_argument.
[[nodiscard]] OARLOCK_API std::uint64_t parse_bytes(std::string_view text);

/// "768 MiB", "3.5 GiB": binary units, rounded to two decimals.
[[nodiscard]] OARLOCK_API std::string format_bytes(std::uint64_t bytes);

}  // namespace oarlock
