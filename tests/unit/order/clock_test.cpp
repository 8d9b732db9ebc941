#include <gtest/gtest.h>

#include "order/clock.hpp"

namespace oarlock::order {
namespace {

TEST(Clock, InheritsWhatTheAwaitedStreamHadWaitedFor) {
  const auto first = std::make_shared<Timeline>();
  const auto second = std::make_shared<Timeline>();
  const Timeline third;
  const auto of_second = Clock::after_wait(nullptr, *second, 2, {first, 5}, nullptr, true);
  const auto of_third = Clock::after_wait(nullptr, third, 9, {second, 3}, of_second, true);

  const Clock::Entry* entry = Clock::find(of_third, *first);
  ASSERT_NE(entry, nullptr);
  EXPECT_EQ(entry->point.tick, 5U);
  EXPECT_EQ(entry->since, 9U);
}

TEST(Clock, DoesNotGrowWithStreamsThatHaveFinished) {
  const Timeline owner;
  Clock::Shared clock;
  for (Tick tick = 1; tick <= 1000; ++tick) {
    const auto other = std::make_shared<Timeline>();
    clock = Clock::after_wait(clock, owner, tick, {other, 1}, nullptr, true);
    other->set_completed(other->take_tick());
  }
  EXPECT_EQ(clock->size(), 1U);
}

}  // namespace
}  // namespace oarlock::order
