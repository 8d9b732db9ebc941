#include <gmock/gmock.h>

#include "support/fails_with.hpp"
#include "support/machine_tree.hpp"

namespace oarlock::cpu {
namespace {

using test::FailsWith;
using test::machine_of;
using namespace ::testing;

Topology three_kinds() { return machine_of({{7}, {4, 5, 6}, {0, 1, 2, 3}}); }

TEST(Placement, HighTakesThePrimeCoreThenTheMiddleOnesAndNoMore) {
  EXPECT_THAT(place(three_kinds(), PowerMode::high, 1).cpus, ElementsAre(7));
  const Placement four = place(three_kinds(), PowerMode::high, 4);
  EXPECT_THAT(four.cpus, ElementsAre(7, 4, 5, 6));
  EXPECT_EQ(four.note, "");
  const Placement eight = place(three_kinds(), PowerMode::high, 8);
  EXPECT_EQ(eight.cpus, four.cpus);
  EXPECT_EQ(eight.threads, 4);
  EXPECT_THAT(eight.note, HasSubstr("8 threads"));
}

TEST(Placement, LowTakesTheSlowestKindAndFullTakesAllFastestFirst) {
  EXPECT_THAT(place(three_kinds(), PowerMode::low).cpus, ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(place(three_kinds(), PowerMode::full, 6).cpus, ElementsAre(7, 4, 5, 6, 0, 1));
}

TEST(Placement, TakesTheFastestCoresFirstWithinAKind) {
  for (const char* file : {"cpufreq/cpuinfo_max_freq", "cpu_capacity"}) {
    const test::Tree tree(8);
    int first = -2;
    for (const char* speed : {"2600000", "2300000", "2200000", "2500000"}) {
      first += 2;
      tree.put(first, first + 1, file, speed);
    }
    const Topology topology = tree.read();
    ASSERT_THAT(topology.kinds, SizeIs(1));
    EXPECT_THAT(place(topology, PowerMode::high, 4).cpus, ElementsAre(0, 1, 6, 7)) << file;
    EXPECT_THAT(place(topology, PowerMode::full).cpus, ElementsAre(0, 1, 6, 7, 2, 3, 4, 5));
  }
}

TEST(Placement, NoBindCountsThreadsButNamesNoCore) {
  EXPECT_EQ(place(three_kinds(), PowerMode::no_bind), Placement{.threads = 8});
}

TEST(Placement, HighAndLowBothBindToEveryCoreOfAUniformMachine) {
  const test::Tree tree;
  tree.put(0, 3, "cpufreq/cpuinfo_max_freq", "1500000");
  for (const PowerMode mode : {PowerMode::high, PowerMode::low}) {
    EXPECT_EQ(place(tree.read(), mode), (Placement{mode, 4, {0, 1, 2, 3}}));
  }
}

TEST(Placement, TakesWholeCoresBeforeTheirSiblings) {
  Topology topology = machine_of({{0, 1, 2, 3}, {4, 5}});
  for (Cpu& cpu : topology.cpus) cpu.core = cpu.id < 4 ? cpu.id / 2 : cpu.id;
  EXPECT_THAT(place(topology, PowerMode::high).cpus, ElementsAre(0, 2, 1, 3));
  EXPECT_THAT(place(topology, PowerMode::full).cpus, ElementsAre(0, 2, 4, 5, 1, 3));
  EXPECT_THAT(place(topology, PowerMode::rotate_high, 2, 1).cpus, ElementsAre(2, 0));
  topology.cpus[0].allowed = false;
  EXPECT_THAT(place(topology, PowerMode::high).cpus, ElementsAre(1, 2, 3));
}

TEST(Placement, RotationMovesTheWindowByOneCoreEachTurn) {
  const auto low = [](int turn) {
    return place(three_kinds(), PowerMode::rotate_low, 2, turn).cpus;
  };
  EXPECT_THAT(low(0), ElementsAre(0, 1));
  EXPECT_THAT(low(1), ElementsAre(1, 2));
  EXPECT_THAT(low(3), ElementsAre(3, 0));
  EXPECT_EQ(low(4), low(0));
  EXPECT_EQ(low(-1), low(3));
  EXPECT_EQ(low(INT_MIN), low(0));
  EXPECT_THAT(place(three_kinds(), PowerMode::rotate_high, 2, 1).cpus, ElementsAre(4, 5));
  EXPECT_THAT(place(three_kinds(), PowerMode::high, 2, 1).cpus, ElementsAre(7, 4));
}

TEST(Placement, FallsBackToTheNearestUsableKindAndSaysSo) {
  Topology little_only = three_kinds();
  for (Cpu& cpu : little_only.cpus) cpu.online = cpu.id < 4;
  const Placement high = place(little_only, PowerMode::high, 2);
  EXPECT_EQ(high.mode, PowerMode::low);
  EXPECT_THAT(high.cpus, ElementsAre(0, 1));
  EXPECT_THAT(high.note, HasSubstr("mode high"));

  Topology big_only = three_kinds();
  for (Cpu& cpu : big_only.cpus) cpu.allowed = cpu.id >= 4;
  const Placement low = place(big_only, PowerMode::rotate_low);
  EXPECT_EQ(low.mode, PowerMode::rotate_high);
  EXPECT_THAT(low.cpus, ElementsAre(4, 5, 6));
}

TEST(Placement, AnEmptyTopologyGivesOneUnboundThread) {
  const Placement placement = place({}, PowerMode::high, 4);
  EXPECT_EQ(placement.mode, PowerMode::no_bind);
  EXPECT_EQ(placement.threads, 1);
  EXPECT_NE(placement.note, "");
}

TEST(Placement, TheQuotaLimitsOnlyTheDefaultNumberOfThreads) {
  Topology topology = three_kinds();
  topology.quota = 2.5;
  EXPECT_THAT(place(topology, PowerMode::full).cpus, ElementsAre(7, 4, 5));
  EXPECT_THAT(place(topology, PowerMode::full).note, HasSubstr("quota of 2.5"));
  EXPECT_EQ(place(topology, PowerMode::full, 5).threads, 5);
}

TEST(Placement, ReportsTheSmallestCachesOfTheChosenCores) {
  Topology topology = three_kinds();
  topology.kinds[0].caches = {64, 1024, 4096};
  topology.kinds[1].caches = {32, 256, 4096};
  topology.kinds[2].caches = {48, 128, 4096};
  EXPECT_EQ(place(topology, PowerMode::high, 1).caches, (Caches{64, 1024, 4096}));
  EXPECT_EQ(place(topology, PowerMode::high, 2).caches, (Caches{32, 256, 4096}));
  EXPECT_EQ(place(topology, PowerMode::no_bind, 1).caches, (Caches{32, 128, 4096}));
}

TEST(Placement, RefusesANegativeCountAndAnUnknownMode) {
  EXPECT_THAT([] { (void)place(three_kinds(), PowerMode::high, -2); },
              FailsWith(ErrorCode::invalid_argument, "-2"));
  EXPECT_THAT([] { (void)place(three_kinds(), static_cast<PowerMode>(6)); },
              FailsWith(ErrorCode::invalid_argument, "rotate_low"));
}

TEST(PowerMode, IsReadFromItsNameInAnyLetterCase) {
  for (int value = 0; value < 6; ++value) {
    const auto mode = static_cast<PowerMode>(value);
    EXPECT_EQ(parse_power_mode(to_string(mode)), mode);
  }
  EXPECT_EQ(parse_power_mode(" Rotate-HIGH "), PowerMode::rotate_high);
  EXPECT_THAT([] { (void)parse_power_mode("turbo"); },
              FailsWith(ErrorCode::invalid_argument, "turbo", "no_bind"));
}

}  // namespace
}  // namespace oarlock::cpu
