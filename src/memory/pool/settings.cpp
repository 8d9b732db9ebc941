#include "memory/pool/settings.hpp"

#include <algorithm>

#include <oarlock/types.hpp>

#include "base/settings.hpp"
#include "base/text.hpp"

namespace oarlock::detail {
namespace {

std::uint64_t parse_share(std::string_view text, std::uint64_t total_bytes) {
  const auto share = base::Share::parse(text);
  if (!share && text.ends_with('%')) {
    base::fail(ErrorCode::invalid_argument, "{} is not a percentage from 0% to 100%",
               base::quoted(text));
  }
  if (!share) return parse_bytes(text);
  if (share->is_zero()) return 0;
  if (total_bytes == 0) {
    base::fail(ErrorCode::invalid_argument,
               "{} is a share of a device that does not report its size; give bytes, such as 8GiB",
               base::quoted(text));
  }
  if (share->of(total_bytes) == 0) {
    base::fail(ErrorCode::invalid_argument,
               "{} of the device's {} is under a byte; give more, or 0", base::quoted(text),
               format_bytes(total_bytes));
  }
  return share->of(total_bytes);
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

/// Paddle's "mb" is 2^20 bytes, and its 0 is the same as no value.
std::optional<std::uint64_t> read_mebibytes(const char* variable) {
  const auto bytes = base::read_setting(variable, [](std::string_view text) {
    const auto count = base::parse_unsigned(text);
    if (!count || *count > UINT64_MAX / base::mib) {
      base::fail(ErrorCode::invalid_argument,
                 "{} is not a whole number of MiB, under 16 EiB; write one like 512, with no unit",
                 base::quoted(text));
    }
    return *count * base::mib;
  });
  return bytes == 0U ? std::nullopt : bytes;
}

base::Share parse_fraction(std::string_view text) {
  if (const auto share = base::Share::parse(text)) return *share;
  base::fail(ErrorCode::invalid_argument, "{} is not a number from 0 to 1; write one like 0.5",
             base::quoted(text));
}

/// Fills in what our own settings have left open.
void read_paddle_flags(MemorySettings& settings) {
  constexpr const char *limit = "FLAGS_gpu_memory_limit_mb",
                       *initial = "FLAGS_initial_gpu_memory_in_mb",
                       *fraction = "FLAGS_fraction_of_gpu_memory_to_use";
  if (!settings.limit_bytes) {
    settings.limit_bytes = read_mebibytes(limit);
    if (settings.limit_bytes) settings.limit_source = limit;
  }
  // Paddle has an allocator that takes memory ahead and one that does not, each with its own flags.
  const std::string strategy = base::lower(base::setting("FLAGS_allocator_strategy").value_or(""));
  const bool takes_ahead = strategy != "auto_growth", grows = !takes_ahead || strategy.empty();
  if (takes_ahead && !settings.growth_bytes) {
    settings.growth_bytes = read_mebibytes("FLAGS_reallocate_gpu_memory_in_mb");
  }
  if (grows && !settings.growth_bytes) {
    settings.growth_bytes = read_mebibytes("FLAGS_auto_growth_chunk_size_in_mb");
  }
  if (takes_ahead && !settings.initial_bytes) {
    settings.initial_bytes = read_mebibytes(initial);
    settings.initial_source = settings.initial_bytes ? initial : fraction;
  }
  if (takes_ahead && !(settings.initial_bytes && settings.growth_bytes)) {
    settings.fraction = base::read_setting(fraction, parse_fraction);
  }
}

}  // namespace

MemorySettings MemorySettings::read(std::uint64_t total_bytes, bool heeds_paddle) {
  MemorySettings settings = base::read_setting("OARLOCK_POOL", [&](std::string_view text) {
                              return parse_pool_setting(text, total_bytes);
                            }).value_or(MemorySettings{});
  settings.limit_bytes = base::read_setting("OARLOCK_MEMORY_LIMIT", [&](std::string_view text) {
    return parse_share(text, total_bytes);
  });
  if (heeds_paddle) read_paddle_flags(settings);
  return settings;
}

PoolOptions MemorySettings::default_pool(std::uint64_t available_bytes) const {
  // Paddle sets a twentieth aside before it takes its fraction.
  const auto fraction_of = [&](std::uint64_t bytes) {
    return fraction ? fraction->of(bytes - bytes / 20) : 0;
  };
  const std::uint64_t initial = initial_bytes.value_or(fraction_of(available_bytes));
  const std::uint64_t left = available_bytes - std::min(initial, available_bytes);
  return {.name = "default",
          .initial_bytes = initial,
          .growth_bytes = growth_bytes.value_or(fraction_of(left))};
}

}  // namespace oarlock::detail
