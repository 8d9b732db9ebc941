#include <unistd.h>

#include <fstream>

#include <nlohmann/json.hpp>

#include "diagnostics/checking.hpp"

namespace oarlock::test {
namespace {

class CheckedGraph : public WithRaceChecking {
 protected:
  const Device device = sim::add_device();
  const Stream first{device}, second{device};
  const Buffer cache = first.allocate(1024, {.label = "cache"});
  const View low = cache.slice(0, 512), high = cache.slice(512, 512);
  Recording recording{device, {.name = "step"}};
};

TEST_F(CheckedGraph, ARaceInsideARecordingIsRefusedAtTheCall) {
  const Buffer temporary = recording.stream().allocate(8), another = recording.stream().allocate(8);
  recording.stream(0).zero(cache);
  recording.stream(0).zero(temporary);
  first.zero(cache);
  device.synchronize();
  for (const View view : {low, View(temporary)}) {
    EXPECT_THAT([&] { recording.stream(1).zero(view); },
                FailsWith(ErrorCode::race, "step 0", "step 1"));
  }
  recording.stream(1).zero(another);
  recording.stream(1).wait(recording.stream(0));
  recording.stream(1).zero(temporary);
  EXPECT_EQ(recording.finish().info().operations, 4U);
}

TEST_F(CheckedGraph, AReportNamesTheGraphTheOperationAndBothLines) {
  const Access access = writes(low);
  const std::string recorded = ":" + std::to_string(access.where.line) + ")";
  recording.stream().call(
      {access}, [] {}, "attend");
  const Graph graph = recording.finish();
  first.replay(graph);
  const auto names_it =
      FailsWith(ErrorCode::race, R"("attend" of graph "step" (replayed at )", recorded);
  EXPECT_THAT([&] { second.zero(low); }, names_it);
  second.zero(high);
  second.replay(graph);  // the library orders the two
  second.zero(low);
  EXPECT_THAT([&] { first.replay(graph); }, names_it);
  first.wait(second);
  first.replay(graph);
}

TEST_F(CheckedGraph, OnlyNarrowsTasksButNotTheLibrarysOwnOperations) {
  const Buffer table = first.allocate(8), unnamed = first.allocate(8);
  recording.stream().submit({writes(cache), reads(table)}, [](Task&) {});
  recording.stream().zero(cache.slice(1000, 24));
  const Graph graph = recording.finish();
  for (const Access& entry : {writes(table), reads(unnamed)}) {
    EXPECT_THAT([&] { first.replay(graph, {entry}); },
                FailsWith(ErrorCode::invalid_argument, "`only`"));
  }
  Recording around(device);
  around.stream().replay(graph, {writes(low)});
  const Graph outer = around.finish();
  for (const bool nested : {false, true}) {
    nested ? first.replay(outer) : first.replay(graph, {writes(low)});
    second.zero(cache.slice(512, 488));
    for (const View view : {low, high, View(table)}) {
      EXPECT_THAT([&] { second.zero(view); }, FailsWith(ErrorCode::race));
    }
    device.synchronize();
  }
}

TEST_F(CheckedGraph, PiecesTakeTemporariesAndOnlyTakesBlocks) {
  const Buffer temporary = recording.stream().allocate(8);
  recording.stream().upload(temporary, std::array{1, 2});
  recording.stream().copy_pieces(low, temporary, std::array<Piece, 2>{{{0, 4, 4}, {4, 0, 4}}});
  recording.stream().submit({writes(high)}, [](Task&) {});
  first.replay(recording.finish(), {writes(high, Blocks(128, std::array{2}))});
  second.zero(high.slice(0, 256));
  EXPECT_THAT([&] { second.zero(high); }, FailsWith(ErrorCode::race, "block 2"));
  std::array<int, 2> swapped{};
  first.download(swapped, low.slice(0, 8));
  EXPECT_EQ(swapped, (std::array{2, 1}));
}

TEST(TracedGraph, EachOperationIsASliceThatNamesItsGraphAndItsLine) {
  const auto file = std::filesystem::temp_directory_path() / ("graph" + std::to_string(::getpid()));
  const Stream stream(sim::add_device());
  const Buffer buffer = stream.allocate(64);
  Recording recording(stream.device(), {.name = "a \"step\""});
  recording.stream().zero(buffer);
  recording.stream().upload(buffer, std::array<char, 64>{});
  recording.stream().call(
      {}, [] {}, "sample");
  const Graph graph = recording.finish();
  start_trace(file);
  stream.replay(graph);
  stream.synchronize();
  stop_trace();
  const auto trace = nlohmann::json::parse(std::ifstream(file));
  std::filesystem::remove(file);
  std::vector<std::string> names;
  for (const auto& event : trace.at("traceEvents")) {
    if (event.at("ph") != "X" || !event.at("args").contains("operation")) continue;
    names.push_back(event.at("name"));
    EXPECT_EQ(event.at("args").at("graph"), "a \"step\"");
    EXPECT_THAT(event.at("args").at("line"), ::testing::HasSubstr("diagnostics_test.cpp:"));
  }
  EXPECT_THAT(names, ::testing::ElementsAre("fill", "upload", "sample"));
}

}  // namespace
}  // namespace oarlock::test
