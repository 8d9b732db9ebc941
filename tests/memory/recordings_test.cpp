// Replays of what other libraries record. Snapshots need Python, and are tested there.
#include <filesystem>

#include "replay/replayer.hpp"
#include "support.hpp"

namespace oarlock::test {
namespace {

using testing::ElementsAre;

replay::Result replay_of(const std::string& text, const std::string& recorded_device = {}) {
  static const Device device = replay::unbounded_device();
  return replay::run({ScratchFile(text).path, recorded_device}, Pool(device));
}

void expect_refusals(const std::vector<std::pair<std::string, std::string>>& cases) {
  for (const auto& mistake : cases) {
    EXPECT_THAT([&] { replay_of(mistake.first); },
                FailsWith(ErrorCode::invalid_argument, mistake.second));
  }
}

const std::string rmm_header = "Thread,Time,Action,Pointer,Size,Stream\n";

TEST(RmmLog, CountsEarlierMemoryAndTakesFreesOnAnotherStream) {
  const replay::Result result = replay_of(rmm_header +
                                          "7,14:21:19.000001,allocate,0x7f00,1000,0x2\n"
                                          "7,14:21:19.000002,allocate,(nil),0,0x2\n"
                                          "7,14:21:19.000003,allocate,(nil),0,0x2\n"
                                          "8,14:21:19.000004,free,0x7F00,1000,55d0c0a8\n"
                                          "8,14:21:19.000005,allocate,0x7f00,3000,0\n"
                                          "8,14:21:19.000006,allocate failure,0x0,9000000,0\n"
                                          "7,14:21:19.000007,free,0xa000,500,0x2\n");
  EXPECT_EQ(result.stats.peak_in_use_bytes, 3500U);
  EXPECT_EQ(result.stats.in_use_bytes, 3000U);
  EXPECT_EQ(result.origin.earlier_bytes, 500U);
  EXPECT_EQ(result.origin.failures, 1U);
  EXPECT_EQ(result.origin.largest_failure_bytes, 9000000U);
}

TEST(RmmLog, ARowThatStartsWithASpreadsheetsErrorIsNoComment) {
  const std::string rows = "#N/A,t,allocate,0x10,8,0\n#1,t,allocate,0x20,16,0\n";
  EXPECT_EQ(replay_of(rmm_header + rows).stats.peak_in_use_bytes, 8U);
}

TEST(RmmLog, AMistakeGivesItsLineAndCause) {
  const std::string start = rmm_header + "1,t,allocate,0x10,8,0\n";
  expect_refusals(
      {{start + "1,t,allocate,0x10,8,0\n", "line 3: this address is already allocated, on line 2"},
       {start + "1,t,free,0x10,8,0\n1,t,free,0x10,8,0\n", "line 4: double free"},
       {start + "1,t,resize,0x10,8,0\n", "line 3: action is \"resize\""},
       {start + "1,t,free,7.1E+12,8,0\n", "line 3: pointer is \"7.1E+12\""},
       {start + "1,t,free,0x1", "line 3: the row has no size"},
       {start + "1,t,allocate,0x20,18446744073709551615,0\n", "line 3: the sizes add up"},
       {"Thread,Time,Action,Pointer,Stream\n", "line 1: the header has no \"size\" column"},
       {rmm_header + "1,t,allocate failure,0x0,8,0\n", "no events"}});
}

std::string memory_event(const std::string& time, int bytes, const std::string& more, int type = 1,
                         int id = 0) {
  return R"({"ph": "i", "args": {"Bytes": )" + std::to_string(bytes) + R"(, "Device Type": )" +
         std::to_string(type) + R"(, "Device Id": )" + std::to_string(id) + more +
         R"(}, "name": "[memory]", "ts": )" + time + "}";
}

std::string totals(int address, int allocated, int reserved = 0) {
  return R"(, "Addr": )" + std::to_string(address) + R"(, "Total Allocated": )" +
         std::to_string(allocated) + R"(, "Total Reserved": )" + std::to_string(reserved);
}

std::string profile(const std::vector<std::string>& events) {
  std::string text = R"({"deviceProperties": [{"name": "[memory]"}], "traceEvents": [)";
  for (const std::string& event : events) text += (&event == events.data() ? "\n" : ",\n") + event;
  return text + "]}";
}

TEST(ProfilerTrace, IsReplayedInOrderOfTimeOnTopOfWhatWasLiveBefore) {
  const replay::Result result = replay_of(
      profile({memory_event("1700000000000000.004", -100, totals(16, 4900, 8192)),
               R"({"name": "aten::mm", "ts": 1, "args": {"Bytes": "many", "Dims": [[1, {}]]}})",
               memory_event("1700000000000000.002", 100, totals(16, 5100, 9000)),
               memory_event("1700000000000000.003", -300, totals(32, 4800, 8192)),
               // Of one time with the first, and before it by the totals.
               memory_event("1700000000000000.004", 200, totals(48, 5000, 8192))}));
  EXPECT_EQ(result.stats.peak_in_use_bytes, 5100U);
  EXPECT_EQ(result.stats.in_use_bytes, 4900U);
  EXPECT_EQ(result.origin.earlier_bytes, 5000U);
  EXPECT_EQ(result.origin.peak_reserved_bytes, 9000U);
  EXPECT_EQ(result.origin.gaps, 0U);
}

TEST(ProfilerTrace, WithoutAddressesFreesAreMatchedBySize) {
  const replay::Result result =
      replay_of(profile({memory_event("1", 100, ""), memory_event("2", 100, ""),
                         memory_event("3", -100, ""), memory_event("4", -70, "")}));
  EXPECT_EQ(result.stats.peak_in_use_bytes, 270U);
  EXPECT_EQ(result.stats.in_use_bytes, 100U);
  EXPECT_EQ(result.origin.peak_reserved_bytes, std::nullopt);
}

TEST(ProfilerTrace, AMissingEventIsMadeUpAndCounted) {
  const replay::Result result = replay_of(
      profile({memory_event("1", 100, totals(16, 100)), memory_event("2", 60, totals(16, 60))}));
  EXPECT_EQ(result.stats.peak_in_use_bytes, 100U);
  EXPECT_EQ(result.origin.gaps, 1U);
}

TEST(ProfilerTrace, TheFullestAcceleratorIsTakenUnlessAnotherDeviceIsNamed) {
  const std::string text =
      profile({memory_event("1", 900, "", 0, -1), memory_event("2", 10, "", 1, 0),
               memory_event("3", 10, "", 1, 0), memory_event("4", 50, "", 1, 3)});
  const replay::Result fullest = replay_of(text);
  EXPECT_EQ(fullest.origin.device, "cuda:3");
  EXPECT_THAT(fullest.origin.devices, ElementsAre("cpu", "cuda:0", "cuda:3"));
  EXPECT_EQ(replay_of(text, "0").stats.peak_in_use_bytes, 20U);
  EXPECT_EQ(replay_of(text, "CUDA:0").stats.peak_in_use_bytes, 20U);
  EXPECT_EQ(replay_of(text, "cpu").stats.peak_in_use_bytes, 900U);
  EXPECT_THAT([&] { replay_of(text, "1"); },
              FailsWith(ErrorCode::invalid_argument, "\"1\"", "cpu, cuda:0, cuda:3"));
}

TEST(ProfilerTrace, IsReadDespiteWhatTheProfilerLeavesUnescaped) {
  const std::string event = memory_event("1e3", 100, "");
  const std::string sloppy =
      "{\"name\": \"C:\\Users\\caf\xE9\t\\\"\", \"args\": {\"a\": N/A, \"b\": -inf, \"c\": nan}}";
  for (const std::string& text :
       {profile({sloppy, event}), "\xEF\xBB\xBF \r\n" + profile({event}), "[" + event + "]",
        "[run 1] profiler started\r\n\r\n" + profile({event})}) {
    EXPECT_EQ(replay_of(text).stats.peak_in_use_bytes, 100U) << text;
  }
}

TEST(ProfilerTrace, InASheetsCellIsOnlyText) {
  const std::string sheet = "op,id,bytes\nalloc,\"a\n{\"\"traceEvents\"\": []}\",100\n";
  EXPECT_EQ(replay_of(sheet).stats.peak_in_use_bytes, 100U);
}

TEST(ProfilerTrace, AMistakeGivesItsEventAndCause) {
  const std::string event = memory_event("1", 100, "");
  expect_refusals({{profile({event}).substr(0, 99), "cut short"},
                   {profile({event}) + profile({event}), "damaged"},
                   {profile({R"({"name": "aten::mm"})"}), "profile_memory=True"},
                   {"{}", "no memory events"},
                   {profile({event, memory_event("null", 1, "")}),
                    "event 2: the memory event has no number for \"ts\""},
                   {profile({memory_event("1", 1, R"(, "Addr": nan)")}), "\"Addr\" is not a whole"},
                   {"{\"a\": " + std::string(2000, '['), "nested"}});
}

TEST(Recordings, PastTheirLimitAreRefusedUnread) {
  const std::pair<std::string, const char*> cases[] = {{rmm_header, "an RMM log is 2 GiB"},
                                                       {"{\"a", "a profiler trace is 4 GiB"},
                                                       {"\x80\x04", "a snapshot is 2 GiB"}};
  for (const auto& [start, limit] : cases) {
    const ScratchFile file(start);
    std::filesystem::resize_file(file.path, 4 * gib + 1);  // a hole, which takes no room
    EXPECT_THAT([&] { replay::TraceReader{file.path}; },
                FailsWith(ErrorCode::invalid_argument, limit));
  }
}

TEST(Recordings, AGzippedFileIsMeasuredUnpacked) {
  replay::Input input(OARLOCK_EXAMPLE_TRACES "/unet_train.csv.gz");
  const std::size_t stored = contents_of(OARLOCK_EXAMPLE_TRACES "/unet_train.csv.gz").size();
  EXPECT_THAT([&] { input.limit(stored, "a test"); },
              FailsWith(ErrorCode::invalid_argument, "too large"));
}

}  // namespace
}  // namespace oarlock::test
