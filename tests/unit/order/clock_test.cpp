#include <gtest/gtest.h>

#include <map>
#include <random>

#include "order/clock.hpp"

namespace oarlock::order {
namespace {

struct Line {
  std::shared_ptr<Timeline> timeline = std::make_shared<Timeline>();
  Clock::Shared clock;

  Tick wait_for(const Line& other, const Clock::Shared& theirs) {
    const Point point{other.timeline, other.timeline->take_tick()};
    const Tick now = timeline->take_tick();
    clock = Clock::after_wait(clock, *timeline, now, point, theirs, true);
    return now;
  }
};

TEST(Clock, InheritsWhatTheAwaitedStreamHadWaitedFor) {
  const auto first = std::make_shared<Timeline>();
  const auto second = std::make_shared<Timeline>();
  const Timeline third;
  const auto of_second = Clock::after_wait(nullptr, *second, 2, {first, 5}, nullptr, true);
  const auto of_third = Clock::after_wait(nullptr, third, 9, {second, 3}, of_second, true);

  const auto entry = Clock::find(of_third, *first);
  ASSERT_TRUE(entry);
  EXPECT_EQ(entry->point.tick, 5U);
  EXPECT_EQ(entry->since, 9U);
  EXPECT_EQ(entry->asked, 0U);
  EXPECT_EQ(Clock::find(of_third, *second)->asked, 3U);
  EXPECT_EQ(Clock::find(Clock::after_clearing(of_third), *second)->asked, 0U);
}

// Each waits for an older clock of the other, which still has what it has itself dropped.
TEST(Clock, DoesNotGrowWithStreamsThatHaveFinished) {
  std::array<Line, 2> pair;
  std::array<Clock::Shared, 2> older;
  for (std::size_t turn = 0; turn < 4000; ++turn) {
    Line& line = pair[turn % 2];
    const Clock::Shared before = line.clock;
    const Line brief;
    line.wait_for(brief, nullptr);
    brief.timeline->set_completed(brief.timeline->enqueued());
    line.wait_for(pair[1 - turn % 2], older[1 - turn % 2]);
    older[turn % 2] = before;
    ASSERT_LE(line.clock->size(), 64U);
  }
}

TEST(Clock, AgreesWithAFlatOneAndNeverDatesAWaitTooEarly) {
  struct Flat {
    Tick tick = 0, since = 0;
  };
  for (const std::size_t count : {6, 100}) {
    std::mt19937 random(1);
    std::vector<Line> lines(count);
    std::vector<std::vector<Flat>> flat(count, std::vector<Flat>(count));
    for (int step = 0; step < 1000; ++step) {
      const std::size_t waiter = random() % count;
      const std::size_t source = (waiter + 1 + random() % (count - 1)) % count;
      const Tick now = lines[waiter].wait_for(lines[source], lines[source].clock);
      flat[source][source].tick = lines[source].timeline->enqueued();
      Timeline& advancing = *lines[random() % count].timeline;
      advancing.set_completed(std::max(advancing.completed(), advancing.enqueued() / 2));
      for (std::size_t other = 0; other < count; ++other) {
        Flat& expected = flat[waiter][other];
        if (flat[source][other].tick > expected.tick) expected = {flat[source][other].tick, now};
        if (other == waiter || expected.tick <= lines[other].timeline->completed()) continue;
        const auto entry = Clock::find(lines[waiter].clock, *lines[other].timeline);
        ASSERT_TRUE(entry);
        ASSERT_EQ(entry->point.tick, expected.tick);
        ASSERT_GE(entry->since, expected.since);
        ASSERT_LE(entry->since, count < 32 ? expected.since : now);
      }
    }
  }
}

struct CountedMark {
  static inline std::size_t looks = 0;
  std::uint64_t stream, step;

  [[nodiscard]] std::uint64_t key() const noexcept { return stream; }
  [[nodiscard]] std::uint64_t height() const noexcept { return step; }
  [[nodiscard]] bool spent() const noexcept { return ++looks == 0; }
};

struct Streams {
  explicit Streams(std::size_t count) : count(count), clocks(count + 3) {}
  void wait(std::size_t waiter, std::size_t source) {
    clocks[waiter] = clocks[waiter].joined(clocks[source]).with({source, ++step}).tidied();
  }

  std::size_t count;
  std::vector<Frontier<CountedMark>> clocks;
  std::uint64_t step = 0;
};

TEST(Frontier, TakesLogarithmicStepsForEachWait) {
  const std::map<std::string, void (*)(Streams&)> shapes{
      {"a ring",
       [](Streams& all) {
         for (std::size_t at = 1; at < 3 * all.count; ++at) {
           all.wait(at % all.count, (at - 1) % all.count);
         }
       }},
      {"a fan in, then out, then in",
       [](Streams& all) {
         for (std::size_t at = 1; at < all.count; ++at) all.wait(0, at);
         for (std::size_t at = 1; at < all.count; ++at) all.wait(at, 0);
         for (std::size_t at = 1; at < all.count; ++at) all.wait(0, at);
       }},
      {"a tree up and down",
       [](Streams& all) {
         for (std::size_t at = all.count - 1; at > 0; --at) all.wait((at - 1) / 2, at);
         for (std::size_t at = 1; at < all.count; ++at) all.wait(at, (at - 1) / 2);
       }},
      {"the hubs of the odd and the even, awaited by all", [](Streams& all) {
         for (std::size_t at = 0; at < all.count; ++at) all.wait(all.count + at % 2, at);
         for (std::size_t at = 0; at < 2 * all.count; ++at) all.wait(at / 2, all.count + at % 2);
       }}};
  for (const auto& [name, shape] : shapes) {
    const auto looks = [play = shape](std::size_t count) {
      Streams all(count);
      CountedMark::looks = 0;
      play(all);
      return CountedMark::looks;
    };
    EXPECT_LT(looks(2000), 16 * looks(250)) << name;
  }
}

TEST(LastUses, StayFewAndKeepEachTimelinesLatest) {
  const std::vector<Line> lines(100);
  std::vector<Point> uses;
  for (std::size_t turn = 0; turn < 100 * lines.size(); ++turn) {
    const auto& timeline = lines[turn % lines.size()].timeline;
    note_use(uses, *timeline, timeline->take_tick(), [&] { return timeline; });
  }
  EXPECT_LE(uses.size(), 3 * lines.size());
  EXPECT_EQ(std::ranges::count(uses, Tick{100}, &Point::tick), 100);
}

}  // namespace
}  // namespace oarlock::order
