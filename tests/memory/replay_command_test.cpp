#include "support.hpp"

namespace oarlock::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class ReplayCommand : public testing::Test {
 protected:
  static Ended replay(std::vector<std::string> words, const Environment& environment = {}) {
    words.insert(words.begin(), {OARLOCK_COMMAND, "replay"});
    return run_program(std::move(words), environment);
  }

  ScratchFile trace{
      "op,id,bytes,stream\nalloc,1,67108864,0\nalloc,2,33554432,1\nfree,1,67108864,0\n",
      "<b>&\xFF.csv"};
};

TEST_F(ReplayCommand, PrintsThePoolsStatistics) {
  const Ended table = replay({trace.path, "--limit", "96MiB"});
  EXPECT_EQ(table.status, 0) << table.err;
  EXPECT_THAT(table.out, AllOf(HasSubstr("fits in 96 MiB"), HasSubstr("with virtual memory")));

  const Ended json = replay({trace.path, "--json", "--no-virtual-memory", "--device", "cpu"});
  for (const char* field :
       {"\"in_use_bytes\": 33554432", "\"peak_in_use_bytes\": 100663296",
        "\"reserved_bytes\": 100663296", "\"peak_reserved_bytes\": 100663296",
        "\"largest_free_bytes\": 67108864", "\"allocations\": 2", "\"driver_allocations\": 2",
        "\"device\": \"cpu:0\"", "\"virtual_memory\": false"}) {
    EXPECT_THAT(json.out, HasSubstr(field));
  }
}

TEST_F(ReplayCommand, WithTheHostAheadAnotherStreamReusesAFreeOnlyLaterOrByWaiting) {
  const ScratchFile two_streams{
      "op,id,bytes,stream\nalloc,1,67108864,0\nfree,1,,\nalloc,2,67108864,1\n"};
  const auto report = [&](const char* ahead, const char* limit) {
    return replay({two_streams.path, "--json", "--ahead", ahead, "--limit", limit}).out;
  };
  EXPECT_THAT(report("0", "1GiB"), HasSubstr("\"peak_reserved_bytes\": 67108864"));
  EXPECT_THAT(report("1", "1GiB"), AllOf(HasSubstr("\"peak_reserved_bytes\": 134217728"),
                                         HasSubstr("\"pending_bytes\": 67108864")));
  EXPECT_THAT(report("1", "64MiB"), AllOf(HasSubstr("\"fits\": true"), HasSubstr("driver_pieces")));
}

TEST_F(ReplayCommand, ATraceThatDoesNotFitExitsWith1AndTheReportAndIsStillPlotted) {
  const ScratchFile plot("", ".svg");
  const Ended ended = replay({trace.path, "--limit", "80MiB", "--plot", plot.path});
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.err, AllOf(HasSubstr("line 3"), HasSubstr("64 MiB of its 80 MiB limit"),
                               HasSubstr("\"line 2\"")));
  EXPECT_THAT(contents_of(plot.path), AllOf(HasSubstr("limit 80 MiB"), HasSubstr("out of memory")));
}

TEST_F(ReplayCommand, ThePlotKeepsTheFilesNameAsText) {
  const ScratchFile plot("", ".svg");
  ASSERT_EQ(replay({trace.path, "--plot", plot.path}).status, 0);
  EXPECT_THAT(contents_of(plot.path),
              AllOf(HasSubstr("&#60;b&#62;&#38;?.csv"), Not(HasSubstr("<b>")),
                    HasSubstr("Peak in use 96 MiB")));
}

TEST_F(ReplayCommand, ADeviceThatIsSmallerThanTheLimitGivesNoVerdict) {
  const Environment small{"OARLOCK_SIM=memory=80MiB"};
  const Ended ended = replay({trace.path, "--device", "sim", "--limit", "1GiB", "--json"}, small);
  EXPECT_EQ(ended.status, 2);
  EXPECT_THAT(ended.out, AllOf(HasSubstr("line 3: no verdict"), Not(HasSubstr("\"fits\""))));
  EXPECT_EQ(replay({trace.path, "--device", "sim"}, small).status, 1);
}

TEST_F(ReplayCommand, TheRecordingShellsSettingsChangeNeitherTheVerdictNorTheTrace) {
  const std::string before = contents_of(trace.path);
  const Ended ended =
      replay({trace.path, "--limit", "96MiB"},
             {"FLAGS_gpu_memory_limit_mb=8", "OARLOCK_POOL=reserve=1, Record=" + trace.path});
  EXPECT_EQ(ended.status, 0) << ended.err;
  EXPECT_EQ(contents_of(trace.path), before);
}

TEST_F(ReplayCommand, BadInputExitsWith2AndNamesTheCause) {
  const ScratchFile malformed("op,id,bytes\nfree,9,1\n"), pickle("\x80\x04}.");
  const std::pair<std::vector<std::string>, const char*> cases[] = {
      {{malformed.path}, "line 2"},
      {{pickle.path}, "python -m oarlock replay"},
      {{trace.path, "--recorded-device", "0"}, "names no device"},
      {{trace.path, "--limit", "0.5"}, "not a whole number of bytes"},
      {{"/no/such/trace.csv"}, "No such file"},
      {{testing::TempDir()}, "directory"},
      {{trace.path, "--limit", "lots"}, "--limit"},
      {{trace.path, "--plot", trace.path}, "is the trace"},
      {{trace.path, "--plot", "run.png"}, "run.svg"},
      {{trace.path, "--plot", "/no/such/run.svg"}, "cannot write"}};
  for (const auto& [words, cause] : cases) {
    const Ended ended = replay(words);
    EXPECT_EQ(ended.status, 2) << cause;
    EXPECT_THAT(ended.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace oarlock::test
