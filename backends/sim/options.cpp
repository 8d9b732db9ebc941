#include "options.hpp"

#include <algorithm>

#include "base/settings.hpp"
#include "base/text.hpp"

namespace oarlock::backend::sim {
namespace {

constexpr std::uint64_t most_devices = 1024;

std::uint64_t whole_number(const base::Option& option, std::uint64_t most) {
  const auto number = base::parse_unsigned(option.value);
  if (!number || *number > most) {
    base::fail(ErrorCode::invalid_argument, "{} is {}, but must be a whole number from 0 to {}",
               option.key, base::quoted(option.value), most);
  }
  return *number;
}

Feature feature_named(std::string_view name) {
  std::vector<std::string> known;
  for (const Feature feature : features()) {
    if (to_string(feature) == base::lower(name)) return feature;
    known.emplace_back(to_string(feature));
  }
  base::fail(ErrorCode::invalid_argument, "{} is not a feature; join any of these with +: {}",
             base::quoted(name), base::join(known));
}

}  // namespace

Setting parse_setting(std::string_view text) {
  Setting setting;
  for (const auto& option : base::parse_options(text, {"devices", "memory", "seed", "without"})) {
    if (option.key == "devices") {
      setting.devices = whole_number(option, most_devices);
    } else if (option.key == "memory") {
      setting.options.memory_bytes = parse_bytes(option.value);
    } else if (option.key == "seed") {
      setting.options.seed = whole_number(option, UINT64_MAX);
    } else {
      for (const std::string_view name : base::split(option.value, "+")) {
        setting.options.without.push_back(feature_named(name));
      }
    }
  }
  check_options(setting.options);
  return setting;
}

void check_options(const DeviceOptions& options) {
  if (options.memory_bytes == 0) {
    base::fail(ErrorCode::invalid_argument, "a simulated device needs more memory than 0 bytes");
  }
  for (const Feature feature : options.without) {
    if (static_cast<std::size_t>(feature) >= features().size()) {
      base::fail(ErrorCode::invalid_argument, "`without` holds {}, which is not a Feature",
                 static_cast<int>(feature));
    }
  }
}

bool has(const DeviceOptions& options, Feature feature) {
  const auto kept = [&](Feature wanted) {
    return std::count(options.without.begin(), options.without.end(), wanted) == 0;
  };
  switch (feature) {
    case Feature::programs:
    case Feature::collectives:
      return false;
    case Feature::async_copy:
    case Feature::event_timing:
    case Feature::stream_priority:
    case Feature::graphs:
      return kept(feature) && kept(Feature::streams);
    case Feature::matrix_fp16:
      return kept(feature) && kept(Feature::fp16);
    case Feature::matrix_int8:
      return kept(feature) && kept(Feature::int8);
    default:
      return kept(feature);
  }
}

}  // namespace oarlock::backend::sim
