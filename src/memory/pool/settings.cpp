#include "memory/pool/settings.hpp"

#include <oarlock/types.hpp>

#include "base/settings.hpp"
#include "base/text.hpp"

namespace oarlock::detail {
namespace {

/// Reads "80%" or "12.5 %" as millionths of the whole, without the help of a locale.
std::optional<std::uint64_t> parse_millionths(std::string_view percent) {
  const std::string_view number = base::trim(percent.substr(0, percent.size() - 1));
  const std::size_t point = std::min(number.find('.'), number.size());
  std::string fraction(number.substr(std::min(point + 1, number.size())));
  if (fraction.find_first_not_of("0123456789") != std::string::npos) return std::nullopt;
  if (point == 0 && fraction.empty()) return std::nullopt;
  fraction.resize(4, '0');
  const auto value = base::parse_unsigned(std::string(number.substr(0, point)) + fraction);
  return value <= 1'000'000U ? value : std::nullopt;
}

std::uint64_t parse_share(std::string_view text, std::uint64_t total_bytes) {
  if (!text.ends_with('%')) return parse_bytes(text);
  const auto millionths = parse_millionths(text);
  if (!millionths) {
    base::fail(ErrorCode::invalid_argument, "{} is not a percentage from 0% to 100%",
               base::quoted(text));
  }
  if (total_bytes == 0) {
    base::fail(ErrorCode::invalid_argument,
               "{} is a share of a device that does not report its size; give bytes, such as 8GiB",
               base::quoted(text));
  }
  constexpr std::uint64_t million = 1'000'000;
  return total_bytes / million * *millionths + total_bytes % million * *millionths / million;
}

MemorySettings parse_pool_setting(std::string_view text, std::uint64_t total_bytes) {
  MemorySettings settings;
  for (const auto& option : base::parse_options(text, {"initial", "growth", "reserve", "record"})) {
    try {
      if (option.key == "initial") settings.initial_bytes = parse_share(option.value, total_bytes);
      if (option.key == "growth") settings.growth_bytes = parse_share(option.value, total_bytes);
      if (option.key == "reserve") settings.reserve_bytes = parse_share(option.value, total_bytes);
    } catch (const Error& error) {
      base::fail(error.code(), "{}: {}", option.key, error.what());
    }
    if (option.key != "record") continue;
    if (option.value.empty()) base::fail(ErrorCode::invalid_argument, "record needs a file name");
    settings.record_path = option.value;
  }
  return settings;
}

}  // namespace

MemorySettings MemorySettings::read(std::uint64_t total_bytes) {
  MemorySettings settings = base::read_setting("OARLOCK_POOL", [&](std::string_view text) {
                              return parse_pool_setting(text, total_bytes);
                            }).value_or(MemorySettings{});
  settings.limit_bytes = base::read_setting("OARLOCK_MEMORY_LIMIT", [&](std::string_view text) {
    return parse_share(text, total_bytes);
  });
  return settings;
}

}  // namespace oarlock::detail
