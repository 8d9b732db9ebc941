#include <oarlock/feature.hpp>

#include <array>

#include "base/format.hpp"

namespace oarlock {
namespace {

constexpr std::array feature_names{"fp16",
                                   "bf16",
                                   "fp64",
                                   "int8",
                                   "matrix_fp16",
                                   "matrix_int8",
                                   "pointers",
                                   "streams",
                                   "async_copy",
                                   "fill",
                                   "event_timing",
                                   "stream_priority",
                                   "virtual_memory",
                                   "pinned_memory",
                                   "programs",
                                   "gemm",
                                   "collectives",
                                   "graphs",
                                   "shareable_memory"};
static_assert(feature_names.size() == static_cast<std::size_t>(Feature::shareable_memory) + 1);

template <class Names, class Enum>
std::string_view name_in(const Names& names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names[index] : "unknown";
}

}  // namespace

std::span<const Feature> features() noexcept {
  static constexpr auto all = [] {
    std::array<Feature, feature_names.size()> list{};
    for (std::size_t index = 0; index < list.size(); ++index) list[index] = Feature(index);
    return list;
  }();
  return all;
}

std::string_view to_string(Support support) noexcept {
  return name_in(std::array{"none", "emulated", "native"}, support);
}

std::string_view to_string(Feature feature) noexcept { return name_in(feature_names, feature); }

std::string_view to_string(DataType type) noexcept {
  return name_in(std::array{"f32", "f64", "f16", "bf16", "i8", "u8", "i32", "i64"}, type);
}

std::size_t size_of(DataType type) {
  constexpr std::array<std::size_t, 8> sizes{4, 8, 2, 2, 1, 1, 4, 8};
  if (static_cast<std::size_t>(type) >= sizes.size()) {
    base::fail(ErrorCode::invalid_argument, "{} is not a DataType", static_cast<int>(type));
  }
  return sizes[static_cast<std::size_t>(type)];
}

}  // namespace oarlock
