#include <deque>
#include <random>
#include <set>

#include <oarlock/oarlock.hpp>

#include "support/fails_with.hpp"

namespace oarlock::test {
namespace {

constexpr std::size_t kib = 1024, mib = 1024 * kib;

Graph graph_of_temporaries(Device device, GraphOptions options,
                           const std::vector<std::size_t>& sizes) {
  Recording recording(device, std::move(options));
  std::vector<Buffer> all;
  for (const std::size_t size : sizes)
    recording.stream().zero(all.emplace_back(recording.stream().allocate(size)));
  return recording.finish();
}

// Beside the recording it keeps, for each task, the set of all tasks before it.
TEST(Planning, TemporariesShareBytesOnlyWhereTheRecordingOrdersThem) {
  struct Tracked {
    std::size_t bytes, alignment;
    std::vector<int> users{};
    std::uintptr_t address = 0;
  };
  const Stream live(Device("cpu"));
  std::optional<Graph> earlier;
  int reuses = 0;
  for (unsigned seed = 0; seed < 40; ++seed) {
    std::mt19937 random(seed);
    const unsigned streams = 1 + seed % 11;
    Recording recording(live.device(), {.share_memory = seed % 4 != 0 ? earlier : std::nullopt});
    std::vector<std::set<int>> known(streams), before;
    std::deque<Tracked> all;
    std::vector<std::pair<Buffer, Tracked*>> held;
    for (int step = 0; step < 150; ++step) {
      const int own = static_cast<int>(random() % streams),
                other = static_cast<int>(random() % streams);
      const Stream stream = recording.stream(own);
      if (random() % 3 == 0) {
        stream.wait(recording.stream(other));
        known[own].insert(known[other].begin(), known[other].end());
      }
      if (held.size() < 2 || random() % 2 == 0) {
        Tracked& made =
            all.emplace_back(Tracked{1 + random() % (8 * kib), random() % 8 == 0 ? 4 * kib : 256});
        held.emplace_back(stream.allocate(made.bytes, {.alignment = made.alignment}), &made);
      }
      std::swap(held[random() % held.size()], held.back());
      const auto& [buffer, tracked] = held.back();
      const bool is_first = tracked->users.empty();
      stream.submit({reads(buffer)},
                    [is_first, tracked = tracked, view = View(buffer)](Task& task) {
                      if (is_first)
                        tracked->address = reinterpret_cast<std::uintptr_t>(task.data(view));
                    });
      tracked->users.push_back(step);
      before.push_back(known[own]);
      known[own].insert(step);
      if (random() % 2 == 0) held.pop_back();
    }
    earlier = recording.finish();
    live.replay(*earlier);
    live.synchronize();

    std::erase_if(all, [](const Tracked& one) { return one.users.empty(); });
    const auto precedes = [&](const Tracked& one, const Tracked& other) {
      return std::ranges::all_of(
          other.users, [&](int user) { return std::ranges::includes(before[user], one.users); });
    };
    for (const Tracked& one : all) {
      ASSERT_EQ(one.address % one.alignment, 0U) << seed;
      for (const Tracked& other : all) {
        if (&one == &other) break;
        if (one.address + one.bytes <= other.address || other.address + other.bytes <= one.address)
          continue;
        ASSERT_TRUE(precedes(one, other) || precedes(other, one)) << seed;
        ++reuses;
      }
    }
  }
  EXPECT_GT(reuses, 1000);
}

TEST(Planning, ItLooksAheadWhereAnAllocatorWouldLeaveAHole) {
  Recording recording(Device("cpu"));
  const Stream stream = recording.stream();
  const auto used = [&](std::size_t bytes) {
    Buffer buffer = stream.allocate(bytes);
    stream.zero(buffer);
    return buffer;
  };
  Buffer first = used(2 * mib);
  const Buffer second = used(mib);
  first = {};
  first = used(3 * mib);
  EXPECT_EQ(recording.finish().info().memory_bytes, 4 * mib);
}

TEST(Planning, EachOfTwoBranchesReusesItsOwnMemory) {
  Recording recording(Device("cpu"));
  for (int step = 0; step < 100; ++step) {
    const Buffer temporary = recording.stream(step % 2).allocate(mib);
    recording.stream(step % 2).zero(temporary);
  }
  EXPECT_EQ(recording.finish().info().memory_bytes, 2 * mib);
}

TEST(Planning, SharingAddsOnlyWhatIsLackingAndKeepsItUntilTheLastGraphGoes) {
  const Device device = sim::add_device();
  const Pool pool(device);
  std::optional small = graph_of_temporaries(device, {.pool = pool}, {mib, mib});
  std::optional large =
      graph_of_temporaries(device, {.share_memory = small, .pool = pool}, {mib, mib, mib});
  EXPECT_EQ(small->info().memory_bytes, 2 * mib);
  EXPECT_EQ(large->info().memory_bytes, 3 * mib);
  small.reset();
  EXPECT_EQ(pool.stats().in_use_bytes, 3 * mib);
  large.reset();
  EXPECT_EQ(pool.stats().in_use_bytes, 0U);
}

TEST(Planning, FinishCanBeTriedAgainOnceThereIsMemory) {
  const Stream stream(sim::add_device());
  const Pool pool(stream.device(), {.limit_bytes = 8 * mib});
  Buffer in_the_way = pool.allocate(stream, 6 * mib);
  const Buffer result = stream.allocate(1);
  Recording recording(stream.device(), {.pool = pool});
  const Buffer temporary = recording.stream().allocate(4 * mib);
  recording.stream().fill(temporary, char{5});
  EXPECT_THAT([&] { (void)recording.finish(); }, FailsWith(ErrorCode::out_of_memory));
  in_the_way = {};
  recording.stream().copy(result, temporary.slice(mib, 1));
  stream.replay(recording.finish());
  char byte[1] = {};
  stream.download(byte, result);
  EXPECT_EQ(byte[0], 5);
}

TEST(Planning, SizesBeyondAnyDeviceAreOutOfMemory) {
  EXPECT_THAT([] { graph_of_temporaries(sim::add_device(), {}, std::vector(20, SIZE_MAX)); },
              FailsWith(ErrorCode::out_of_memory));
}

}  // namespace
}  // namespace oarlock::test
