#include <sys/mman.h>
#include <sys/wait.h>

#include <atomic>
#include <cmath>
#include <random>
#include <thread>

#include "support.hpp"

namespace oarlock::test {
namespace {

struct Sizes {
  std::int64_t m, n, k;
};

/// Small whole numbers, so that every order of summing gives the same result.
template <class Real>
struct Operand {
  Operand(const Stream& stream, std::int64_t rows, std::int64_t columns, bool transposed,
          std::int64_t padding, std::minstd_rand& random) {
    if (transposed) std::swap(rows, columns);
    values.resize(rows * (columns + padding));
    for (Real& value : values) value = static_cast<Real>(random() % 7) - 3;
    buffer = uploaded(stream, values);
    matrix = {buffer,
              rows,
              columns,
              sizeof(Real) == 4 ? DataType::f32 : DataType::f64,
              columns + padding,
              transposed};
  }
  Real& operator()(std::int64_t row, std::int64_t column) {
    if (matrix.transpose) std::swap(row, column);
    return values[row * matrix.row_stride + column];
  }

  std::vector<Real> values;
  Buffer buffer;
  Matrix matrix;
};

/// The low bits of `variant` choose the transposes and the padding.
template <class Real>
void expect_product(const Stream& stream, Sizes sizes, int variant) {
  const auto [m, n, k] = sizes;
  std::minstd_rand random(variant + 1);
  const std::int64_t padding = (variant & 4) != 0 ? 3 : 0;
  Operand<Real> a(stream, m, k, (variant & 1) != 0, padding, random);
  Operand<Real> b(stream, k, n, (variant & 2) != 0, padding, random);
  Operand<Real> c(stream, m, n, false, padding, random);
  const GemmOptions options{.alpha = 2, .beta = static_cast<double>(variant % 3)};

  gemm(stream, c.matrix, a.matrix, b.matrix, options);

  std::vector<Real> column(k);
  for (std::int64_t j = 0; j < n; ++j) {
    Real* from_b = column.data();
    for (std::int64_t p = 0; p < k; ++p) from_b[p] = b(p, j);
    for (std::int64_t i = 0; i < m; ++i) {
      const Real* from_a = &a(i, 0);
      const std::int64_t step = a.matrix.transpose ? a.matrix.row_stride : 1;
      Real sum = 0;
      for (std::int64_t p = 0; p < k; ++p) sum += from_a[p * step] * from_b[p];
      c(i, j) = options.alpha * sum + options.beta * c(i, j);
    }
  }
  EXPECT_TRUE(downloaded<Real>(stream, c.buffer) == c.values)
      << m << " x " << n << " x " << k << ", variant " << variant;
}

void expect_products(const Stream& stream, std::initializer_list<Sizes> shapes) {
  for (const Sizes sizes : shapes) {
    for (int variant = 0; variant < 8; ++variant) {
      expect_product<float>(stream, sizes, variant);
      expect_product<double>(stream, sizes, variant);
    }
  }
}

void expect_nans_are_ignored(const Stream& stream, std::int64_t m, GemmOptions options) {
  const bool inputs = options.alpha == 0;
  const Buffer input = uploaded(stream, std::vector<float>(64, inputs ? NAN : 1));
  const Buffer c = uploaded(stream, std::vector<float>(m * 8, inputs ? 4 : NAN));

  gemm(stream, {c, m, 8}, {input, m, 8}, {input, 8, 8}, options);

  EXPECT_THAT(downloaded<float>(stream, c), Each(8));
}

TEST(CpuGemm, MatchesAPlainLoop) {
  expect_products(Stream(Device("cpu")), {{5, 5, 1}, {33, 70, 65}, {6, 7, 2100}, {2100, 5, 3}});
}

TEST(CpuGemm, MatchesAPlainLoopWithFewRowsOrColumns) {
  expect_products(Stream(Device("cpu")), {{1, 1, 1},
                                          {1, 1, 99},
                                          {1, 4200, 9},
                                          {1, 9, 4200},
                                          {2, 1, 30},
                                          {3, 13, 1400},
                                          {4, 33, 17},
                                          {70, 2, 40}});
}

TEST(CpuGemm, MatchesAPlainLoopWithFewColumnsAndAVeryLongSum) {
  const Stream stream{Device("cpu")};
  expect_product<float>(stream, {5, 2, 65536}, 0);
  expect_product<double>(stream, {2, 3, 40000}, 3);
}

TEST(CpuGemm, MatchesAPlainLoopOnAnyNumberOfThreads) {
  for (const int threads : {1, 3, 6}) {
    const Stream stream = stream_with_threads(threads);
    expect_product<float>(stream, {130, 150, 120}, threads + 4);
    expect_product<double>(stream, {900, 2, 300}, threads);
  }
}

TEST(CpuGemm, DoesNotReadWhatAZeroFactorMultiplies) {
  for (const std::int64_t m : {1, 8}) {
    expect_nans_are_ignored(Stream(Device("cpu")), m, {.alpha = 1, .beta = 0});
    expect_nans_are_ignored(Stream(Device("cpu")), m, {.alpha = 0, .beta = 2});
  }
}

TEST(CpuGemm, TakesARowStrideBeyond32Bits) {
  constexpr std::int64_t side = 5, stride = (std::int64_t{1} << 31) + 16;
  constexpr std::size_t bytes = ((side - 1) * stride + side) * sizeof(float);
  void* pages = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) GTEST_SKIP() << "the system gives no 32 GiB of addresses";
  std::vector<float> expected;
  for (std::int64_t row = 0; row < side; ++row) {
    std::fill_n(static_cast<float*>(pages) + row * stride, side, row);
    expected.insert(expected.end(), side, static_cast<float>(row * 10));
  }
  const Stream stream{Device("cpu")};
  const Buffer sparse =
      Buffer::adopt(stream, pages, bytes, {.release = [=] { ::munmap(pages, bytes); }});
  const Buffer c = stream.allocate(side * side * sizeof(float));
  const Matrix both{sparse, side, side, DataType::f32, stride};

