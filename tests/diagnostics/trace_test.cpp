#include <unistd.h>

#include <fstream>
#include <thread>

#include <oarlock/oarlock.h>
#include <nlohmann/json.hpp>
#include <oarlock/oarlock.hpp>

#include "support/fails_with.hpp"

namespace oarlock::test {
namespace {

using Json = nlohmann::json;

class Timeline : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(file); }

  /// The file's events of one phase, and of one name unless that is empty.
  std::vector<Json> events(const std::string& phase, const std::string& name = "") const {
    const Json trace = Json::parse(std::ifstream(file));
    std::vector<Json> found;
    for (const Json& event : trace.at("traceEvents")) {
      if (event.at("ph") == phase && (name.empty() || event.at("name") == name))
        found.push_back(event);
    }
    return found;
  }
  Json only(const std::string& phase, const std::string& name = "") const {
    const std::vector<Json> found = events(phase, name);
    EXPECT_EQ(found.size(), 1U) << phase << " " << name;
    return found.at(0);
  }
  bool lies_in_a_slice(const Json& point) const {
    return std::ranges::any_of(events("X"), [&](const Json& slice) {
      const double into = point.at("ts").get<double>() - slice.at("ts").get<double>();
      return slice.at("tid") == point.at("tid") && into > -1e-4 &&
             into < slice.at("dur").get<double>();
    });
  }

  const std::filesystem::path file =
      ::testing::TempDir() + "oarlock-trace-" + std::to_string(::getpid());
};

TEST_F(Timeline, HasATrackPerStreamAndEachOperationWithItsSizeAndDeviceTime) {
  const Stream stream(Device("sim"), {.name = "compute"});
  const Buffer buffer = stream.allocate(4096);
  start_trace(file);
  stream.zero(buffer);
  stream.submit(
      {reads(buffer.slice(0, 100))}, [](Task&) {}, "softmax");
  stream.synchronize();
  stop_trace();

  const Json fill = only("X", "fill");
  const Json task = only("X", "softmax");
  EXPECT_EQ(only("M", "thread_name").at("args").at("name"), "compute");
  EXPECT_EQ(only("M", "thread_name").at("tid"), fill.at("tid"));
  EXPECT_EQ(fill.at("args"), Json({{"bytes", 4096}, {"time", "device"}}));
  EXPECT_EQ(task.at("args"), Json({{"bytes", 100}, {"time", "host"}}));
  EXPECT_GE(task.at("ts").get<double>() + 1e-4,
            fill.at("ts").get<double>() + fill.at("dur").get<double>());
}

TEST_F(Timeline, DrawsRangesOnTheTracksOfTheirThreads) {
  const TraceRange untraced("untraced");
  start_trace(file);
  const TraceRange outer("outer");
  { const TraceRange inner(std::string("in\"ner\n")); }
  std::thread([] {
    std::uint64_t range = 0;
    EXPECT_EQ(oarlock_trace_range_begin("elsewhere", &range), OARLOCK_OK);
    oarlock_trace_range_end(range);
    oarlock_trace_range_end(range);
  }).join();
  stop_trace();

  EXPECT_EQ(events("X").size(), 3U);
  const Json whole = only("X", "outer"), part = only("X", "in\"ner\n");
  EXPECT_EQ(part.at("tid"), whole.at("tid"));
  EXPECT_NE(only("X", "elsewhere").at("tid"), whole.at("tid"));
  EXPECT_GE(part.at("ts"), whole.at("ts"));
  EXPECT_LT(part.at("dur"), whole.at("dur"));
}

TEST_F(Timeline, CountsOnlyTheBytesOfAPart) {
  const Stream stream(Device("sim"));
  const Buffer buffer = stream.allocate(4096);
  const std::int32_t indices[] = {9, 2};
  start_trace(file);
  stream.call({reads(buffer, Blocks(100, indices)), reads(buffer, Strided{3, 10, 1000})}, [] {});
  stream.synchronize();
  stop_trace();
  EXPECT_EQ(only("X", "call").at("args").at("bytes"), 230);
}

