#include "run.hpp"

namespace oarlock::test {
namespace {

const Environment chatty{"OARLOCK_PLUGINS=" CHATTY_PLUGIN, "OARLOCK_DEVICES=cpu"};

TEST(JsonOutput, WhatALibraryPrintsGoesToStandardError) {
  for (std::vector<std::string> words : {std::vector<std::string>{"info"},
                                         {"check", "--filter", "its id"},
                                         {"demo", "--batch=1", "--seconds=0"},
                                         {"bench", "--size=16k", "--milliseconds=0"},
                                         {"check", "--device", "abacus"}}) {
    words.emplace_back("--json");
    const Ended ended = run_oarlock(words, chatty);
    EXPECT_TRUE(nlohmann::json::accept(ended.out)) << ended.out;
    for (const char* text : {"raw chatter", "buffered chatter", "chatter at exit"}) {
      EXPECT_THAT(ended.err, ::testing::HasSubstr(text)) << words[0];
    }
  }
}

TEST(JsonOutput, SurvivesAClosedStandardErrorAndReportsAClosedStandardOutput) {
  const auto info_with = [](const std::string& redirection) {
    return run_program({"/bin/sh", "-c", "exec \"$0\" info --json " + redirection, OARLOCK_COMMAND},
                       chatty);
  };
  EXPECT_TRUE(nlohmann::json::parse(info_with("2>&-").out).contains("devices"));
  const Ended ended = info_with(">&-");
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.err, ::testing::HasSubstr("cannot write the output"));
}

}  // namespace
}  // namespace oarlock::test
