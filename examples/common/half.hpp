// The two 16-bit types of weights. Narrowing rounds to the nearest value, and ties to the even one.
#pragma once

#include <bit>
#include <cstdint>

namespace examples {

struct Bf16 {
  Bf16() = default;
  explicit Bf16(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    bits = (wide & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};

struct F16 {
  F16() = default;
  explicit F16(float value) {
    const std::uint32_t wide = std::bit_cast<std::uint32_t>(value), size = wide & 0x7fffffff;
    // Adding a half leaves a subnormal result in the lowest bits.
    const auto small = std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) + 0.5F) & 0x7ff;
    const std::uint32_t normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
    const std::uint32_t large = size > 0x7f800000 ? 0x7e00 : 0x7c00;
    bits = (wide >> 16 & 0x8000) | (size < 0x38800000 ? small : size < 0x47800000 ? normal : large);
  }
  explicit operator float() const {
    const std::uint32_t size = bits & 0x7fff, rebias = size >= 0x7c00 ? 0x70000000 : 0x38000000;
    const float value = size < 0x400 ? static_cast<float>(size) * 0x1p-24F
                                     : std::bit_cast<float>((size << 13) + rebias);
    return size == bits ? value : -value;
  }

  std::uint16_t bits;
};

}  // namespace examples
