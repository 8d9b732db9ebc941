#include "device/stranded.hpp"
#include "fixture.hpp"
#include "stream/awaited_work.hpp"

namespace oarlock::test {
namespace {

class WaitTest : public OneStream {
 protected:
  WaitResult look(Goal goal) {
    goal.deadline = base::Deadline(0s);
    return stream().wait(goal);
  }
  void adopt() { handle = Stream::adopt(device, &vendor); }
};

TEST_F(WaitTest, EachStageIsReachedInItsTurn) {
  const order::Tick tick = queue_work();
  stream().callbacks.add(tick, nullptr, [&](const Error* /*none*/) { release.pass(); });
  EXPECT_EQ(look({tick, Goal::Stage::issued}), WaitResult::reached);
  EXPECT_EQ(look({tick}), WaitResult::timed_out);

  vendor.finish_all();
  EXPECT_EQ(stream().wait({tick}), WaitResult::reached);
  EXPECT_EQ(look({tick, Goal::Stage::called_back}), WaitResult::timed_out);
  release.open();
  EXPECT_EQ(stream().wait({tick, Goal::Stage::called_back}), WaitResult::reached);
}

TEST_F(WaitTest, AWaitForRetirementMayBeginBeforeTheLastHandleGoes) {
  const auto state = share(stream());
  Gate waiting;
  auto result = std::async(std::launch::async, [&] {
    bool told = false;
    const InterruptGuard asked_after_a_sleep([&] {
      if (!std::exchange(told, true)) waiting.open();
      return false;
    });
    return state->wait({.stage = Goal::Stage::retired, .interruptible = true});
  });
  waiting.pass();
  handle.reset();
  EXPECT_EQ(result.get(), WaitResult::reached);
  EXPECT_TRUE(state->session().streams().empty());
}

TEST_F(WaitTest, ItTimesOutInTheFifoAndInTheQueue) {
  hold();
  const order::Tick tick = queue_work();
  EXPECT_EQ(stream().wait({tick, Goal::Stage::issued, base::Deadline(1ms)}), WaitResult::timed_out);
  release.open();
  ASSERT_EQ(stream().wait({tick, Goal::Stage::issued}), WaitResult::reached);
  EXPECT_EQ(stream().wait({.tick = tick, .deadline = base::Deadline(1ms)}), WaitResult::timed_out);
}

TEST_F(WaitTest, OnlyAnInterruptibleWaitIsInterrupted) {
  const order::Tick tick = queue_work();
  const InterruptGuard guard([] { return true; });
  EXPECT_EQ(stream().wait({.tick = tick, .interruptible = true}), WaitResult::interrupted);
  EXPECT_THAT([&] { stream().wait_if_possible({.tick = tick, .interruptible = true}); },
              FailsWith(ErrorCode::interrupted));
  EXPECT_EQ(stream().wait({.tick = tick, .deadline = base::Deadline(1ms)}), WaitResult::timed_out);
}

TEST_F(WaitTest, ItGivesUpOnALostDevicesFifoOnlyIfAskedTo) {
  const order::Tick tick = hold();
  stream().failures.lose(std::make_shared<FailureState>(Error(ErrorCode::device_lost, "gone")));
  EXPECT_EQ(stream().wait({.tick = tick, .ends_on_loss = true}), WaitResult::lost);
  EXPECT_EQ(look({tick}), WaitResult::timed_out);
  stream().failures.at(tick)->seen = true;
  release.open();
}

TEST_F(WaitTest, TheProgramGivesUpOnWhatFollowsStrandedWork) {
  const stranded::Risk risk = stranded::take_risk();
  const order::Tick stuck = queue_work();
  const order::Tick later = queue_work();
  stranded::add({stream().shared_from_this(), stuck}, {ErrorCode::timeout, "no peer"});
  EXPECT_EQ(stream().wait({.tick = later, .interruptible = true}), WaitResult::stranded);
  EXPECT_THAT([&] { handle->synchronize(); }, FailsWith(ErrorCode::timeout, "no peer"));
  EXPECT_EQ(look({later}), WaitResult::timed_out);
}

TEST_F(WaitTest, ItLeavesACaptureUntouched) {
  adopt();
  const order::Tick tick = queue_work();
  vendor.change([](State& state) { state.capturing = true; });
  EXPECT_EQ(stream().wait({tick}), WaitResult::capturing);
  EXPECT_EQ(vendor.now().events_recorded, 0);
}

TEST_F(WaitTest, ALentStreamIsLeftAloneDuringACaptureToo) {
  static_cast<void>(handle->native());
  const order::Tick tick = queue_work();
  vendor.change([](State& state) { state.capturing = true; });
  EXPECT_THAT([&] { queue_work(); }, FailsWith(ErrorCode::unsupported, "captured"));
  EXPECT_THAT([&] { static_cast<void>(handle->allocate(1)); }, FailsWith(ErrorCode::unsupported));
  EXPECT_THAT([&] { handle->synchronize(); }, FailsWith(ErrorCode::unsupported));
  EXPECT_FALSE(stream().poll(tick));
  EXPECT_EQ(vendor.now().events_recorded, 0);
  EXPECT_EQ(vendor.now().queued, 1);
}

TEST_F(WaitTest, WorkThatWasHeldBackStaysOutOfACapture) {
  static_cast<void>(handle->native());
  hold();
  const order::Tick tick = queue_work();
  vendor.change([](State& state) { state.capturing = true; });
  release.open();
  EXPECT_EQ(stream().wait({tick, Goal::Stage::issued}), WaitResult::capturing);
  EXPECT_EQ(vendor.now().queued, 0);
  vendor.change([](State& state) { state.capturing = false; });
  EXPECT_EQ(stream().wait({tick, Goal::Stage::issued}), WaitResult::reached);
  EXPECT_EQ(vendor.now().queued, 1);
}

TEST_F(WaitTest, LaterWorkStaysOutOfAQueueThatIsWaitedForWhole) {
  queue_work();
  auto waiter = std::async(std::launch::async, [&] { handle->synchronize(); });
  vendor.await([](const State& state) { return state.blocked == 1; });
  queue_work();
  EXPECT_EQ(vendor.now().queued, 1);
  vendor.change([](State& state) { state.finished = 1; });
  waiter.get();
  vendor.await([](const State& state) { return state.queued == 2; });
}

TEST_F(WaitTest, SuchWorkDoesNotHoldUpAThreadThatNeedsItQueued) {
  queue_work();
  auto waiter = std::async(std::launch::async, [&] { handle->synchronize(); });
  vendor.await([](const State& state) { return state.blocked == 1; });
  queue_work();
  static_cast<void>(handle->native());
  EXPECT_EQ(vendor.now().queued, 2);
  vendor.finish_all();
}

TEST_F(WaitTest, AMarkerComesBetweenAwaitedWorkAndLaterWork) {
  hold();
  queue_work();
  AwaitedWork awaited(stream(), /*holds_handle=*/true);
  queue_work();
  release.open();
  vendor.await([](const State& state) { return state.queued == 2; });
  vendor.change([](State& state) { state.finished = 1; });
  EXPECT_EQ(awaited.wait(base::Deadline(20s)), nullptr);
}

class LendingTest : public OneStream {
 protected:
  void TearDown() override {
    buffer = {};
    OneStream::TearDown();
  }
  void write_in_queue() {
    handle->submit({writes(buffer)},
                   [](Task& /*task*/) { vendor.change([](State& state) { ++state.queued; }); });
  }
  void fail_to_write() {
    handle->call({writes(buffer)}, [] { throw std::runtime_error("no data"); });
  }
  void fault() {
    vendor.change([](State& state) { state.fault = OARLOCK_ERROR_VENDOR; });
    vendor.finish_all();
    EXPECT_THAT([&] { handle->synchronize(); }, FailsWith(ErrorCode::vendor));
    vendor.change([](State& state) { state.fault = OARLOCK_OK; });
  }

