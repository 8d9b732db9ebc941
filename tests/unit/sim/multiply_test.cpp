#include "sim/multiply.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace oarlock::backend::sim {
namespace {

template <class Output, class Input>
Output times(DataType input, DataType output, Input a, Input b, double alpha = 1) {
  Output c{};
  const auto scalar = [](auto& value, DataType type) {
    return HostMatrix::row_major(reinterpret_cast<std::byte*>(&value), type, 1);
  };
  multiply({scalar(c, output), scalar(a, input), scalar(b, input), 1, 1, 1, alpha, 0});
  return c;
}

constexpr std::uint16_t half_one = 0x3c00, brain_one = 0x3f80;

std::uint16_t to_half(double value) {
  return times<std::uint16_t>(DataType::f16, DataType::f16, half_one, half_one, value);
}

std::uint16_t to_brain(double value) {
  return times<std::uint16_t>(DataType::bf16, DataType::bf16, brain_one, brain_one, value);
}

TEST(SimMultiply, HalvesSurviveTheTripThroughFloat) {
  for (std::uint16_t bits = 1; bits <= 0x7c00; bits += bits < 0x800 || bits > 0x7b00 ? 1 : 7) {
    ASSERT_EQ(to_half(times<float>(DataType::f16, DataType::f32, bits, half_one)), bits);
  }
}

TEST(SimMultiply, ReadsHalvesAtTheEdgesOfTheirRange) {
  const auto value_of = [](std::uint16_t bits) {
    return times<float>(DataType::f16, DataType::f32, bits, half_one);
  };
  EXPECT_EQ(value_of(0x0001), 0x1p-24F);
  EXPECT_EQ(value_of(0xfbff), -65504);
  EXPECT_EQ(value_of(0x7c00), INFINITY);
  EXPECT_TRUE(std::isnan(value_of(0x7c01)));
}

TEST(SimMultiply, RoundsTiesToEven) {
  EXPECT_EQ(to_half(1 + 0x1p-11), half_one);
  EXPECT_EQ(to_half(1 + 0x3p-11), half_one + 2);
  EXPECT_EQ(to_half(2 - 0x1p-11), 0x4000);
  EXPECT_EQ(to_half(0x1p-25), 0);
  EXPECT_EQ(to_half(-65520), 0xfc00);
  EXPECT_EQ(to_brain(1 + 0x1p-8), brain_one);
  EXPECT_EQ(to_brain(1 + 0x3p-8), brain_one + 2);
}

TEST(SimMultiply, IntegersKeepTheirSignsAndWrap) {
  const auto product = [](std::int8_t a, std::int8_t b, double alpha) {
    return times<std::int32_t>(DataType::i8, DataType::i32, a, b, alpha);
  };
  EXPECT_EQ(product(-128, 127, -2), 32512);
  EXPECT_EQ(product(2, 1, 1 << 30), INT32_MIN);
}

}  // namespace
}  // namespace oarlock::backend::sim