  gemm(stream, {c, side, side}, both, both);

  EXPECT_EQ(downloaded<float>(stream, c), expected);
}

TEST(CpuGemm, RunsOnManyStreamsAtOnce) {
  std::vector<std::thread> callers(6);
  for (std::thread& caller : callers) {
    caller = std::thread([] {
      const Stream stream{Device("cpu")};
      for (std::int64_t side = 80; side < 84; ++side) EXPECT_TRUE(multiplies(stream, side));
    });
  }
  for (std::thread& caller : callers) caller.join();
}

TEST(CpuGemm, WorksInAChildForkedInTheMiddleOfOne) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "sanitizers do not survive a fork among busy threads";
#endif
  std::atomic<bool> started{false}, stop{false};
  std::thread busy([&] {
    const Stream stream{Device("cpu")};
    for (; !stop; started = true) EXPECT_TRUE(multiplies(stream, 96));
  });
  while (!started) std::this_thread::yield();
  for (int turn = 0; turn < 4; ++turn) {
    const pid_t child = ::fork();
    if (child == 0) {
      ::alarm(60);
      ::_exit(multiplies(Stream(Device("cpu")), 96) ? 0 : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  stop = true;
  busy.join();
}

TEST(CpuGemm, MatchesAPlainLoopWhenLargeEnoughForALibrary) {
  for (const int threads : {2, 3}) {
    const Stream stream = stream_with_threads(threads);
    for (const int variant : {0, 2, 7}) expect_product<float>(stream, {520, 530, 5}, variant);
  }
}

TEST(CpuGemm, SharesOutStripsThatDoNotDivideAmongTheThreads) {
  for (const int threads : {2, 3}) {
    const Stream stream = stream_with_threads(threads);
    for (const int variant : {0, 2, 5}) expect_product<float>(stream, {33, 300, 90}, variant);
  }
}

TEST(CpuGemm, SharesOutBatchesOfAnyLength) {
  constexpr std::int64_t side = 48, elements = side * side;
  const Stream stream = stream_with_threads(3);
  const Buffer ones = uploaded(stream, std::vector<float>(elements, 1));
  for (const std::int64_t batch : {5, 6, 24, 77}) {
    std::vector<float> numbers, expected;
    for (std::int64_t member = 0; member < batch; ++member) {
      numbers.insert(numbers.end(), elements, static_cast<float>(member));
      expected.insert(expected.end(), elements, static_cast<float>(member * (side + 1)));
    }
    const Buffer b = uploaded(stream, numbers), c = uploaded(stream, numbers);

    gemm(stream, {.data = c, .rows = side, .columns = side, .batch = batch}, {ones, side, side},
         {.data = b, .rows = side, .columns = side, .batch = batch}, {.beta = 1});

    EXPECT_TRUE(downloaded<float>(stream, c) == expected) << batch;
  }
}

TEST(CpuGemm, RefusesOtherTypesAtTheCall) {
  const Stream stream{Device("cpu")};
  const Buffer input = stream.allocate(64), c = stream.allocate(64);
  const Matrix half{input, 2, 2, DataType::f16};

  EXPECT_THAT(
      [&] {
        gemm(stream, {c, 2, 2, DataType::bf16}, half, half);
      },
      FailsWith(ErrorCode::unsupported, "bf16 from f16", "i8 to i32"));
  EXPECT_NO_THROW(stream.synchronize());
}

TEST(SimGemm, MatchesAPlainLoop) {
  expect_products(Stream(sim::add_device({.seed = 3})), {{1, 1, 1}, {33, 70, 65}, {1, 40, 3}});
}

TEST(SimGemm, DoesNotReadWhatAZeroFactorMultiplies) {
  expect_nans_are_ignored(Stream(Device("sim")), 8, {.alpha = 1, .beta = 0});
  expect_nans_are_ignored(Stream(Device("sim")), 8, {.alpha = 0, .beta = 2});
}

TEST(SimGemm, SumsHalvesInSinglePrecision) {
  constexpr std::int64_t k = 4096;  // a sum of ones in f16 would stop at 2048
  const Stream stream{Device("sim")};
  const Buffer ones = uploaded(stream, std::vector<std::uint16_t>(k, 0x3c00));
  const Buffer c = stream.allocate(2);

  gemm(stream, {c, 1, 1, DataType::f16}, {ones, 1, k, DataType::f16}, {ones, k, 1, DataType::f16});

  EXPECT_THAT(downloaded<std::uint16_t>(stream, c), Each(0x6c00));
}

TEST(SimGemm, RefusesATypeThatIsSwitchedOff) {
  const Stream stream(sim::add_device({.without = {Feature::fp64}}));

  EXPECT_THAT(
      [&] {
        expect_product<double>(stream, {2, 2, 2}, 0);
      },
      FailsWith(ErrorCode::unsupported, "fp64"));
  expect_product<float>(stream, {2, 2, 2}, 0);
}

}  // namespace
}  // namespace oarlock::test