TEST_F(Timeline, DrawsAnArrowForwardInTimeForEachWait) {
  const Device seeded = sim::add_device({.seed = 1});
  const std::vector streams{Stream(Device("sim")), Stream(Device("sim")), Stream(Device("cpu")),
                            Stream(seeded), Stream(seeded)};
  const Buffer buffer = streams[0].allocate(1 << 16);
  const Buffer copy = streams[3].allocate(1 << 16);
  constexpr std::size_t waits = 40;
  start_trace(file);
  for (std::size_t turn = 0; turn < waits; ++turn) {
    const Stream& stream = streams[turn % streams.size()];
    stream.copy(copy, buffer);
    streams[(turn + 1) % streams.size()].wait(stream);
  }
  streams[0].synchronize();
  stop_trace();

  const std::vector<Json> starts = events("s");
  const std::vector<Json> ends = events("f");
  ASSERT_EQ(starts.size(), waits);
  ASSERT_EQ(ends.size(), waits);
  for (std::size_t index = 0; index < waits; ++index) {
    EXPECT_EQ(starts[index].at("id"), ends[index].at("id"));
    EXPECT_NE(starts[index].at("tid"), ends[index].at("tid"));
    EXPECT_LT(starts[index].at("ts"), ends[index].at("ts"));
  }
  EXPECT_TRUE(lies_in_a_slice(starts[3]) && lies_in_a_slice(ends[3]));
}

TEST_F(Timeline, CountsEachPoolsMemory) {
  const Stream stream(Device("cpu"));
  const Pool pool(Device("cpu"), {.name = "kv"});
  start_trace(file);
  (void)pool.allocate(stream, 1000);
  pool.trim();
  stop_trace();

  const std::vector<Json> counts = events("C", "pool kv");
  ASSERT_GE(counts.size(), 3U);
  EXPECT_EQ(counts.front().at("args").at("in_use"), 1000);
  EXPECT_GE(counts.front().at("args").at("reserved"), 1000);
  EXPECT_EQ(counts.back().at("args"), Json({{"in_use", 0}, {"reserved", 0}}));
}

TEST_F(Timeline, KeepsLabelsAsText) {
  const std::string label = "\"},{\\ \n\x01 größe \xe2\x82\xac";
  const Stream stream(Device("cpu"), {.name = "bad \xff\xc0\xaf \xed\xa0\x80"});
  start_trace(file);
  stream.call(
      {}, [] {}, label);
  stream.synchronize();
  stop_trace();

  EXPECT_EQ(only("X").at("name"), label);
  EXPECT_EQ(only("M", "thread_name").at("args").at("name"),
            "bad \uFFFD\uFFFD\uFFFD \uFFFD\uFFFD\uFFFD");
}

TEST_F(Timeline, LosesNoOperationOfAStreamThatIsNeverWaitedFor) {
  const Device device = sim::add_device({.seed = 2});
  {
    const Stream stream(device);
    const Buffer buffer = stream.allocate(8);
    start_trace(file);
    for (int turn = 0; turn < 5000; ++turn) stream.zero(buffer);
    stop_trace();
  }
  EXPECT_EQ(events("X", "fill").size(), 5000U);
  EXPECT_NO_THROW(device.reset());
}

TEST_F(Timeline, IsWholeAfterAnExitWithoutStopTrace) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  ::setenv("OARLOCK_TEST_TRACE", file.c_str(), /*replace=*/0);  // the child has another pid
  const auto run = [] {
    ::setenv("OARLOCK_TRACE", std::getenv("OARLOCK_TEST_TRACE"), 1);
    const Stream stream(Device("sim"));
    const Buffer buffer = stream.allocate(64);
    stream.zero(buffer);
    std::exit(0);
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), "");
  EXPECT_EQ(events("X", "fill").size(), 1U);
}

TEST_F(Timeline, SaysWhenTheFileCannotBeWritten) {
  EXPECT_THAT([&] { start_trace(file / "x.json"); },
              FailsWith(ErrorCode::invalid_argument, "x.json"));
  start_trace("/dev/full");
  EXPECT_THAT([] { stop_trace(); }, FailsWith(ErrorCode::invalid_argument, "cut short"));
}

}  // namespace
}  // namespace oarlock::test
