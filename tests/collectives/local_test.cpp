#include <unistd.h>

#include <bit>
#include <cmath>
#include <fstream>
#include <future>
#include <limits>

#include "ranks.hpp"
#include "support/process.hpp"

namespace oarlock::test {
namespace {

using testing::HasSubstr;

Device cpu_device() { return Device("cpu"); }
Device seeded(std::uint64_t seed) { return sim::add_device({.seed = seed}); }

template <class Devices>
Group local_group(const char* name, Devices devices) {
  return {name, "local", [devices](CommunicatorOptions options) {
            return Communicator::local(devices(), options);
          }};
}

INSTANTIATE_TEST_SUITE_P(
    Local, Collectives,
    testing::Values(local_group("alone", [] { return std::vector{cpu_device()}; }),
                    local_group("cpu", [] { return std::vector(3, cpu_device()); }),
                    local_group("seeded",
                                [] {
                                  static const std::vector all{seeded(1), seeded(2)};
                                  return all;
                                }),
                    local_group("unlike",
                                [] {
                                  static const std::vector all{
                                      sim::add_device(
                                          {.without = {Feature::streams, Feature::pointers}}),
                                      cpu_device(), seeded(3)};
                                  return all;
                                })),
    testing::PrintToStringParamName());

Ranks two_on_cpu(CommunicatorOptions options = {}) {
  return ranks_of(Communicator::local({cpu_device(), cpu_device()}, options));
}

template <class T>
std::vector<T> reduction_of(const std::vector<std::vector<T>>& inputs, DataType type,
                            Reduction how) {
  Ranks ranks = ranks_of(Communicator::local(std::vector(inputs.size(), cpu_device())));
  for (Rank& rank : ranks) {
    const View data = rank.holding(inputs[rank.index]);
    rank.communicator.all_reduce(rank.stream, data, data, type, how);
  }
  return ranks[0].contents<T>(ranks[0].buffers[0]);
}

using Halves = std::vector<std::uint16_t>;

TEST(Reductions, EveryHalfButNanSurvivesAMaxWithItself) {
  Halves all;
  for (unsigned bits = 0; bits < 0x10000; ++bits) {
    if ((bits & 0x7fff) <= 0x7c00) all.push_back(bits);
  }
  for (const DataType type : {DataType::f16, DataType::bf16}) {
    EXPECT_TRUE(reduction_of<std::uint16_t>({all, all}, type, Reduction::max) == all);
  }
}

TEST(Reductions, HalvesRoundOnceToNearestEven) {
  // 2048 + 1 + 1, 2048 + 1, 2050 + 1, the largest twice, and subnormals.
  EXPECT_EQ(reduction_of<std::uint16_t>({{0x6800, 0x6800, 0x6801, 0x7bff, 0x03ff},
                                         {0x3c00, 0x3c00, 0x3c00, 0x7bff, 0x0001},
                                         {0x3c00, 0, 0, 0, 0x0001}},
                                        DataType::f16, Reduction::sum),
            (Halves{0x6801, 0x6800, 0x6802, 0x7c00, 0x0401}));
  // 256 + 1 + 1, 256 + 1 and 258 + 1.
  EXPECT_EQ(reduction_of<std::uint16_t>(
                {{0x4380, 0x4380, 0x4381}, {0x3f80, 0x3f80, 0x3f80}, {0x3f80, 0, 0}},
                DataType::bf16, Reduction::sum),
            (Halves{0x4381, 0x4380, 0x4382}));
}

TEST(Reductions, MinAndMaxKeepANanFromAnyRank) {
  for (const Reduction how : {Reduction::min, Reduction::max}) {
    EXPECT_THAT(reduction_of<float>({{NAN, 1}, {1, NAN}}, DataType::f32, how),
                testing::Each(testing::IsNan()));
  }
}

TEST(Reductions, IntegersWrapAndKeepAllTheirBits) {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  EXPECT_THAT(reduction_of<std::int64_t>({{most, most - 3}, {1, 2}}, DataType::i64, Reduction::sum),
              testing::ElementsAre(-most - 1, most - 1));
  EXPECT_THAT(reduction_of<std::uint8_t>({{200}, {3}}, DataType::u8, Reduction::max),
              testing::ElementsAre(200));
}

TEST(Calls, BadInputIsRefusedAndLeavesTheCommunicatorUsable) {
  Ranks ranks = two_on_cpu();
  const Communicator& first = ranks[0].communicator;
  const Stream& stream = ranks[0].stream;
  const View data = ranks[0].holding(Numbers(16, 1));
  const View head = data.slice(0, 16), tail = data.slice(32, 32);
  const Stream elsewhere(sim::add_device());
  const Buffer foreign = elsewhere.allocate(16);
  const auto sum = [&](View to, View from, Reduction how = Reduction::sum) {
    first.all_reduce(stream, to, from, DataType::i32, how);
  };
#define EXPECT_REFUSED(call, text) \
  EXPECT_THAT([&] { call; }, FailsWith(ErrorCode::invalid_argument, text))
  EXPECT_REFUSED(sum(head, tail), "16 bytes and the source 32; they must match");
  EXPECT_REFUSED(sum(head, data.slice(4, 16)), "overlap");
  EXPECT_REFUSED(sum(data.slice(0, 6), data.slice(0, 6)), "not whole, aligned i32");
  EXPECT_REFUSED(sum(data.slice(2, 4), data.slice(2, 4)), "at offset 2");
  EXPECT_REFUSED(sum(head, head, static_cast<Reduction>(9)), "9 is not a Reduction");
  EXPECT_REFUSED(sum(head, foreign), "rank 0 is on cpu:0");
  EXPECT_REFUSED(sum(head, View()), "no buffer");
  EXPECT_REFUSED(first.all_gather(stream, data.slice(32, 31), head), "must be 2 times the source");
  EXPECT_REFUSED(first.all_gather(stream, tail, data.slice(48, 16)), "part 0 of the larger");
  EXPECT_REFUSED(first.reduce_scatter(stream, tail, head, DataType::u8, Reduction::sum),
                 "the source must be 2 times the destination");
  EXPECT_REFUSED(first.broadcast(stream, data, 2), "the root is 2, but the ranks are 0 to 1");
  EXPECT_REFUSED(first.broadcast(elsewhere, data, 0), "rank 0 is on cpu:0");
  EXPECT_REFUSED(first.send(stream, data, 0), "this rank itself");
  EXPECT_REFUSED(first.receive(stream, data, -1), "the peer is -1");
  EXPECT_REFUSED(first.exchange(stream, head, 0, tail, 1), "from is 0");
  EXPECT_REFUSED(first.exchange(stream, head, 1, data, 1), "must match");
  EXPECT_REFUSED((void)Communicator::local({}), "at least one device");
  EXPECT_REFUSED((void)Communicator::world(cpu_device(), {0s}), "leaves no time");

  ranks[0].sum(data);
  ranks[1].sum(ranks[1].holding(Numbers(16, 2)));
  EXPECT_EQ(ranks[0].contents(data), Numbers(16, 3));
}

TEST(Calls, ARaceIsRefusedWithItsLineAndLeavesTheCommunicatorUsable) {
  const CheckingOn checking;
  Ranks ranks = two_on_cpu();
  const View data = ranks[0].holding(Numbers(4, 1));
  const Stream other(cpu_device());
  EXPECT_THAT([&] { ranks[0].communicator.broadcast(other, data, 0); },
              FailsWith(ErrorCode::race, "\"broadcast\"", "local_test.cpp"));
  ranks[0].sum(data);
  EXPECT_THAT([&] { other.zero(data); }, FailsWith(ErrorCode::race, "\"all_reduce\""));
  ranks[1].sum(ranks[1].holding(Numbers(4, 2)));
  EXPECT_EQ(ranks[0].contents(data), Numbers(4, 3));
}

TEST(Calls, TheTraceShowsEachRanksOperationOnce) {
  const std::string file = testing::TempDir() + "collectives-" + std::to_string(getpid());
  shutdown();  // which waits for what earlier tests left running
  start_trace(file);
  Ranks ranks = ranks_of(Communicator::local({cpu_device(), sim::add_device()}));
  for (Rank& rank : ranks) rank.sum(rank.holding(Numbers(1234)));
  for (const Rank& rank : ranks) rank.stream.synchronize();
  stop_trace();
  std::string text;
  std::getline(std::ifstream(file), text, '\0');
  std::remove(file.c_str());
  int shown = 0;
  for (std::size_t at = 0; (at = text.find("\"all_reduce\"", at + 1)) != std::string::npos;)
    ++shown;
  EXPECT_EQ(shown, 2) << text;
}

TEST(Calls, ADevicesFaultFailsEveryRank) {
  const Device faulty = sim::add_device();
  Ranks ranks = ranks_of(Communicator::local({faulty, cpu_device()}));
  for (Rank& rank : ranks) rank.holding(Numbers(4));
  for (const Rank& rank : ranks) rank.stream.synchronize();
  sim::inject_fault(faulty, ErrorCode::device_lost);
  for (Rank& rank : ranks) rank.sum(rank.buffers[0]);
  EXPECT_THAT(ranks[0].finishing(), FailsWith(ErrorCode::device_lost));
  EXPECT_THAT(ranks[1].finishing(), FailsWith(ErrorCode::vendor, "the communicator is aborted"));
}

TEST(Calls, TimeSpentOnEarlierWorkDoesNotCountTowardsTheTimeout) {
  Ranks ranks = ranks_of(Communicator::local({cpu_device()}, {1ns}));
  ranks[0].stream.call({}, [] { std::this_thread::sleep_for(25ms); });
  ranks[0].sum(ranks[0].holding(Numbers{5}));
  EXPECT_EQ(ranks[0].contents(ranks[0].buffers[0]), Numbers{5});
}

TEST(Making, ADeviceWithNoLibraryEmulatesCollectivesAndAdoptsNothing) {
  EXPECT_EQ(cpu_device().supports(Feature::collectives), Support::emulated);
  EXPECT_EQ(two_on_cpu()[0].communicator.native(), nullptr);
  int anything = 0;
  EXPECT_THAT([&] { (void)Communicator::adopt(cpu_device(), &anything); },
              FailsWith(ErrorCode::unsupported, "cpu:0 has no collectives library"));
}

TEST(Making, ThreadsJoinByAnIdWhichServesOnce) {
  const auto id = Communicator::make_id(cpu_device());
  const auto join = [&](int rank) { return Communicator::join(cpu_device(), id, rank, 2); };
  EXPECT_THAT([&] { (void)Communicator::join(cpu_device(), id, 0, 2, {5ms}); },
              FailsWith(ErrorCode::timeout, "waiting for rank 1"));
  auto second = std::async(std::launch::async, join, 1);
  Ranks ranks = ranks_of({join(0), second.get()});
  for (Rank& rank : ranks) rank.sum(rank.holding(Numbers{rank.index + 1}));
  EXPECT_EQ(ranks[1].contents(ranks[1].buffers[0]), Numbers{3});

  EXPECT_REFUSED(join(0), "has been used");
  EXPECT_REFUSED(join(2), "no rank 2 among 2");
  EXPECT_REFUSED((void)Communicator::join(cpu_device(), std::span(id).first(9), 0, 2), "9 bytes");
}

TEST(Making, AContextHoldsARankOfItsOwnDevice) {
  const auto ranks = Communicator::local({cpu_device(), sim::add_device()});
  const Context context(cpu_device());
  EXPECT_EQ(context.communicator(), std::nullopt);
  context.set_communicator(ranks[0]);
  EXPECT_REFUSED(context.set_communicator(ranks[1]), "cannot take rank 1");
  EXPECT_EQ(context.communicator(), ranks[0]);
  context.set_communicator(std::nullopt);
  EXPECT_EQ(context.communicator(), std::nullopt);
}

TEST(Making, ACommunicatorKeepsItsDeviceFromBeingReset) {
  const Device device = sim::add_device();
  auto ranks = Communicator::local({device});
  EXPECT_REFUSED(device.reset(), "communicator");
  ranks.clear();
  EXPECT_NO_THROW(device.reset());
}

}  // namespace
}  // namespace oarlock::test
