#include "base/half.hpp"

#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>

namespace oarlock::base {
namespace {

/// Each finite value, the midpoint to the next, and the floats on either side of that.
template <class Half>
void expect_nearest_even(std::uint16_t infinity, float beyond_largest) {
  for (std::uint16_t bits = 0; bits < infinity; ++bits) {
    const auto next = static_cast<std::uint16_t>(bits + 1);
    const float value = widen(Half{bits});
    const float step = next == infinity ? beyond_largest : widen(Half{next}) - value;
    const float middle = value + step / 2;
    ASSERT_EQ(narrow<Half>(value).bits, bits);
    ASSERT_EQ(narrow<Half>(-value).bits, bits | 0x8000);
    ASSERT_EQ(narrow<Half>(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(narrow<Half>(middle).bits, bits % 2 == 0 ? bits : next);
    ASSERT_EQ(narrow<Half>(std::nextafter(middle, INFINITY)).bits, next);
  }
  EXPECT_EQ(widen(Half{infinity}), INFINITY);
  EXPECT_EQ(narrow<Half>(INFINITY).bits, infinity);
  EXPECT_TRUE(std::isnan(widen(Half{static_cast<std::uint16_t>(infinity + 1)})));
  for (const std::uint32_t nan : {0x7f800001U, 0x7fffffffU, 0xffffffffU}) {
    EXPECT_TRUE(std::isnan(widen(narrow<Half>(__builtin_bit_cast(float, nan)))));
  }
}

TEST(Half, NarrowsToTheNearestEvenValueInEveryRoundingMode) {
  for (const int rounding : {FE_UPWARD, FE_DOWNWARD, FE_TONEAREST}) {
    std::fesetround(rounding);
    expect_nearest_even<F16>(0x7c00, 32);
    expect_nearest_even<Bf16>(0x7f80, 0x1p120F);
  }
}

TEST(Half, WidensKnownValues) {
  EXPECT_EQ(widen(F16{0x0001}), 0x1p-24F);
  EXPECT_EQ(widen(F16{0x3c01}), 1 + 0x1p-10F);
  EXPECT_EQ(widen(F16{0xfbff}), -65504);
  EXPECT_EQ(widen(Bf16{0xbf81}), -1 - 0x1p-7F);
}

}  // namespace
}  // namespace oarlock::base
