#include "ops/collectives/reduce.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "base/half.hpp"

namespace oarlock::detail::collectives {
namespace {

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
template <class Stored, Reduction How>
void reduce_blocks(const Operands& operands) {
  constexpr std::size_t block = 2048 / sizeof(Stored);
  const auto& [outputs, inputs, begin, end] = operands;
  decltype(base::widen(Stored{})) partial[block];
  for (std::size_t at = begin; at < end; at += block * sizeof(Stored)) {
    const std::size_t count = std::min(block, (end - at) / sizeof(Stored));
    const auto input = [&](std::size_t index) {
      return reinterpret_cast<const Stored*>(operands.inputs[index] + at);
    };
    auto* result = reinterpret_cast<Stored*>(outputs[0] + at);
    const Stored *first = input(0), *last = input(inputs.size() - 1);
    const auto fold = [&](auto so_far) {
      for (std::size_t i = 0; i < count; ++i) {
        result[i] = base::narrow<Stored>(combine<How>(so_far(i), base::widen(last[i])));
      }
    };
    if (inputs.size() == 1) {
      std::memmove(result, first, count * sizeof(Stored));
    } else if (inputs.size() == 2) {
      fold([&](std::size_t i) { return base::widen(first[i]); });
    } else {
      for (std::size_t i = 0; i < count; ++i) partial[i] = base::widen(first[i]);
      for (std::size_t index = 1; index + 1 < inputs.size(); ++index) {
        const Stored* next = input(index);
        for (std::size_t i = 0; i < count; ++i) {
          partial[i] = combine<How>(partial[i], base::widen(next[i]));
        }
      }
      fold([&](std::size_t i) { return partial[i]; });
    }
    for (std::byte* output : outputs.subspan(1)) {
      std::memmove(output + at, result, count * sizeof(Stored));
    }
  }
}

template <class Stored>
void reduce_as(const Operands& operands, Reduction reduction) {
  switch (reduction) {
    case Reduction::sum:
      return reduce_blocks<Stored, Reduction::sum>(operands);
    case Reduction::product:
      return reduce_blocks<Stored, Reduction::product>(operands);
    case Reduction::min:
      return reduce_blocks<Stored, Reduction::min>(operands);
    case Reduction::max:
      return reduce_blocks<Stored, Reduction::max>(operands);
  }
}

}  // namespace

void reduce(std::span<std::byte* const> outputs, std::span<const std::byte* const> inputs,
            std::size_t begin, std::size_t end, DataType type, Reduction reduction) {
  const Operands operands{outputs, inputs, begin, end};
  switch (type) {
    case DataType::f32:
      return reduce_as<float>(operands, reduction);
    case DataType::f64:
      return reduce_as<double>(operands, reduction);
    case DataType::f16:
      return reduce_as<base::F16>(operands, reduction);
    case DataType::bf16:
      return reduce_as<base::Bf16>(operands, reduction);
    case DataType::i8:
      return reduce_as<std::int8_t>(operands, reduction);
    case DataType::u8:
      return reduce_as<std::uint8_t>(operands, reduction);
    case DataType::i32:
      return reduce_as<std::int32_t>(operands, reduction);
    case DataType::i64:
      return reduce_as<std::int64_t>(operands, reduction);
  }
}

}  // namespace oarlock::detail::collectives