  Buffer buffer = handle->allocate(64);
};

TEST_F(LendingTest, AClearErrorDuringTheWaitDoesNotHideAFailedWrite) {
  hold();
  fail_to_write();
  bool cleared = false;
  const InterruptGuard once_waiting([&] {
    if (std::exchange(cleared, true)) return false;
    std::async(std::launch::async, [&] {
      handle->clear_error();
      release.open();
      handle->synchronize();
    }).get();
    return false;
  });
  EXPECT_THAT([&] { synchronize_uses(buffer); }, FailsWith(ErrorCode::task_failed, "no data"));
  EXPECT_NO_THROW(synchronize_uses(buffer));
}

TEST_F(LendingTest, AClearErrorBeforeTheWaitCountsEvenIfItIsStillQueued) {
  hold();
  fail_to_write();
  handle->clear_error();
  const InterruptGuard once_waiting([&, opened = false]() mutable {
    if (!std::exchange(opened, true)) release.open();
    return false;
  });
  EXPECT_NO_THROW(synchronize_uses(buffer));
}

TEST_F(LendingTest, AClearErrorAfterTheHandOverDoesNotHideAFailedWrite) {
  const Stream consumer(device);
  Gate consumer_goes;
  consumer.call({}, [&] { consumer_goes.pass(); });
  hold();
  fail_to_write();
  hand_over(buffer, *handle, consumer);
  handle->clear_error();
  release.open();
  handle->synchronize();
  consumer_goes.open();
  EXPECT_THAT([&] { consumer.synchronize(); }, FailsWith(ErrorCode::task_failed, "no data"));
}

TEST_F(LendingTest, AWriteThatWasSeenToSucceedIsNotBlamedForALaterFault) {
  write_in_queue();
  vendor.finish_all();
  handle->synchronize();
  queue_work();
  fault();
  EXPECT_NO_THROW(synchronize_uses(buffer));
}

TEST_F(LendingTest, AFaultInTheQueueCountsThoughLaterWorkFailedFirst) {
  write_in_queue();
  enqueue([](Work& /*work*/) -> Step { throw Error(ErrorCode::vendor, "refused"); });
  fault();
  EXPECT_THAT([&] { synchronize_uses(buffer); }, FailsWith(ErrorCode::vendor));
}

TEST_F(WaitTest, ACancelledEntryDoesNothing) {
  hold();
  const order::Tick tick = queue_work();
  stream().fifo.cancel(tick);
  release.open();
  handle->synchronize();
  EXPECT_EQ(vendor.now().queued, 0);
}

TEST_F(WaitTest, APoolDoesNotSpinOnAFreeBehindACapture) {
  constexpr std::size_t all = 2 << 20;
  const Stream other(device);
  adopt();
  const Pool pool(device, {.limit_bytes = all});
  queue_work();
  static_cast<void>(pool.allocate(*handle, all));
  vendor.change([](State& state) { state.capturing = true; });
  EXPECT_THAT([&] { static_cast<void>(pool.allocate(other, all)); },
              FailsWith(ErrorCode::out_of_memory));

  vendor.change([](State& state) { state.capturing = false; });
  vendor.finish_all();
  EXPECT_EQ(pool.allocate(other, all).size(), all);
}

TEST_F(WaitTest, ItEndsWhenTheProcessExits) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto wait_at_exit = [&] {
    const order::Tick tick = queue_work();
    base::process_state::exiting = true;
    std::_Exit(static_cast<int>(stream().wait({tick})));
  };
  EXPECT_EXIT(wait_at_exit(), testing::ExitedWithCode(static_cast<int>(WaitResult::exiting)), "");
}

}  // namespace
}  // namespace oarlock::test
