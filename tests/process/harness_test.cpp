#include <csignal>
#include <fstream>
#include <thread>

#include "conformance/expected_skips.hpp"
#include "fresh.hpp"

namespace oarlock::test {
namespace {

void compute_for(Clock::duration time) {
  for (const auto end = Clock::now() + time; Clock::now() < end;) std::this_thread::yield();
}

// The conformance suite's harness, on tests that are meant to go wrong.
const Registration samples[] = {
    {"sample 1: passes", [](Device) { CHECK_FAILS(not_found, Device("abacus")); }},
    {"sample 2: skips", [](Device) { skip("no wings"); }},
    {"sample 3: differs", [](Device) { CHECK_EQ(1 + 1, 3); }},
    {"sample 4: does not throw", [](Device) { CHECK_FAILS(timeout, 0); }},
    {"sample 5: hangs", [](Device) { Gate().pass(); }},
    {"sample 6: follows", [](Device) {}},
    {"slow gemm: compiles", [](Device) { compute_for(1500ms); }},
    {"slow gemm: follows", [](Device) {}},
    {"stuck gemm: sleeps", [](Device) { Gate().pass(); }},
    {"endless gemm: spins", [](Device) { compute_for(1h); }},
    {"endless copy: spins", [](Device) { compute_for(1h); }},
    {"crashing sample", [](Device) { std::abort(); }}};

TEST(Harness, ReportsFailuresSkipsAndAHangByName) {
  in_fresh_process({}, [] {
    const Device device("cpu");
    const auto results = run(device, {.filter = "sample ", .timeout = 1s});
    const std::string text = summary(device, results);
    EXPECT_THAT(text, HasSubstr("cpu:0: 1 passed, 3 failed, 2 skipped"));
    EXPECT_THAT(text, HasSubstr("no wings\n  sample 2"));
    EXPECT_THAT(text, HasSubstr("1 + 1 is 2, not 3\n  sample 3"));
    EXPECT_THAT(text, HasSubstr("timeout, but got none\n  sample 4"));
    EXPECT_THAT(text, HasSubstr("hung: no end after 1 s\n  sample 5"));
  });
}

TEST(Harness, ACompilerAtWorkIsNoHang) {
  in_fresh_process({}, [] {
    EXPECT_EQ(count(run(Device("cpu"), {.filter = "slow gemm", .timeout = 1s}), Outcome::passed),
              2);
  });
}

TEST(Harness, TheTimeForCompilingHidesNoHang) {
  const auto expect_hang = [](const char* name, std::chrono::seconds compile_time) {
    in_fresh_process({}, [&] {
      const auto results =
          run(Device("cpu"), {.filter = name, .timeout = 1s, .compile_time = compile_time});
      EXPECT_THAT(results.at(0).detail, HasSubstr("hung"));
    });
  };
  expect_hang("stuck gemm", 1h);
  expect_hang("endless copy", 1h);
  expect_hang("endless gemm", 1s);
}

TEST(Harness, SaysWhichExpectedSkipsToAddAndRemove) {
  const std::string file = testing::TempDir() + "skips-" + std::to_string(::getpid());
  const std::vector<Result> results{{"flies", Outcome::skipped, "no wings"},
                                    {"walks", Outcome::passed, ""}};
  const auto edits_for = [&](const char* text) {
    std::ofstream(file) << text;
    return compare_skips(results, {file});
  };
  EXPECT_EQ(edits_for("# no wings\nflies\n\n"), "");
  EXPECT_THAT(edits_for(""), HasSubstr("add this line to " + file + ":\nflies\n"));
  EXPECT_THAT(edits_for("flies\nwalks\n"), HasSubstr("remove this line from " + file + ":\nwalks"));
  EXPECT_THAT(edits_for("flies\nswims\n"), HasSubstr("remove this line from " + file + ":\nswims"));
  std::remove(file.c_str());
  EXPECT_THAT(compare_skips({}, {file}), HasSubstr("Cannot read " + file));
}

TEST(Harness, NamesATestThatCrashes) {
  const Ended ended =
      run_child([] { return run(Device("cpu"), {.filter = "crashing sample"}).size(); });
  EXPECT_EQ(ended.status, 128 + SIGABRT);
  EXPECT_THAT(ended.err, HasSubstr("crashed in the test \"crashing sample\""));
}

}  // namespace
}  // namespace oarlock::test
