// The 16-bit floating-point types. Narrowing rounds to the nearest value, and to the even one on a
// tie, whatever the thread's floating-point mode. Nothing branches, so loops over these vectorise.
#pragma once

#include <cstdint>

// Always inlined, since callers are compiled for different instruction sets.
#define OARLOCK_CODEC [[gnu::always_inline]] static inline

namespace oarlock::base {

struct F16 {
  std::uint16_t bits;

  OARLOCK_CODEC float widen(F16 half) {
    const std::uint32_t size = half.bits & 0x7fffU;
    const std::uint32_t rebias = size >= 0x7c00 ? 0x70000000 : 0x38000000;
    const float subnormal = static_cast<float>(static_cast<std::int32_t>(size)) * 0x1p-24F;
    const std::uint32_t wide =
        size < 0x400 ? __builtin_bit_cast(std::uint32_t, subnormal) : (size << 13) + rebias;
    return __builtin_bit_cast(float, wide | (half.bits & 0x8000U) << 16);
  }

  OARLOCK_CODEC F16 narrow(float value) {
    constexpr std::uint32_t least_normal = 0x38800000, one_half = 0x3f000000, infinity = 0x7f800000;
    const auto wide = __builtin_bit_cast(std::uint32_t, value);
    const std::uint32_t size = wide & 0x7fffffff;
    const std::uint32_t normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
    // A subnormal counts steps of 2^-24. Each operation here is exact, but for the sign of a zero.
    const std::uint32_t small = -static_cast<std::uint32_t>(size < least_normal);
    const float steps = __builtin_bit_cast(float, size& small) * 0x1p24F;
    const auto whole = static_cast<std::int32_t>(steps);
    const auto rest =
        __builtin_bit_cast(std::uint32_t, steps - static_cast<float>(whole)) & 0x7fffffff;
    const std::uint32_t subnormal = whole + (rest + (whole & 1) > one_half ? 1 : 0);
    const std::uint32_t large = (normal < 0x7c00 ? normal : 0x7c00) | (size > infinity ? 0x200 : 0);
    return {static_cast<std::uint16_t>(subnormal | (large & ~small) | (wide >> 16 & 0x8000))};
  }
};

struct Bf16 {
  std::uint16_t bits;

  OARLOCK_CODEC float widen(Bf16 half) {
    return __builtin_bit_cast(float, std::uint32_t{half.bits} << 16);
  }

  OARLOCK_CODEC Bf16 narrow(float value) {
    const auto wide = __builtin_bit_cast(std::uint32_t, value);
    const bool is_nan = (wide & 0x7fffffff) > 0x7f800000;
    const std::uint32_t rounded = is_nan ? wide | 0x400000 : wide + 0x7fff + (wide >> 16 & 1);
    return {static_cast<std::uint16_t>(rounded >> 16)};
  }
};

/// A value as arithmetic takes it: a float for the types above, and any other as it is.
template <class Stored>
OARLOCK_CODEC auto widen(Stored value) {
  if constexpr (requires { Stored::widen(value); }) {
    return Stored::widen(value);
  } else {
    return value;
  }
}

template <class Stored, class Wide>
OARLOCK_CODEC Stored narrow(Wide value) {
  if constexpr (requires { Stored::narrow(value); }) {
    return Stored::narrow(value);
  } else {
    return static_cast<Stored>(value);
  }
}

}  // namespace oarlock::base

#undef OARLOCK_CODEC
