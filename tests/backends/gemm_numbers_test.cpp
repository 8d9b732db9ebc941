// How accurate a product on the host is, and in which floating-point mode it is computed.
#include <cfenv>
#include <cmath>
#include <future>

#include "support.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace oarlock::test {
namespace {

class HostNumbers : public testing::TestWithParam<const char*> {
 protected:
  void TearDown() override { std::fesetenv(FE_DFL_ENV); }

  /// Of a product that is enqueued in the mode that `set_mode` sets, and run by other threads after
  /// the caller has left that mode.
  std::vector<float> square_of(float value, std::int64_t side, void (*set_mode)()) const {
    const Buffer a = stream.allocate(side * sizeof(float));
    const Buffer c = stream.allocate(side * side * sizeof(float));
    stream.fill(a, value);
    std::promise<void> gate;
    stream.call({}, [opened = gate.get_future()] { opened.wait(); });
    set_mode();
    gemm(stream, {c, side, side}, {a, side, 1}, {a, 1, side});
    std::fesetenv(FE_DFL_ENV);
    gate.set_value();
    return downloaded<float>(stream, c);
  }

  const Stream stream =
      GetParam() == std::string("cpu") ? stream_with_threads(3) : Stream(Device(GetParam()));
};

TEST_P(HostNumbers, ALongSumIsAsAccurateAtEveryRowCount) {
  constexpr std::int64_t k = 200'000, n = 3, most_rows = 19;
  const Buffer a = stream.allocate(most_rows * k * 4), b = stream.allocate(k * n * 4);
  stream.fill(a, 0.1F);
  stream.fill(b, 1.0F);
  for (const std::int64_t m : {std::int64_t{1}, n, most_rows}) {
    for (const bool transposed : {false, true}) {
      const Buffer c = stream.allocate(m * n * 4);

      gemm(stream, {c, m, n}, {a, m, k},
           {b, transposed ? n : k, transposed ? k : n, DataType::f32, 0, transposed});

      EXPECT_THAT(downloaded<float>(stream, c), Each(testing::FloatNear(k * 0.1F, k * 1e-6F)))
          << m << " rows";
    }
  }
}

TEST_P(HostNumbers, AProductRoundsAsTheCallerDidAtTheCall) {
  constexpr float value = 1 + 0x1p-23F, rounded_down = 1 + 0x2p-23F, rounded_up = 1 + 0x3p-23F;
  for (const std::int64_t side : {4, 800}) {
    EXPECT_THAT(square_of(value, side, [] { std::fesetround(FE_UPWARD); }), Each(rounded_up));
    EXPECT_THAT(square_of(value, side, [] {}), Each(rounded_down));
  }
}

TEST_P(HostNumbers, ATaskRunsInItsCallersModeAndLeavesItsThreadsAlone) {
  int seen = -1;
  std::fesetround(FE_UPWARD);
  stream.submit({}, [&](Task&) {
    seen = std::fegetround();
    std::fesetround(FE_TOWARDZERO);
  });
  std::fesetround(FE_DOWNWARD);
  stream.synchronize();

  EXPECT_EQ(seen, FE_UPWARD);
  EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
}

#ifdef __x86_64__
TEST_P(HostNumbers, AProductFlushesToZeroAsTheCallerDidAtTheCall) {
  const auto flush = [] { _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON); };
  for (const std::int64_t side : {4, 800}) {
    EXPECT_THAT(square_of(0x1p-70F, side, flush), Each(0));
    EXPECT_THAT(square_of(0x1p-70F, side, [] {}), Each(testing::Gt(0)));
  }
}

TEST_P(HostNumbers, AProductDoesNotTrap) {
  EXPECT_THAT(square_of(INFINITY, 5, [] { ::feenableexcept(FE_INVALID); }), Each(INFINITY));
}
#endif

INSTANTIATE_TEST_SUITE_P(Host, HostNumbers, testing::Values("cpu", "sim"));

}  // namespace
}  // namespace oarlock::test
