#include <future>
#include <set>

#include "diagnostics/checking.hpp"

namespace oarlock::test {
namespace {

class Race : public WithRaceChecking {
 protected:
  const Stream first{Device("cpu"), {.name = "first"}};
  const Stream second{Device("cpu"), {.name = "second"}};
  const Buffer data = first.allocate(4096, {.label = "activations"});
};

TEST_F(Race, ReportNamesBothSidesTheBytesTheLinesAndTheRemedy) {
  const int line = __LINE__ + 1;
  const Access produced = writes(data.slice(0, 1024));
  const Access consumed = reads(data.slice(512, 1024));
  first.call(
      {produced}, [] {}, "produce");
  EXPECT_THAT(
      [&] {
        second.call(
            {consumed}, [] {}, "consume");
      },
      FailsWith(ErrorCode::race, "\"produce\" on stream \"first\"",
                "\"consume\" on stream \"second\"", "activations", "from 512 to 1024",
                "race_test.cpp:" + std::to_string(line),
                "race_test.cpp:" + std::to_string(line + 1), "wait for stream \"first\""));
}

TEST_F(Race, ABatchedGemmIsJudgedByItsElementsAndNamedByItsLabel) {
  const Buffer input = first.allocate(16);
  const auto multiply = [&](std::int64_t row_stride, std::int64_t batch_stride) {
    gemm(first, {data, 2, 2, DataType::f32, row_stride, false, 3, batch_stride}, {input, 2, 2},
         {input, 2, 2}, {.label = "scores"});
  };
  for (const auto& [row_stride, batch_stride] :
       {std::pair(3, 7), {3, 6}, {2, 5}, {7, 2}, {10, 3}}) {
    multiply(row_stride, batch_stride);
    std::set<int> written;
    for (int at = 0; at < 12; ++at)
      written.insert(at / 4 * batch_stride + at / 2 % 2 * row_stride + at % 2);
    for (int element = 0; element < 24; ++element) {
      const auto touch = [&] { second.zero(data.slice(element * sizeof(float), sizeof(float))); };
      if (written.contains(element)) {
        EXPECT_THAT(touch, FailsWith(ErrorCode::race, "\"scores\""));
      } else {
        EXPECT_NO_THROW(touch());
      }
    }
    first.device().synchronize();
  }
}

TEST_F(Race, RefusedWorkDoesNotRunAndTheStreamStaysUsable) {
  first.fill(data, std::uint8_t{1});
  EXPECT_THAT([&] { second.fill(data, std::uint8_t{2}); }, FailsWith(ErrorCode::race));
  second.wait(first);
  second.synchronize();
  EXPECT_EQ(data.host<const std::uint8_t>()[0], 1);
}

TEST_F(Race, WorkThatMerelyFinishedHidesNothing) {
  std::promise<void> finished;
  first.zero(data);
  first.record().then([&](const Error*) { finished.set_value(); });
  finished.get_future().wait();
  EXPECT_THAT([&] { second.zero(data); }, FailsWith(ErrorCode::race));
  first.synchronize();
}

TEST_F(Race, AWaitThatThePoolAddedHidesNothing) {
  std::promise<void> gate;
  first.call({writes(data)}, [opened = gate.get_future()] { opened.wait(); });
  { const Buffer freed = first.allocate(4096); }
  const Buffer reused = first.allocate(4096);
  second.zero(reused);
  EXPECT_THAT([&] { second.zero(data); }, FailsWith(ErrorCode::race));
  gate.set_value();
}

TEST_F(Race, TheHostMayReadBesideReadersButNotWrite) {
  first.call({reads(data)}, [] {});
  EXPECT_EQ(data.host<const char>().size(), 4096U);
  EXPECT_THAT([&] { (void)data.host<char>(); },
              FailsWith(ErrorCode::race, "View::host", "synchronize"));
}

TEST_F(Race, ACallMayTouchWhatLaterWorkWillOverwrite) {
  std::promise<void> gate;
  first.zero(data);
  first.call({writes(data)}, [&, opened = gate.get_future()] {
    opened.wait();
    data.host<char>()[0] = 1;
  });
  first.zero(data);
  second.wait(first);
  second.zero(data);
  gate.set_value();
  EXPECT_NO_THROW(second.synchronize());
}

TEST_F(Race, ACallbackComesAfterItsEvent) {
  first.fill(data, std::uint8_t{5});
  int seen = 0;
  first.record().then([&](const Error*) {
    seen = data.host<const std::uint8_t>()[0];
    second.zero(data);
  });
  first.synchronize();
  EXPECT_EQ(seen, 5);
  second.synchronize();
  EXPECT_EQ(data.host<const std::uint8_t>()[0], 0);
}

TEST_F(Race, ATaskMayUseOnlyWhatItDeclaredAndItsWorkspace) {
  first.submit({reads(data.slice(0, 8))}, [&](Task& task) {
    EXPECT_NE(task.data(data.slice(4, 4)), nullptr);
    EXPECT_NE(task.data(task.workspace(64).slice(8, 8)), nullptr);
    (void)task.data(data.slice(4, 8));
  });
  EXPECT_THAT([&] { first.synchronize(); },
              FailsWith(ErrorCode::race, "did not declare", "activations"));
}

TEST_F(Race, ATaskFindsEachOfManyViewsThoughTheyNestAndTheirBuffersHaveGone) {
  std::promise<void> gate;
  first.call({}, [opened = gate.get_future()] { opened.wait(); });
  std::vector<Buffer> buffers;
  std::vector<Access> declared;
  std::vector<std::pair<View, char*>> sought;
  while (buffers.size() < 100) {
    const Buffer& buffer = buffers.emplace_back(first.allocate(64));
    for (const auto& [at, bytes] : {std::pair(40, 8), {4, 4}, {0, 16}, {0, 2}, {12, 8}}) {
      declared.push_back(reads(buffer.slice(at, bytes)));
    }
    for (const int at : {0, 6, 12, 40})
      sought.emplace_back(buffer.slice(at, 8), buffer.data<char>() + at);
  }
  first.submit(declared, [&](Task& task) {
    for (const auto& [view, address] : sought) EXPECT_EQ(task.data<char>(view), address);
  });
  buffers.clear();
  gate.set_value();
  first.synchronize();
}

TEST_F(Race, MemoryAdoptedInsideARawAllocationIsTheSameUntilThatIsFreed) {
  const Pool pool(first.device());
  auto* raw = static_cast<char*>(pool.allocate_raw(first, 256));
  const auto zero = [](const Stream& stream, char* start) {
    const Buffer adopted = Buffer::adopt(stream, start, 64);
    stream.zero(adopted);
  };
  zero(first, raw + 32);
  EXPECT_THAT([&] { zero(second, raw); }, FailsWith(ErrorCode::race, "from 32 to 64"));
  pool.free_raw(raw);
  ASSERT_EQ(pool.allocate_raw(first, 256), raw);
  EXPECT_NO_THROW(zero(second, raw));
  pool.free_raw(raw);
}

TEST_F(Race, AnAdoptedAddressKeepsItsPastUntilItIsReleased) {
  std::array<char, 64> memory{};
  std::promise<void> gate, released;
  first.call({}, [opened = gate.get_future()] { opened.wait(); });
  const auto zero = [&](const Stream& stream, AdoptOptions options) {
    const Buffer adopted = Buffer::adopt(stream, memory.data(), memory.size(), std::move(options));
    stream.zero(adopted);
  };
  zero(first, {.release = [&] { released.set_value(); }});
  EXPECT_THAT([&] { zero(second, {}); }, FailsWith(ErrorCode::race));
  gate.set_value();
  released.get_future().wait();
  EXPECT_NO_THROW(zero(second, {}));
  first.device().synchronize();
}

TEST_F(Race, AnExchangeInPlaceCopiesItsSourceAfterTheRanksLastOperation) {
  const auto ranks = Communicator::local({Device("cpu"), Device("sim")});
  const Stream peer(Device("sim"));
  const Buffer theirs = peer.allocate(data.size());
  first.fill(data, 1);
  peer.fill(theirs, 2);
  ranks[0].all_reduce(first, data, data, DataType::i32, Reduction::sum);
  ranks[0].exchange(second, data, 1, data, 1);
  ranks[1].all_reduce(peer, theirs, theirs, DataType::i32, Reduction::sum);
  ranks[1].exchange(peer, theirs, 0, theirs, 0);
  std::array<int, 1> arrived{};
  peer.download(arrived, theirs.slice(0, sizeof arrived));
  EXPECT_EQ(arrived[0], 3);
  second.synchronize();
}

TEST_F(Race, WaitingForTheDeviceCountsForStreamsThatAreGone) {
  Stream(Device("cpu")).zero(data);
  EXPECT_THAT([&] { second.zero(data); }, FailsWith(ErrorCode::race));
  Device("cpu").synchronize();
  EXPECT_NO_THROW(second.zero(data));
}

TEST_F(Race, WaitsMadeWhileCheckingWasOffCauseNoFalseReport) {
  first.zero(data);
  set_race_checking(false);
  first.synchronize();
  set_race_checking(true);
  EXPECT_NO_THROW(second.zero(data));
}

TEST_F(Race, ALargeUploadIsRefusedWhole) {
  constexpr std::size_t bytes = 9 << 20;
  const Stream device_stream(Device("sim"));
  const Buffer large = device_stream.allocate(bytes);
  device_stream.zero(large);
  first.wait(device_stream);
  first.call({reads(large.slice(bytes - 1, 1))}, [] {});
  EXPECT_THAT([&] { device_stream.upload(large, std::vector<char>(bytes, 1)); },
              FailsWith(ErrorCode::race));
  std::vector<char> start(1, 7);
  device_stream.download(start, large.slice(0, 1));
  EXPECT_EQ(start[0], 0);
}

}  // namespace
}  // namespace oarlock::test
