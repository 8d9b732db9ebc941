#include <gtest/gtest.h>

#include <bitset>
#include <list>
#include <numeric>
#include <random>

#include "order/memory_map.hpp"

namespace oarlock::order {
namespace {

using SharedActor = std::shared_ptr<Actor>;

class Histories : public ::testing::Test {
 protected:
  ~Histories() override {
    for (const SharedActor& actor : actors) actor->retire();
  }

  SharedActor new_actor() { return actors.emplace_back(std::make_shared<Actor>()); }
  static void wait_for(const SharedActor& actor, const SharedActor& other) {
    actor->wait_for(Moment::now(other));
  }
  /// Whether it was free of races.
  template <class Shape = Bytes>
  static bool use(History& history, const SharedActor& actor, const Shape& bytes, bool write) {
    const Moment moment{actor, actor->steps + 1, actor->knowledge};
    if (history.conflict(moment, bytes, write)) return false;
    history.add(bytes, std::make_shared<Use>(moment, "", SourceLine{}, write, 0));
    history.supersede(moment, bytes, write);
    ++actor->steps;
    return true;
  }
  std::size_t pick(std::size_t count) { return random() % count; }
  std::vector<std::uint64_t> shuffled(std::size_t count) {
    std::vector<std::uint64_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
    return order;
  }

  /// Eight times the size may take 16 times the steps, where its square would take 64.
  template <class Program>
  void expect_n_log_n(Program program) {
    History small, large;
    program(small, 250);
    program(large, 2000);
    EXPECT_LT(large.steps(), 16 * small.steps());
    EXPECT_LE(large.size(), 3 * 2000U);
  }

