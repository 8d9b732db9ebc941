// What other drivers do, as the layer imitates it.
#include <numeric>
#include <thread>

#include "opencl/fixture.hpp"

namespace oarlock::test {
namespace {

bool ran_on(const std::string& settings, Environment others = {}) {
  others.insert(others.end(), {"OARLOCK_FAKE=strict=1", "OARLOCK_FAKE_OPENCL=" + settings});
  return ran_in_fresh_process(others);
}

/// Spreads 8 dense rows over the memory that follows them.
void expect_rows_to_spread(Device device) {
  const Stream stream(device);
  std::vector<int> values(256);
  std::iota(values.begin(), values.end(), 0);
  const Buffer buffer = uploaded(stream, values);
  stream.copy(buffer.slice(128, 512), buffer.slice(0, 128), {8, 16, 64});
  for (int i = 0; i < 32; ++i) values[32 + i / 4 * 16 + i % 4] = i;
  EXPECT_EQ(downloaded<int>(stream, buffer), values);
}

TEST_F(OpenCl, RowsThatRusticlCallsOverlappingAreCopiedSingly) {
  if (ran_on("chip=rusticl25")) return;
  expect_rows_to_spread(device);
  EXPECT_EQ(calls("clEnqueueCopyBufferRect"), 1);
  EXPECT_EQ(calls("clEnqueueCopyBuffer"), 8);
}

TEST_F(OpenCl, Pocl6IsGivenNoRectangularCopy) {
  if (ran_on("chip=pocl6")) return;
  expect_rows_to_spread(device);
}

TEST_F(OpenCl, Pocl7CopiesARectangleItself) {
  if (ran_on("chip=pocl7")) return;
  expect_rows_to_spread(device);
  EXPECT_EQ(calls("clEnqueueCopyBufferRect"), 1);
  EXPECT_EQ(calls("clEnqueueCopyBuffer"), 0);
}

TEST_F(OpenCl, Rusticl23IsNotTrustedToFinishWhatWasFlushed) {
  if (ran_on("chip=rusticl23")) return;
  const Stream stream(device);
  const Buffer buffer = stream.allocate(sizeof(int));
  stream.fill(buffer, 7);
  stream.synchronize();
  EXPECT_THAT(downloaded<int>(stream, buffer), ElementsAre(7));
}

TEST_F(OpenCl, OclgrindIsCalledByOneThreadAtATime) {
  if (ran_on("chip=oclgrind")) return;
  const Kernel add = program().kernel("add");
  const auto work = [&] {
    const Stream stream(device);
    const Buffer buffer = uploaded<int>(stream, {0});
    for (int i = 0; i < 40; ++i) stream.launch(add, {}, writes(buffer), 1);
    EXPECT_THAT(downloaded<int>(stream, buffer), ElementsAre(40));
  };
  const std::jthread first(work), second(work), third(work);
}

// No page between the ends of a transfer is touched, so this needs addresses but little memory.
TEST_F(OpenCl, TransfersOf2GiBAndMoreAreSplit) {
  if (Device("cpu").info().memory_bytes < std::uint64_t{14} << 30) {
    GTEST_SKIP() << "PoCL gives no buffer above 2 GiB on a machine with less than 14 GiB";
  }
  if (ran_on("mode=ends", {"POCL_MEMORY_LIMIT=16"})) return;
  constexpr std::size_t pitch = std::size_t{1} << 29, bytes = 4 * pitch + 64;
  const Stream stream(device);
  const Buffer first = stream.allocate(bytes), second = stream.allocate(bytes);
  stream.fill(first, 7);
  stream.copy(second, first);
  const std::unique_ptr<int[]> host(new int[bytes / 4]);
  stream.download(std::span(host.get(), bytes / 4), second);
  for (const std::size_t end : {2 * pitch, 4 * pitch, bytes}) EXPECT_EQ(host[end / 4 - 1], 7);

  const Buffer rows = uploaded<int>(stream, {1, 2, 3, 4, 5}), back = stream.allocate(rows.size());
  stream.copy(first, rows, {5, 4, pitch, 0});
  stream.copy(back, first, {5, 4, 0, pitch});
  EXPECT_THAT(downloaded<int>(stream, back), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_THAT(downloaded<int>(stream, first.slice(3 * pitch, 4)), ElementsAre(4));
}

TEST_F(OpenCl, AKernelSaysWhenItTakesFewerThreadsThanItsDevice) {
  if (ran_on("mode=small_groups")) return;
  EXPECT_EQ(program().kernel("add").max_group_size(), 32);
}

TEST_F(OpenCl, GemmWorksWhereKernelsTakeFewerThan64Threads) {
  if (ran_on("mode=small_groups")) return;
  const Stream stream(device);
  constexpr int n = 70, k = 75;
  for (const auto& [m, transpose] : {std::pair{37, false}, {2, false}, {2, true}}) {
    std::vector<float> left(m * k), right(k * n), expected(m * n);
    for (int i = 0; i < m * k; ++i) left[i] = i % 7;
    for (int i = 0; i < k * n; ++i) right[i] = i % 11;
    for (int i = 0; i < m * n; ++i) {
      for (int d = 0; d < k; ++d) {
        expected[i] += left[i / n * k + d] * right[transpose ? i % n * k + d : d * n + i % n];
      }
      expected[i] += 2;
    }
    const Buffer a = uploaded(stream, left), b = uploaded(stream, right);
    const Buffer c = uploaded(stream, std::vector<float>(m * n, 1));
    gemm(stream, {c, m, n}, {a, m, k},
         {b, transpose ? n : k, transpose ? k : n, DataType::f32, 0, transpose}, {.beta = 2});
    EXPECT_EQ(downloaded<float>(stream, c), expected) << m << " rows";
  }
}

TEST_F(OpenCl, NvidiasExtensionsGiveTheWarpAndThePciAddress) {
  if (ran_on("chip=nvidia")) return;
  EXPECT_EQ(device.info().warp_size, 32);
  EXPECT_EQ(device.info().pci_address, "0001:3b:02.5");
}

TEST_F(OpenCl, AmdsExtensionGivesTheWavefront) {
  if (ran_on("chip=amd")) return;
  EXPECT_EQ(device.info().warp_size, 64);
  EXPECT_EQ(device.info().pci_address, "");
}

}  // namespace
}  // namespace oarlock::test
