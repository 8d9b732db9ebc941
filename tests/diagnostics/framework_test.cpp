// What a framework needs to check its users' programs: Stream::run, and races as data.
#include <future>
#include <thread>

#include "diagnostics/checking.hpp"

namespace oarlock::test {
namespace {

class Framework : public WithRaceChecking {
 protected:
  void TearDown() override {
    collect_races(false);
    while (next_race()) {
    }
    WithRaceChecking::TearDown();
  }

  static std::vector<Device> all_kinds() {
    return {Device("cpu"), sim::add_device(), sim::add_device({.seed = 3})};
  }
  static void nothing(Task& /*task*/) {}
};

TEST_F(Framework, RunEndsItsWorkButOrdersNothing) {
  for (const Device& device : all_kinds()) {
    const Stream first(device), second(device);
    const Buffer data = first.allocate(4);
    int seen = 0;
    first.fill(data, 7);
    first.run({writes(data)}, [&](Task& task) { seen = ++*task.data<int>(data); });
    EXPECT_EQ(seen, 8);
    EXPECT_THAT([&] { second.run({reads(data)}, nothing); }, FailsWith(ErrorCode::race));
    second.wait(first);
    second.run({reads(data)}, nothing);
  }
}

TEST_F(Framework, RunUsesTheCallersThread) {
  for (const Device& device : {Device("cpu"), sim::add_device()}) {
    const Stream stream(device);
    const Buffer data = stream.allocate(64);  // so small that no worker is sent for
    std::thread::id runner;
    stream.zero(data);
    stream.run({}, [&](Task&) { runner = std::this_thread::get_id(); });
    EXPECT_EQ(runner, std::this_thread::get_id());
  }
}

TEST_F(Framework, RunThrowsTheStreamsFailure) {
  for (const Device& device : all_kinds()) {
    const Stream stream(device);
    EXPECT_THAT([&] { stream.run({}, [](Task&) { throw std::runtime_error("mine"); }); },
                FailsWith(ErrorCode::task_failed, "mine"));
    EXPECT_THAT([&] { stream.run({}, nothing); }, FailsWith(ErrorCode::task_failed, "mine"));
    stream.clear_error();
    EXPECT_THAT([&] { stream.run({}, [&](Task&) { stream.run({}, nothing); }); },
                FailsWith(ErrorCode::deadlock));
    stream.clear_error();
    stream.run({}, nothing);
  }
}

TEST_F(Framework, ACollectedRaceIsDescribedAndItsWorkGoesAhead) {
  const Stream first(Device("cpu")), second(Device("cpu"));
  const Buffer data = first.allocate(64), other = first.allocate(64);
  first.run({writes({data.slice(8, 16), {"model.py", 3}})}, nothing, "produce");
  collect_races(true);
  bool ran = false;
  second.run(
      {writes(other), reads({data, {"model.py", 5}})}, [&](Task&) { ran = true; }, "consume");
  EXPECT_TRUE(ran);

  const RaceReport race = next_race().value();
  EXPECT_EQ(std::tie(race.earlier.operation, race.earlier.stream, race.earlier.write,
                     race.earlier.where.line),
            std::tuple("produce", first.id(), true, 3));
  EXPECT_EQ(std::tie(race.now.operation, race.now.stream, race.now.write, race.now.where.line),
            std::tuple("consume", second.id(), false, 5));
  EXPECT_EQ(std::tie(race.access, race.begin, race.end), std::tuple(1U, 8U, 24U));
  EXPECT_THAT(race.message, ::testing::HasSubstr("model.py:3"));
  EXPECT_FALSE(next_race());

  static_cast<void>(other.host<char>());
  const RaceReport on_host = next_race().value();
  EXPECT_EQ(std::tie(on_host.earlier.operation, on_host.now.stream), std::tuple("consume", 0U));
}

TEST_F(Framework, OnlyACollectingThreadWithRoomIsSparedTheError) {
  const Stream stream(Device("cpu"));
  const Buffer data = stream.allocate(64);
  stream.run({writes(data)}, nothing);
  const auto touch = [&] { static_cast<void>(data.host<char>()); };
  collect_races(true);
  std::async(std::launch::async, [&] { EXPECT_THAT(touch, FailsWith(ErrorCode::race)); }).get();
  for (int count = 0; count < 4096; ++count) touch();
  EXPECT_THAT(touch, FailsWith(ErrorCode::race));
}

}  // namespace
}  // namespace oarlock::test
