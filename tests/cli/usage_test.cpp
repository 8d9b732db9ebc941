#include <fcntl.h>

#include "run.hpp"

namespace oarlock::test {

using ::testing::HasSubstr;

TEST(Usage, PrintsTheVersion) {
  const Ended ended = run_oarlock({"--version"});
  EXPECT_EQ(ended.status, 0);
  EXPECT_EQ(ended.out, "oarlock " OARLOCK_VERSION "\n");
}

TEST(Usage, HelpListsTheCommandsAndACommandsOptions) {
  const Ended ended = run_oarlock({"--help"});
  EXPECT_EQ(ended.status, 0);
  for (const char* command : {"info", "demo", "check", "bench"})
    EXPECT_THAT(ended.out, HasSubstr(command));
  EXPECT_THAT(run_oarlock({"demo", "--help"}).out, HasSubstr("--batch"));
}

TEST(Usage, AMistakeIsNamedAndExitsWithTwo) {
  expect_bad_input({}, "demo");
  expect_bad_input({"inf"}, "info");
  expect_bad_input({"info", "--colour"}, "--colour");
  expect_bad_input({"info", "demo"}, "demo");
  expect_bad_input({"info", "--jso"}, "--jso");
  expect_bad_input({"replay"}, "TRACE");
  expect_bad_input({"replay", "-", "--no-virtual-memory=0"}, "--no-virtual-memory");
  expect_bad_input({"replay", "--", "--absent"}, "cannot read --absent");
  expect_bad_input({"demo", "--device=cpu:x"}, "cpu:x");
  expect_bad_input({"demo", "--device", "--batch", "1"}, "--device");
  expect_bad_input({"demo", "--device"}, "--device");
  expect_bad_input({"demo", "--batch", "1", "--batch", "2"}, "--batch");
  for (const char* number : {"0", "-1", "1x", "1.5", "99999999999999999999"}) {
    expect_bad_input({"demo", "--batch", number}, number);
  }
}

TEST(Usage, RacesLeavesTheScriptItsArgumentsAndNeedsPython) {
  EXPECT_THAT(run_oarlock({"--help"}).out, HasSubstr("races"));
  EXPECT_THAT(run_oarlock({"races", "--help"}).out, HasSubstr("SCRIPT [ARGUMENTS]"));
  expect_bad_input({"races"}, "SCRIPT");
  expect_bad_input({"races", "train.py", "--help"}, "pip package");
  EXPECT_EQ(run_oarlock({"races", "train.py", "--json", "-x"},
                        {"_OARLOCK_PYTHON=/bin/echo", "_OARLOCK_RACES=runner.py"})
                .out,
            "runner.py train.py --json -x\n");
}

TEST(Usage, EveryCommandRefusesABadDevice) {
  for (const char* command : {"demo", "check", "bench"}) {
    expect_bad_input({command, "--device", "cpu:x"}, "cpu:x");
    expect_bad_input({command, "--device", "cpu:7"}, "cpu:0");
  }
}

TEST(Usage, ABadSettingIsBadInput) {
  expect_bad_input({"info"}, "OARLOCK_DEVICES", {"OARLOCK_DEVICES=abc"});
  for (const char* command : {"demo", "check", "bench"}) {
    expect_bad_input({command, "--device", "sim"}, "OARLOCK_MEMORY_LIMIT",
                     {"OARLOCK_MEMORY_LIMIT=2GBx"});
  }
}

TEST(Usage, AnErrorIsValidJsonWhateverBytesItQuotes) {
  const auto error = json_from({"info", "\"a\\\xff\n"}, {}, 2).at("error");
  EXPECT_EQ(error.at("code"), "invalid_argument");
  EXPECT_THAT(error.at("message").get<std::string>(), HasSubstr("\"a\\\xef\xbf\xbd\n"));
}

TEST(Usage, ControlCharactersDoNotReachTheTerminal) {
  expect_bad_input({"info", "\033[2J"}, "?[2J");
}

TEST(Usage, OutputThatCannotBeWrittenIsAFailure) {
  const Ended ended = run_child([] {
    dup2(open("/dev/null", O_RDONLY), STDOUT_FILENO);
    return execl(OARLOCK_COMMAND, "oarlock", "--version", nullptr);
  });
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.err, HasSubstr("cannot write"));
}

}  // namespace oarlock::test
