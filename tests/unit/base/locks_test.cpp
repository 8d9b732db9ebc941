#include "base/locks.hpp"

#include <gtest/gtest.h>

namespace oarlock::base {
namespace {

class Locks : public testing::Test {
 protected:
  void SetUp() override {
    if (!asserting) GTEST_SKIP() << "only debug and sanitizer builds check the ranks";
  }

  RecursiveMutex<Rank::device> outer;
  Mutex<Rank::stream> inner, peer;
};

TEST_F(Locks, ARecursiveOneMayBeTakenAgainUnderALaterOne) {
  {
    const std::lock_guard first(outer);
    const std::lock_guard second(inner);
    const std::lock_guard again(outer);
    EXPECT_TRUE(inner.held());
    EXPECT_FALSE(peer.held());
    EXPECT_FALSE(HeldLocks::none_from(Rank::stream));
    EXPECT_TRUE(HeldLocks::none_from(Rank::heap));
  }
  EXPECT_TRUE(HeldLocks::none_from(Rank::collective_order));
}

TEST_F(Locks, TakingOneOutOfOrderEndsTheProcess) {
  const std::lock_guard lock(inner);
  EXPECT_DEATH(outer.lock(), "order of base::Rank");
}

TEST_F(Locks, TakingTwoOfOneRankEndsTheProcess) {
  const std::lock_guard lock(inner);
  EXPECT_DEATH(peer.lock(), "order of base::Rank");
}

}  // namespace
}  // namespace oarlock::base
