#include <atomic>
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
