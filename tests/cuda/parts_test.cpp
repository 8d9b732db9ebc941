// Batched copies and pinning in place, seen from the driver's side.

#include <numeric>

#include "cuda/fixture.hpp"

namespace oarlock::test {
namespace {

// Of ints, last first.
std::vector<Piece> reversing(std::size_t count) {
  std::vector<Piece> pieces;
  for (std::size_t at = 0; at < count; ++at) pieces.push_back({4 * at, 4 * (count - 1 - at), 4});
  return pieces;
}

std::vector<int> rising(std::size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

Buffer pin_ints(const Stream& stream, std::span<int> values) {
  return Buffer::adopt(stream, values.data(), values.size_bytes(),
                       {.kind = MemoryKind::host, .pin = true});
}

TEST_F(Cuda, ScatteredPiecesAreOneCallInEveryDirection) {
  const Stream stream(gpu);
  const std::vector<int> values = rising(4096);
  const std::vector<Piece> pieces = reversing(values.size());
  const Buffer one = stream.allocate(16384), two = stream.allocate(16384);
  const Buffer host = stream.allocate_host(16384);
  stream.upload(one, values);
  for (const auto& sides :
       {std::pair<View, View>(two, one), {host, two}, {two, host}, {one, two}}) {
    const auto copy = [&] { stream.copy_pieces(sides.first, sides.second, pieces); };
    const std::int64_t before = calls();
    EXPECT_EQ(calls_during("cuMemcpyBatchAsync", copy), 1);
    EXPECT_LT(calls() - before, 16);
  }
  EXPECT_EQ(downloaded<int>(stream, one), values);
  EXPECT_THAT(downloaded<int>(stream, two), ElementsAreArray(values.rbegin(), values.rend()));
}

TEST_F(Cuda, OnTheLegacyStreamNeighbouringPiecesAreMergedAndCopiedOneByOne) {
  const Stream stream = Stream::adopt(gpu, nullptr);
  const Buffer one = stream.allocate(16), two = stream.allocate(16);
  stream.upload(one, rising(4));
  const Piece pieces[] = {{4, 12, 4}, {8, 0, 4}, {0, 8, 4}, {12, 4, 4}};
  EXPECT_EQ(calls_during("cuMemcpyDtoDAsync", [&] { stream.copy_pieces(two, one, pieces); }), 2);
  EXPECT_THAT(downloaded<int>(stream, two), ElementsAre(2, 3, 0, 1));
}

TEST_F(Cuda, OverlappingPinsShareRegistrationsAndTheirCopiesAreQueuedAtTheCall) {
  std::vector<int> values = rising(8192);
  const std::span all(values);
  const Stream stream(gpu), other(other_gpu);
  const Buffer there = stream.allocate(4 * 6144);
  const std::int64_t before = oarlock_fake_live("cuda", "pinned");
  Buffer first = pin_ints(other, all.first(4096));
  Buffer second = pin_ints(stream, all.subspan(2048)), again = pin_ints(stream, all.subspan(2048));
  EXPECT_EQ(oarlock_fake_live("cuda", "pinned") - before, 2);

  oarlock_fake_hold("cuda", 0);
  EXPECT_EQ(calls_during("cuMemcpyHtoDAsync", [&] { stream.copy(there, second); }), 2);
  first = {};
  second = {};
  again = {};
  other.synchronize();
  EXPECT_EQ(oarlock_fake_live("cuda", "pinned") - before, 2);
  oarlock_fake_release("cuda", 0);
  stream.synchronize();
  EXPECT_EQ(oarlock_fake_live("cuda", "pinned"), before);
  EXPECT_THAT(downloaded<int>(stream, there), ElementsAreArray(all.subspan(2048)));
}

TEST_F(Cuda, MemoryThatIsPinnedAlreadyCanBeAdoptedWithAPin) {
  const Stream stream(gpu);
  const Buffer host = stream.allocate_host(16), there = stream.allocate(16);
  std::ranges::copy(rising(4), host.host<int>().begin());
  const Buffer same = pin_ints(stream, host.host<int>());
  EXPECT_EQ(calls_during("cuMemcpyHtoDAsync", [&] { stream.copy(there, same); }), 1);
  EXPECT_EQ(downloaded<int>(stream, there), rising(4));
}

}  // namespace
}  // namespace oarlock::test
