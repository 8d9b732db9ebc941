#include "fixture.hpp"

namespace oarlock::test {
namespace {

using CompletionTest = OneStream;

struct Alarm final : Listener, Gate {
  void wake() noexcept override {
    rang = true;
    open();
  }
  std::atomic<bool> rang = false;
};

TEST_F(CompletionTest, AMarkerIsPlacedOnlyWhenSomebodyAsksAndThenOnlyOnce) {
  const order::Tick tick = queue_work();
  EXPECT_EQ(vendor.now().events_recorded, 0);
  EXPECT_FALSE(stream().poll(tick));
  EXPECT_FALSE(stream().poll(tick));

  vendor.finish_all();
  EXPECT_LT(stream().completed(), tick);
  EXPECT_TRUE(stream().poll(tick));
  EXPECT_EQ(vendor.now().events_recorded, 1);
}

TEST_F(CompletionTest, AListenerIsWokenAtItsOwnTickWithNobodyPolling) {
  const order::Tick first = queue_work();
  stream().markers.record();
  const order::Tick second = queue_work();
  const auto early = std::make_shared<Alarm>(), late = std::make_shared<Alarm>();
  ASSERT_TRUE(stream().notify(second, late));
  ASSERT_TRUE(stream().notify(first, early));

  vendor.change([](State& state) { state.finished = 1; });
  early->pass();
  EXPECT_FALSE(late->rang);
  vendor.finish_all();
  late->pass();
  EXPECT_FALSE(stream().notify(second, std::make_shared<Alarm>()));
}

TEST_F(CompletionTest, CallbacksRunInTheOrderOfTheirTicks) {
  const order::Tick first = queue_work();
  const order::Tick second = queue_work();
  std::string trail;
  stream().callbacks.add(second, nullptr, [&](const Error* /*none*/) { trail += '2'; });
  stream().callbacks.add(first, nullptr, [&](const Error* /*none*/) { trail += '1'; });

  vendor.finish_all();
  ASSERT_EQ(stream().wait({second, Goal::Stage::called_back}), WaitResult::reached);
  EXPECT_EQ(trail, "12");
}

TEST_F(CompletionTest, AVendorsFailureGoesToAllThatWasNotSeenToSucceed) {
  queue_work();
  const Event seen = handle->record();
  vendor.finish_all();
  seen.synchronize();
  queue_work();
  const Event pending = handle->record();
  queue_work();
  const Event asked = handle->record();

  vendor.change([](State& state) { state.fault = OARLOCK_ERROR_VENDOR; });
  EXPECT_THAT([&] { asked.synchronize(); }, FailsWith(ErrorCode::vendor, "a manual fault"));
  EXPECT_THAT([&] { pending.synchronize(); }, FailsWith(ErrorCode::vendor));
  EXPECT_NO_THROW(seen.synchronize());
}

TEST_F(CompletionTest, ALostDeviceCompletesWhatWasIssuedAndCannotBeCleared) {
  const order::Tick tick = queue_work();
  vendor.change([](State& state) { state.fault = OARLOCK_ERROR_DEVICE_LOST; });
  EXPECT_TRUE(stream().poll(tick));

  stream().clear_error();
  EXPECT_THAT([&] { handle->synchronize(); }, FailsWith(ErrorCode::device_lost));
}

TEST_F(CompletionTest, AProgramThatNeverWaitsHoldsFewVendorEvents) {
  for (int step = 0; step < 1000; ++step) {
    queue_work();
    stream().markers.record();
    vendor.finish_all();
  }
  EXPECT_EQ(vendor.now().events_recorded, 1000);
  EXPECT_LE(vendor.now().events_alive, 64);
}

TEST_F(CompletionTest, OnlyTheProgramsOwnTimedEventStandsInResetsWay) {
  std::optional<Event> event = handle->record({.timing = true});
  const MarkerPtr ours = Marker::ours(Internal::state(*event));  // as a worker may still have
  handle.reset();
  EXPECT_THAT([&] { device.reset(); }, FailsWith(ErrorCode::invalid_argument, "timed event"));

  event.reset();
  device.reset();
  EXPECT_EQ(vendor.now().events_alive, 0);
}

}  // namespace
}  // namespace oarlock::test
