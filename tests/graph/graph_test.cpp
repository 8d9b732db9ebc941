#include <atomic>
#include <cfenv>
#include <latch>
#include <thread>

#include <oarlock/oarlock.hpp>

#include "support/fails_with.hpp"

namespace oarlock::test {
namespace {

using ::testing::HasSubstr;

int value_of(const Stream& stream, View view) {
  int value[1] = {};
  stream.download(value, view);
  return value[0];
}

TEST(Graph, WhatTheVendorCannotCaptureCutsItIntoPieces) {
  for (const bool native : {true, false}) {
    const Stream stream(sim::add_device({.without = std::vector(native ? 0 : 1, Feature::graphs)}));
    EXPECT_EQ(stream.device().supports(Feature::graphs),
              native ? Support::native : Support::emulated);
    const Buffer one = stream.allocate(sizeof(int)), other = stream.allocate(sizeof(int));
    int ordinary = 0;
    const Buffer unpinned = Buffer::adopt(stream, &ordinary, sizeof ordinary, {MemoryKind::host});
    Recording recording(stream.device());
    const Stream inside = recording.stream();
    inside.fill(one, 7);
    inside.copy(other, one);
    inside.submit({writes(other)}, [view = View(other)](Task& task) { ++*task.data<int>(view); });
    inside.copy(one, other);
    inside.copy(unpinned, one);  // which the vendor declines once it is offered
    inside.zero(one);
    const Graph graph = recording.finish();
    EXPECT_EQ(graph.info().vendor_graphs, native ? 3U : 0U);
    stream.replay(graph);
    EXPECT_EQ(value_of(stream, one), 0);
    EXPECT_EQ(ordinary, 8);
  }
}

TEST(Graph, APieceThatTheVendorRefusesIsReplayedOneByOneAndLogged) {
  const Stream stream(sim::add_device());
  const Buffer result = stream.allocate(sizeof(int));
  Recording recording(stream.device(), {.name = "step"});
  recording.stream().zero(result);
  recording.stream().fill(result, 7);
  std::string logged;
  set_log_handler(LogLevel::warning, [&](LogLevel, std::string_view text) { logged += text; });
  sim::inject_fault(stream.device(), ErrorCode::vendor, 3);  // the queue, the capture, one fill
  const Graph graph = recording.finish();
  set_log_handler(LogLevel::warning, nullptr);
  EXPECT_EQ(graph.info().vendor_graphs, 0U);
  EXPECT_THAT(logged, AllOf(HasSubstr("operation 2 of graph \"step\""), HasSubstr("injected")));
  stream.replay(graph);
  EXPECT_EQ(value_of(stream, result), 7);
}

TEST(Graph, BranchesRunSideBySide) {
  const Stream stream(Device("cpu"));
  std::latch both(2);
  Recording recording(stream.device());
  for (const int branch : {0, 1})
    recording.stream(branch).call({}, [&] { both.arrive_and_wait(); });
  stream.replay(recording.finish());
  stream.synchronize(std::chrono::seconds(60));
  EXPECT_TRUE(both.try_wait());
}

TEST(Graph, ReplaysFromManyThreadsAndThroughAnOuterGraphNeverOverlap) {
  const Device device("cpu");
  std::atomic<int> running{0}, overlaps{0}, runs{0};
  Recording inner(device), outer(device);
  inner.stream().call({}, [&] { overlaps += running++; });
  inner.stream().call({}, [&] { --running, ++runs; });
  const Graph once = inner.finish();
  for (const int branch : {0, 1}) outer.stream(branch).replay(once);
  const Graph twice = outer.finish();
  {
    std::vector<std::jthread> threads;
    for (const Graph& graph : {once, twice, once}) {
      threads.emplace_back([=] {
        const Stream stream(device);
        for (int replay = 0; replay < 100; ++replay) stream.replay(graph);
        stream.synchronize();
      });
    }
  }
  EXPECT_EQ(overlaps, 0);
  EXPECT_EQ(runs, 400);
}

// The branches wait for each other in each round, so the replay is hundreds of entries.
Graph graph_in_many_parts(Device device, Function<void()> first, Function<void()> last) {
  Recording recording(device);
  const Stream one = recording.stream(0), other = recording.stream(1);
  one.call({}, std::move(first));
  for (int round = 0; round < 200; ++round) {
    other.wait(one);
    for (const Stream& stream : {one, other}) stream.call({}, [] {});
    one.wait(other);
    one.call({}, [] {});
  }
  one.call({}, std::move(last));
  return recording.finish();
}

TEST(Graph, NoOtherThreadsWorkOrWaitFallsInsideAReplay) {
  for (const Device device : {Device("cpu"), sim::add_device()}) {
    const Stream stream(device);
    std::atomic<int> begun{0}, ended{0}, intrusions{0};
    const auto look = [&] { intrusions += begun != ended ? 1 : 0; };
    const Graph graph = graph_in_many_parts(
        device, [&] { ++begun, stream.call({}, look); }, [&] { ++ended; });
    {
      const std::jthread other([&](const std::stop_token& stop) {
        for (int round = 0; !stop.stop_requested(); ++round) {
          const int seen = begun;
          round % 2 == 0 ? stream.synchronize() : stream.record().synchronize();
          intrusions += ended < seen ? 1 : 0;
          stream.call({}, look);
        }
      });
      for (int replay = 0; replay < 10; ++replay) stream.replay(graph), stream.synchronize();
    }
    stream.synchronize();
    EXPECT_EQ(ended, 10);
    EXPECT_EQ(intrusions, 0);
  }
}

TEST(Graph, NoClearErrorLetsTheRestOfAFailedReplayRun) {
  const Stream stream(Device("cpu"));
  std::atomic<int> ends{0};
  const Graph graph = graph_in_many_parts(
      stream.device(), [&] { stream.clear_error(), throw std::runtime_error("bad"); },
      [&] { ++ends; });
  for (int replay = 0; replay < 10; ++replay) {
    stream.replay(graph);
    try {
      stream.synchronize();
    } catch (const Error& error) {  // unless the clear_error came first
      EXPECT_EQ(error.code(), ErrorCode::task_failed);
    }
  }
  stream.synchronize();
  EXPECT_EQ(ends, 0);
}

TEST(Graph, AReplayThatWaitsOnAnAdoptedStreamHoldsUpNoOtherCall) {
  const Device device = sim::add_device();
  const Stream own(device), adopted = Stream::adopt(device, nullptr);
  std::latch gate(1);
  std::atomic<int> runs{0};
  Recording recording(device);
  recording.stream().call({}, [&] { gate.wait(), ++runs; });
  const Graph graph = recording.finish();
  own.replay(graph);
  std::jthread waiter([&] { adopted.replay(graph); });
  while (adopted.done()) std::this_thread::yield();
  own.replay(graph);
  gate.count_down();
  waiter.join();
  own.synchronize();
  EXPECT_EQ(runs, 3);
}

TEST(Graph, ABufferThatWentBeforeFinishIsNamedAtEachReplay) {
  const Stream stream(sim::add_device());
  Recording recording(stream.device()), outer(stream.device());
  Buffer logits = stream.allocate(8, {.label = "logits"});
  recording.stream().zero(logits);
  logits = {};
  const Graph graph = recording.finish();
  EXPECT_THAT(graph.dot(), HasSubstr("fill"));
  for (const Stream& other : {stream, outer.stream()}) {
    EXPECT_THAT([&] { other.replay(graph); }, FailsWith(ErrorCode::invalid_argument, "logits"));
  }
  stream.synchronize();
}

TEST(Graph, ALongGraphOutlivesItsRecordingAndTheGraphThatItIncludes) {
  constexpr int steps = 5000;
  const Stream stream(Device("cpu"));
  const Buffer sum = stream.allocate(sizeof(int));
  stream.zero(sum);
  const auto captured = std::make_shared<int>(1);
  {
    const Graph graph = [&] {
      Recording inner(stream.device()), outer(stream.device());
      for (int step = 0; step < steps; ++step) {
        const Buffer term = inner.stream().allocate(sizeof(int));
        inner.stream().fill(term, step);
        inner.stream().submit({reads(term), writes(sum)},
                              [captured, term = View(term), sum = View(sum)](Task& task) {
                                *task.data<int>(sum) += *task.data<int>(term) + *captured;
                              });
      }
      outer.stream().replay(inner.finish());
      return outer.finish();
    }();
    stream.replay(graph);
  }
  EXPECT_EQ(value_of(stream, sum), steps * (steps + 1) / 2);
  EXPECT_EQ(captured.use_count(), 1);
}

TEST(Graph, EachStepComputesInTheModeThatRecordedIt) {
  const Stream stream(Device("cpu"));
  std::vector<int> modes;
  Recording recording(stream.device());
  const std::vector recorded{FE_UPWARD, FE_UPWARD, FE_TONEAREST};
  for (const int mode : recorded) {
    std::fesetround(mode);
    recording.stream().call({}, [&] {
      modes.push_back(std::fegetround());
      std::fesetround(FE_DOWNWARD);
    });
  }
  stream.replay(recording.finish());
  stream.synchronize();
  EXPECT_EQ(modes, recorded);
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
}

TEST(Graph, OneThreadReplaysEveryRanksCollectives) {
  const std::vector devices{sim::add_device({.seed = 1}), sim::add_device()};
  const auto ranks = Communicator::local(devices);
  const Stream streams[] = {Stream(devices[0]), Stream(devices[1])};
  std::vector<Buffer> sums;
  std::vector<Graph> graphs;
  for (const int rank : {0, 1}) {
    const View sum = sums.emplace_back(streams[rank].allocate(sizeof(int)));
    streams[rank].fill(sum, rank + 1);
    Recording recording(devices[rank]);
    const Buffer temporary = recording.stream().allocate(sizeof(int));
    ranks[rank].all_reduce(recording.stream(0), temporary, sum, DataType::i32, Reduction::sum);
    ranks[rank].all_reduce(recording.stream(1), sum, temporary, DataType::i32, Reduction::sum);
    graphs.push_back(recording.finish());
  }
  for (const int rank : {0, 0, 1, 1}) streams[rank].replay(graphs[rank]);
  for (const int rank : {0, 1}) EXPECT_EQ(value_of(streams[rank], sums[rank]), 24);
}

TEST(Graph, CodeThatUsesTheCurrentContextRecordsAsItIs) {
  const Stream stream(Device("cpu"));
  const Buffer result = stream.allocate(sizeof(int));
  Recording recording(stream.device());
  {
    const ContextGuard guard(Context({recording.stream(0)}, {recording.stream(1)}));
    const Context context = current_context(stream.device());
    const Buffer staged = stream.device().pool().allocate(context.transfer(), sizeof(int));
    context.transfer().upload(staged, std::array{4});
    context.wait(context.join());
    context.compute().copy(result, staged);
  }
  stream.replay(recording.finish());
  EXPECT_EQ(value_of(stream, result), 4);
}

TEST(Graph, ADroppedRecordingLetsGoOfItsTasksAndItsDevice) {
  const Device device = sim::add_device();
  const auto captured = std::make_shared<int>();
  {
    Recording recording(device);
    const Stream stream = recording.stream();
    Buffer temporary = stream.allocate(8);
    const Access access = writes(temporary);
    stream.submit({access}, [captured, stream, held = std::move(temporary)](Task&) {});
    EXPECT_THAT([&] { device.reset(); }, FailsWith(ErrorCode::invalid_argument));
  }
  EXPECT_EQ(captured.use_count(), 1);
  device.reset();
}

TEST(Graph, DotShowsTheOrderAndKeepsLabelsAsText) {
  Recording recording(Device("cpu"), {.name = "a\"];b"});
  recording.stream(0).call(
      {}, [] {}, "\\N &lt; \"\n\xff");
  recording.stream(1).wait(recording.stream(0));
  recording.stream(1).call({}, [] {});
  recording.stream(0).wait(recording.stream(1));
  recording.stream(0).call({}, [] {});
  const std::string dot = recording.finish().dot();
  EXPECT_THAT(dot, HasSubstr(R"(label="a\"];b";)"));
  EXPECT_THAT(dot, HasSubstr(R"(label="\\N &amp;lt; \"\\x0a)"
                             "\xef\xbf\xbd"));
  EXPECT_THAT(dot, HasSubstr("  n1 -> n2;\n  n2 -> n3;\n}"));
}

TEST(HostKernel, ItGetsItsShapeItsMemoryAndFreshCopiesOfItsValues) {
  const Kernel add = Kernel::host("add", [](const HostLaunch& launch) {
    int& term = *static_cast<int*>(launch.arguments[2]);
    *static_cast<int*>(launch.arguments[1]) += term * static_cast<int>(launch.shape.groups.y);
    term = 0;
  });
  for (const Device device : {Device("cpu"), sim::add_device()}) {
    const Stream stream(device);
    const Buffer sum = stream.allocate(sizeof(int));
    stream.zero(sum);
    stream.launch(add, {.groups = {1, 2}}, 'x', writes(sum), 5);
    stream.launch(add, {.groups = 0}, 'x', writes(sum), 5);
    Recording recording(device);
    recording.stream().launch(add, {}, 'x', writes(sum), 100);
    const Graph graph = recording.finish();
    stream.replay(graph);
    stream.replay(graph);
    EXPECT_EQ(value_of(stream, sum), 210);
  }
  EXPECT_THAT([] { (void)Kernel::host("empty", nullptr); }, FailsWith(ErrorCode::invalid_argument));
}

}  // namespace
}  // namespace oarlock::test
