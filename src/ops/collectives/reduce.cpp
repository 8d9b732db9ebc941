#include "ops/collectives/reduce.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace oarlock::detail::collectives {
namespace {

template <class T>
struct Plain {
  using Stored = T;
  static T widen(T value) { return value; }
  static T narrow(T value) { return value; }
};

struct Half {
  using Stored = std::uint16_t;

  static float widen(Stored half) {
    const std::uint32_t magnitude = half & 0x7fffU;
    const std::uint32_t rebias = magnitude >= 0x7c00 ? 0x70000000 : 0x38000000;
    const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    const std::uint32_t bits = magnitude < 0x400 ? subnormal : (magnitude << 13) + rebias;
    return std::bit_cast<float>(bits | (half & 0x8000U) << 16);
  }

  static Stored narrow(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = bits & 0x7fffffff;
    // The last bit of a half is 2^-24 in the subnormal range, as that of an f32 is near 0.5.
    const std::uint32_t subnormal = std::bit_cast<std::uint32_t>(std::fabs(value) + 0.5F) & 0xfff;
    const std::uint32_t normal = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const std::uint32_t finite = magnitude < 0x38800000 ? subnormal : std::min(normal, 0x7c00U);
    return static_cast<Stored>((magnitude > 0x7f800000 ? 0x7e00 : finite) | (bits >> 16 & 0x8000));
  }
};

struct Brain {
  using Stored = std::uint16_t;

  static float widen(Stored value) { return std::bit_cast<float>(std::uint32_t{value} << 16); }
  static Stored narrow(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t rounded =
        std::isnan(value) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
    return static_cast<Stored>(rounded >> 16);
  }
};

template <Reduction How, class T>
T combine(T left, T right) {
  if constexpr (How == Reduction::min || How == Reduction::max) {
    bool keeps = How == Reduction::min ? left < right : left > right;
    if constexpr (std::is_floating_point_v<T>) keeps |= std::isnan(left);
    return keeps ? left : right;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    using Wrapping = std::make_unsigned_t<T>;
    return static_cast<T>(combine<How>(static_cast<Wrapping>(left), static_cast<Wrapping>(right)));
  } else {
    return static_cast<T>(How == Reduction::sum ? left + right : left * right);
  }
}

struct Operands {
  std::span<std::byte* const> outputs;
  std::span<const std::byte* const> inputs;
  std::size_t begin, end;
};

// A block at a time, so that it stays in the first cache from one input to the next.
template <class Format, Reduction How>
void reduce_blocks(const Operands& operands) {
  using Stored = typename Format::Stored;
  constexpr std::size_t block = 2048 / sizeof(Stored);
  const auto& [outputs, inputs, begin, end] = operands;
  decltype(Format::widen({})) partial[block];
  for (std::size_t at = begin; at < end; at += block * sizeof(Stored)) {
    const std::size_t count = std::min(block, (end - at) / sizeof(Stored));
    const auto input = [&](std::size_t index) {
      return reinterpret_cast<const Stored*>(operands.inputs[index] + at);
    };
    auto* result = reinterpret_cast<Stored*>(outputs[0] + at);
    const Stored *first = input(0), *last = input(inputs.size() - 1);
    const auto fold = [&](auto so_far) {
      for (std::size_t i = 0; i < count; ++i) {
        result[i] = Format::narrow(combine<How>(so_far(i), Format::widen(last[i])));
      }
    };
    if (inputs.size() == 1) {
      std::memmove(result, first, count * sizeof(Stored));
    } else if (inputs.size() == 2) {
      fold([&](std::size_t i) { return Format::widen(first[i]); });
    } else {
      for (std::size_t i = 0; i < count; ++i) partial[i] = Format::widen(first[i]);
      for (std::size_t index = 1; index + 1 < inputs.size(); ++index) {
        const Stored* next = input(index);
        for (std::size_t i = 0; i < count; ++i) {
          partial[i] = combine<How>(partial[i], Format::widen(next[i]));
        }
      }
      fold([&](std::size_t i) { return partial[i]; });
    }
    for (std::byte* output : outputs.subspan(1)) {
      std::memmove(output + at, result, count * sizeof(Stored));
    }
  }
}

template <class Format>
void reduce_as(const Operands& operands, Reduction reduction) {
  switch (reduction) {
    case Reduction::sum:
      return reduce_blocks<Format, Reduction::sum>(operands);
    case Reduction::product:
      return reduce_blocks<Format, Reduction::product>(operands);
    case Reduction::min:
      return reduce_blocks<Format, Reduction::min>(operands);
    case Reduction::max:
      return reduce_blocks<Format, Reduction::max>(operands);
  }
}

}  // namespace

void reduce(std::span<std::byte* const> outputs, std::span<const std::byte* const> inputs,
            std::size_t begin, std::size_t end, DataType type, Reduction reduction) {
  const Operands operands{outputs, inputs, begin, end};
  switch (type) {
    case DataType::f32:
      return reduce_as<Plain<float>>(operands, reduction);
    case DataType::f64:
      return reduce_as<Plain<double>>(operands, reduction);
    case DataType::f16:
      return reduce_as<Half>(operands, reduction);
    case DataType::bf16:
      return reduce_as<Brain>(operands, reduction);
    case DataType::i8:
      return reduce_as<Plain<std::int8_t>>(operands, reduction);
    case DataType::u8:
      return reduce_as<Plain<std::uint8_t>>(operands, reduction);
    case DataType::i32:
      return reduce_as<Plain<std::int32_t>>(operands, reduction);
    case DataType::i64:
      return reduce_as<Plain<std::int64_t>>(operands, reduction);
  }
}

}  // namespace oarlock::detail::collectives