  std::vector<SharedActor> actors;
  std::mt19937 random{1};
};

TEST_F(Histories, StayBoundedThoughTheHostNeverWaits) {
  constexpr std::uint64_t size = 64;
  const std::array pair{new_actor(), new_actor()};
  History history;
  for (int step = 0; step < 10000; ++step) {
    const std::uint64_t begin = pick(size);
    wait_for(pair[step % 2], pair[1 - step % 2]);
    ASSERT_TRUE(
        use(history, pair[step % 2], {begin, begin + 1 + pick(size - begin)}, pick(2) == 0));
    ASSERT_LE(history.size(), 3 * size);  // a writer and two readers a byte
  }
}

TEST_F(Histories, StayBoundedWithManyReadersInNoOrder) {
  while (actors.size() < 50) new_actor();
  History history;
  for (int step = 0; step < 5000; ++step) use(history, actors[step % 50], {0, 100}, false);
  EXPECT_LE(history.size(), 200U);
}

TEST_F(Histories, StayBoundedWithManyRangesAtOnce) {
  constexpr std::uint64_t blocks = 400;
  for (const bool one_stream : {true, false}) {
    History history;
    SharedActor last = new_actor();
    for (int step = 0; step < 1000; ++step) {
      std::vector<Range> ranges(20);
      for (Range& range : ranges) {
        range.begin = 2 * pick(blocks);
        range.end = range.begin + 1;
      }
      sort_and_join(ranges);
      if (!one_stream) {
        const SharedActor next = new_actor();
        wait_for(next, std::exchange(last, next));
      }
      ASSERT_TRUE(use(history, last, Scattered{ranges}, true));
    }
    EXPECT_LE(history.size(), one_stream ? 2 * blocks : 8 * blocks);
    EXPECT_TRUE(history.conflict({}, {0, 1}, /*write=*/false));
    EXPECT_FALSE(history.conflict({}, {1, 2}, /*write=*/true));
  }
}

TEST_F(Histories, ForgetAChainOfShortLivedStreams) {
  History history;
  SharedActor last = new_actor();
  for (int step = 0; step < 2000; ++step) {
    const SharedActor next = new_actor();
    wait_for(next, last);
    last->retire();
    ASSERT_TRUE(use(history, next, {0, 100}, true));
    last = next;
  }
  EXPECT_EQ(history.size(), 1U);
  EXPECT_LE(last->knowledge.size(), 16U);
}

TEST_F(Histories, KeepABoundedNumberOfDroppedReadersAndEveryDroppedWriter) {
  History history;
  for (std::uint64_t step = 0; step < 2000; ++step) {
    const SharedActor dropped = new_actor();
    use(history, dropped, {0, 100}, false);
    if (step < 300) use(history, dropped, {100 + step, 101 + step}, true);
    dropped->retire();
  }
  EXPECT_LE(history.size(), 2 * (History::most_dropped_readers + 300) + 100);
  EXPECT_TRUE(history.conflict({}, {0, 1}, /*write=*/true));
  EXPECT_TRUE(history.conflict({}, {100, 101}, /*write=*/false));
}

TEST_F(Histories, TakeFewStepsForScatteredSlicesAndReadsOfThemAll) {
  expect_n_log_n([&](History& history, std::uint64_t count) {
    const std::array pair{new_actor(), new_actor()};
    for (const std::uint64_t at : shuffled(count)) {
      wait_for(pair[at % 2], pair[1 - at % 2]);
      ASSERT_TRUE(use(history, pair[at % 2], {8 * at, 8 * at + 4}, true));
      ASSERT_TRUE(use(history, pair[at % 2], {0, 8 * count}, false));
    }
  });
}

TEST_F(Histories, TakeFewStepsForColumnsOfSeveralPitches) {
  expect_n_log_n([&](History& history, std::uint64_t count) {
    const std::array pair{new_actor(), new_actor()};
    for (const std::uint64_t at : shuffled(count)) {
      const std::uint64_t pitch = (1 + at % 3) * count;
      ASSERT_TRUE(use(history, pair[at % 2], {at, at + 1000 * pitch + 1, 1, pitch}, true));
    }
  });
}

TEST_F(Histories, TakeFewStepsForAStreamForEachSliceAndThenForEachReader) {
  expect_n_log_n([&](History& history, std::uint64_t count) {
    const SharedActor hub = new_actor();
    for (const std::uint64_t at : shuffled(count)) {
      const SharedActor writer = new_actor();
      ASSERT_TRUE(use(history, writer, {at, at + 1}, true));
      wait_for(hub, writer);
    }
    for (std::uint64_t index = 0; index < count; ++index) {
      const SharedActor reader = new_actor();
      wait_for(reader, hub);
      ASSERT_TRUE(use(history, reader, {0, count}, false));
    }
    EXPECT_FALSE(use(history, new_actor(), {0, count}, false));
  });
}

// Large enough for summaries, sweeps and every way of keeping a pitch, which programs that go
// through the public API seldom reach.
TEST_F(Histories, AgreeWithBruteForceAsBuffersComeAndGo) {
  constexpr std::size_t size = 2048, steps = 1500, streams = 24;
  using Set = std::bitset<size>;
  struct Touch {
    Set bytes;
    bool write;
    std::size_t step;
  };
  struct Buffer {
    std::uint64_t begin = 0, end = 0;
    MemoryMap::Tenant tenant{};
  };
  const auto set_of = [](const Bytes& bytes) {
    Set set;
    for (std::uint64_t at = bytes.begin; at < bytes.end; ++at) {
      set[at] = bytes.pitch == 0 || (at - bytes.begin) % bytes.pitch < bytes.row_bytes;
    }
    return set;
  };
  std::array<int, 2> verdicts{};
  for (int program = 0; program < 6; ++program) {
    MemoryMap map;
    std::list<Buffer> buffers;
    std::vector<Touch> touches;
    std::vector<SharedActor> lines;
    while (lines.size() < streams) lines.push_back(new_actor());
    std::vector<std::bitset<steps>> before(streams);
    std::bitset<steps> awaited;
    for (std::size_t step = 0; step < steps; ++step) {
      if (buffers.size() < 4) {
        const std::uint64_t begin = pick(size - 200);
        const std::uint64_t end = begin + 200 + pick(size - begin - 199) / (1 + pick(4));
        Buffer& added = buffers.emplace_back();
        added.begin = begin;
        added.end = end;
        map.enter(added.tenant, {}, begin, end);
      }
      const auto buffer = std::next(buffers.begin(), pick(buffers.size()));
      const std::size_t line = pick(streams), other = pick(streams), choice = pick(600);
      if (choice < 5) {
        const bool freed = choice == 0;
        map.leave(buffer->tenant, freed);
        Set gone = set_of({buffer->begin, buffer->end});
        buffers.erase(buffer);
        for (const Buffer& rest : buffers) gone &= freed ? gone : ~set_of({rest.begin, rest.end});
        for (Touch& touch : touches) touch.bytes &= ~gone;
      } else if (choice == 5) {
        host_waited(Moment::now(lines[line]));
        awaited |= before[line];
      } else if (choice < 200) {
        for (std::size_t source = choice < 30 ? 0 : other; source <= other; ++source) {
          wait_for(lines[line], lines[source]);
          before[line] |= before[source];
        }
      } else {
        Bytes bytes{0, 1 + pick(6)};
        if (choice < 300) bytes = {0, 0, 1 + pick(3), 10 + pick(12)};
        if (choice < 300) bytes.end = (1 + pick(7)) * bytes.pitch + bytes.row_bytes;
        const bool wide = choice >= 500;
        if (wide) bytes.end = buffer->end - buffer->begin - pick(100);
        bytes.begin = buffer->begin + pick(buffer->end - buffer->begin - bytes.end + 1);
        bytes.end += bytes.begin;
        Touch now{set_of(bytes), !wide && pick(4) != 0, step};
        std::vector<Range> ranges(choice >= 560 ? 1 + pick(40) : 0);
        if (!ranges.empty()) now = {{}, pick(8) == 0, step};
        for (Range& range : ranges) {
          range.begin = pick(buffer->end - buffer->begin - 4);
          range.end = range.begin + 1 + pick(4);
          now.bytes |= set_of({buffer->begin + range.begin, buffer->begin + range.end});
        }
        sort_and_join(ranges);
        const bool races = std::ranges::any_of(touches, [&](const Touch& old) {
          return !before[line][old.step] && !awaited[old.step] && (old.write || now.write) &&
                 (old.bytes & now.bytes).any();
        });
        History& history = buffer->tenant.history();
        ASSERT_EQ(ranges.empty()
                      ? use(history, lines[line], bytes, now.write)
                      : use(history, lines[line], Scattered{ranges, buffer->begin}, now.write),
                  !races)
            << "program " << program << ", step " << step;
        ++verdicts[races ? 1 : 0];
        if (races) continue;
        touches.push_back(now);
        before[line][step] = true;
      }
    }
  }
  EXPECT_GT(std::min(verdicts[0], verdicts[1]), 500);
}

}  // namespace
}  // namespace oarlock::order
