// The vendors' libraries, as their fakes play them.
#include <future>

#include "fakes/control.h"
#include "ranks.hpp"

namespace oarlock::test {

void expect_vendors_untroubled() {
  shutdown();
  for (const char* vendor : {"cuda", "ascend", "cambricon", "kunlun"}) {
    EXPECT_STREQ(oarlock_fake_violation_text(vendor), "");
    EXPECT_EQ(oarlock_fake_live(vendor, nullptr), 0) << vendor;
    oarlock_fake_reset(vendor);
  }
}

namespace {

Group vendor_group(const char* vendor, const char* library, int count) {
  return {vendor, library, [=](CommunicatorOptions options) {
            std::vector<Device> some = devices(vendor);
            some.erase(some.begin() + count, some.end());
            return Communicator::local(some, options);
          }};
}

INSTANTIATE_TEST_SUITE_P(Native, Collectives,
                         testing::Values(vendor_group("cuda", "nccl", 3),
                                         vendor_group("ascend", "hccl", 2),
                                         vendor_group("cambricon", "cncl", 3),
                                         vendor_group("kunlun", "bkcl", 2)),
                         testing::PrintToStringParamName());

void expect_total(Ranks& ranks) {
  const int size = ranks[0].communicator.size();
  for (Rank& rank : ranks) rank.sum(rank.holding(Numbers(5, rank.index + 1)));
  for (const Rank& rank : ranks) {
    EXPECT_EQ(rank.contents(rank.buffers.back()), Numbers(5, size * (size + 1) / 2));
  }
}

/// Ranks that know no more of each other than processes would.
Ranks joined_on(const char* vendor, int size, CommunicatorOptions options = {60s}) {
  const auto id = Communicator::make_id(Device(vendor, 0));
  std::vector<std::future<Communicator>> joining(size);
  for (int rank = 0; rank < size; ++rank) {
    joining[rank] = std::async(std::launch::async, [&, rank] {
      return Communicator::join(Device(vendor, rank), id, rank, size, options);
    });
  }
  Ranks ranks;
  for (auto& rank : joining) ranks.emplace_back(rank.get());
  return ranks;
}

/// Returns once the library has been given the rank's sum.
void sum_in_library(const Rank& rank, View data) {
  const std::string vendor(rank.stream.device().backend());
  const auto calls = [&] {
    std::int64_t count = 0;
    for (const char* name :
         {"ncclAllReduce", "HcclAllReduce", "cnclAllReduce", "bkcl_all_reduce"}) {
      count += oarlock_fake_calls(vendor.c_str(), name);
    }
    return count;
  };
  const std::int64_t before = calls();
  rank.sum(data);
  await([&] { return calls() > before; });
}

class Vendor : public testing::TestWithParam<const char*> {
 protected:
  void TearDown() override { expect_vendors_untroubled(); }

  static Device card(int index) { return {GetParam(), index}; }
  static Ranks joined(CommunicatorOptions options = {60s}) {
    return joined_on(GetParam(), 2, options);
  }
  static Ranks adopted(const std::vector<Communicator>& owners) {
    return ranks_of({Communicator::adopt(card(0), owners[0].native()),
                     Communicator::adopt(card(1), owners[1].native())});
  }
};

INSTANTIATE_TEST_SUITE_P(Native, Vendor, testing::Values("cuda", "ascend", "cambricon", "kunlun"),
                         [](const auto& one) { return one.param; });

TEST_P(Vendor, RanksJoinByAnId) {
  EXPECT_EQ(card(0).supports(Feature::collectives), Support::native);
  Ranks ranks = joined();
  expect_total(ranks);
}

TEST_P(Vendor, AnIdThatWasCutShortIsRefused) {
  const std::vector<std::byte> id(100);
  EXPECT_THAT([&] { (void)Communicator::join(card(0), id, 0, 1); },
              FailsWith(ErrorCode::invalid_argument, "the id has 100 bytes"));
}

TEST_P(Vendor, WithCheckingOnRanksOfSeparateProcessesLearnThatTheyDisagree) {
  struct Side {
    void (*call)(const Rank&, View);
    const char* text;
  };
  const Side sum{[](const Rank& rank, View data) { rank.sum(data); }, "all_reduce (sum) of "};
  const Side send{[](const Rank& rank, View data) {
                    rank.communicator.send(rank.stream, data, 1 - rank.index);
                  },
                  "send of "};
  const Side receive{[](const Rank& rank, View data) {
                       rank.communicator.receive(rank.stream, data, 1 - rank.index);
                     },
                     "receive of "};
  const Side exchange{[](const Rank& rank, View data) {
                        const int peer = 1 - rank.index;
                        rank.communicator.exchange(rank.stream, data, peer, data, peer);
                      },
                      "exchange of "};
  const CheckingOn checking;
  for (const auto& [first, second] : {std::pair(sum, sum),
                                      {send, receive},
                                      {exchange, exchange},
                                      {exchange, send},
                                      {send, sum},
                                      {send, send},
                                      {receive, receive}}) {
    Ranks ranks = joined();
    first.call(ranks[0], ranks[0].holding(Numbers(1)));
    second.call(ranks[1], ranks[1].holding(Numbers(2)));
    for (const Rank& rank : ranks) {
      EXPECT_THAT(rank.finishing(), FailsWith(ErrorCode::invalid_argument,
                                              std::string("rank 0 called ") + first.text + "4",
                                              std::string("rank 1 called ") + second.text + "8"));
    }
  }
}

TEST_P(Vendor, WithCheckingOnRanksThatAgreeGetTheirData) {
  const CheckingOn checking;
  Ranks ranks = joined_on(GetParam(), 3);
  expect_total(ranks);
  for (Rank& rank : ranks) {
    const View data = rank.holding(Numbers{rank.index});
    rank.communicator.exchange(rank.stream, data, (rank.index + 2) % 3, data, (rank.index + 1) % 3);
  }
  const View first = ranks[0].buffers[1], second = ranks[1].buffers[1];
  ranks[0].communicator.exchange(ranks[0].stream, first, 1, first, 1);
  ranks[1].communicator.send(ranks[1].stream, second, 0);
  ranks[1].communicator.receive(ranks[1].stream, second, 0);
  EXPECT_EQ(ranks[0].contents(first), Numbers{0});
  EXPECT_EQ(ranks[1].contents(second), Numbers{2});
  EXPECT_EQ(ranks[2].contents(ranks[2].buffers[1]), Numbers{1});

  for (Rank& rank : ranks) rank.sum(rank.holding(Numbers(rank.index == 0 ? 1 : 2)));
  for (const Rank& rank : ranks) {
    EXPECT_THAT(rank.finishing(),
                FailsWith(ErrorCode::invalid_argument, "of 4 bytes", "of 8 bytes"));
  }
}

TEST_P(Vendor, APeerThatStopsComingIsATimeoutEvenInsideTheLibrary) {
  Ranks ranks = joined({700ms});
  expect_total(ranks);
  ranks[0].sum(ranks[0].buffers[0]);
  const Event after = ranks[0].stream.record();
  EXPECT_THAT([&] { after.synchronize(); }, FailsWith(ErrorCode::timeout, "rank 0 timed out"));
  if (ranks[0].communicator.engine() == "hccl") {  // only its peer can end it
    ranks[1].sum(ranks[1].buffers[0]);
    await([&] { return after.done(); });
  } else {
    EXPECT_EQ(ranks[0].communicator.native(), nullptr);
  }
  ranks[1].communicator.abort();
}

TEST_P(Vendor, WorkThatCannotBeStoppedKeepsItsMemoryAndHangsNobody) {
  const auto owners = Communicator::local({card(0), card(1)});
  Ranks ranks = adopted(owners);
  expect_total(ranks);
  const Stream& stream = ranks[0].stream;
  const Stream follower(card(0)), on_host(Device("cpu")), bystander(card(0));
  Buffer stuck = stream.allocate(20);
  const void* const address = stuck.data();
  sum_in_library(ranks[0], stuck);
  stuck = {};
  follower.wait(stream);
  on_host.wait(follower);
  const auto is_stuck = FailsWith(ErrorCode::vendor, "rank 0 called abort", "cannot stop");
  auto waiting = std::async(std::launch::async, [&] { stream.synchronize(); }).share();
  ranks[0].communicator.abort();

  waiting.wait();
  EXPECT_THAT([&] { waiting.get(); }, is_stuck);
  EXPECT_THAT([&] { follower.synchronize(); }, is_stuck);
  EXPECT_THAT([&] { card(0).synchronize(); }, is_stuck);
  const Buffer host = on_host.allocate(4);
  Numbers untouched(1);
  EXPECT_THAT([&] { on_host.download(untouched, host); }, is_stuck);
  EXPECT_THAT([&] { card(0).reset(); }, is_stuck);
  card(0).pool().trim();
  shutdown();
  const Buffer fresh = bystander.allocate(20);
  EXPECT_NE(fresh.data(), address);
  bystander.zero(fresh);
  bystander.synchronize();
  EXPECT_FALSE(stream.done());

  ranks[1].sum(ranks[1].buffers[0]);
  ranks[1].stream.synchronize();
  await([&] { return on_host.done() && stream.done(); });
  stream.clear_error();
  EXPECT_EQ(ranks[0].contents(ranks[0].buffers[0]), Numbers(5, 3));
}

TEST_P(Vendor, AnAdoptedCommunicatorWorksAndIsLeftToItsOwner) {
  const auto owners = Communicator::local({card(0), card(1)});
  {
    Ranks ranks = adopted(owners);
    EXPECT_EQ(ranks[1].index, 1);
    expect_total(ranks);
    ranks[0].communicator.abort();
  }
  card(0).pool().trim();
  Ranks ranks = ranks_of(owners);
  expect_total(ranks);
}

TEST_P(Vendor, EarlierWorkIsNotHeldUpByAMissingPeer) {
  Ranks ranks = ranks_of(Communicator::local({card(0), card(1)}));
  expect_total(ranks);
  const Stream owner(card(0));
  {
    const Buffer borrowed = owner.allocate(256);
    ranks[0].stream.zero(borrowed);
  }
  ranks[0].communicator.receive(ranks[0].stream, ranks[0].buffers[0], 1);
  card(0).pool().trim();  // which waits for the fill
  ranks[1].communicator.send(ranks[1].stream, ranks[1].holding(Numbers(5, 6)), 0);
  EXPECT_EQ(ranks[0].contents(ranks[0].buffers[0]), Numbers(5, 6));
}

TEST_P(Vendor, HostMemoryIsRefused) {
  const Rank rank(Communicator::world(card(1)));
  const Buffer host = rank.stream.allocate_host(8);
  EXPECT_THAT([&] { rank.sum(host); }, FailsWith(ErrorCode::invalid_argument, "host memory"));
}

class Libraries : public testing::Test {
  void TearDown() override { expect_vendors_untroubled(); }
};

TEST_F(Libraries, UnlikeVendorsAndRanksThatShareACardGoThroughTheHost) {
  for (const auto& cards :
       {std::vector{Device("cuda:0"), Device("npu:1"), Device("mlu:0"), Device("xpu:1")},
        std::vector(2, Device("cuda:1"))}) {
    Ranks ranks = ranks_of(Communicator::local(cards));
    EXPECT_EQ(ranks[0].communicator.engine(), "local");
    expect_total(ranks);
  }
}

TEST_F(Libraries, AFaultThatNcclReportsFailsTheStreamBeforeTheTimeout) {
  Ranks ranks = ranks_of(Communicator::local({Device("cuda:0"), Device("cuda:1")}));
  expect_total(ranks);
  ranks[0].sum(ranks[0].buffers[0]);
  oarlock_fake_set("cuda", "async_error=1");
  EXPECT_THAT(ranks[0].finishing(), FailsWith(ErrorCode::vendor, "ncclCommGetAsyncError"));
  oarlock_fake_set("cuda", "async_error=0");
}

TEST_F(Libraries, AFailedCallOnOneRankReleasesTheOther) {
  Ranks ranks = ranks_of(Communicator::local({Device("cuda:0"), Device("cuda:1")}));
  expect_total(ranks);
  oarlock_fake_fail("cuda", "ncclAllReduce", 2, OARLOCK_FAKE_ERROR);
  for (const Rank& rank : ranks) rank.sum(rank.buffers[0]);
  for (const Rank& rank : ranks) {
    EXPECT_THAT(rank.finishing(), FailsWith(ErrorCode::vendor, "ncclAllReduce gave"));
  }
}

TEST_F(Libraries, ALostDeviceReleasesItsPeers) {
  Ranks ranks = ranks_of(Communicator::local({Device("cuda:0"), Device("cuda:1")}));
  expect_total(ranks);
  oarlock_fake_hold("cuda", 1);
  for (const Rank& rank : ranks) rank.sum(rank.buffers[0]);
  for (const Rank& rank : ranks) (void)rank.stream.native();  // which waits until it is queued
  oarlock_fake_lose("cuda", 1);
  EXPECT_THAT([&] { ranks[0].stream.synchronize(10s); },
              FailsWith(ErrorCode::vendor, "rank 1 failed"));
  oarlock_fake_release("cuda", 1);
}

TEST_F(Libraries, ALocalRankIsNotQueuedBeforeItsPeersAreEnqueued) {
  Ranks ranks = ranks_of(Communicator::local({Device("cuda:0"), Device("cuda:1")}));
  expect_total(ranks);
  const std::int64_t before = oarlock_fake_calls("cuda", "ncclAllReduce");
  ranks[0].sum(ranks[0].buffers[0]);
  EXPECT_EQ(oarlock_fake_calls("cuda", "ncclAllReduce"), before);
  ranks[1].sum(ranks[1].buffers[0]);
  EXPECT_EQ(ranks[0].contents(ranks[0].buffers[0]), Numbers(5, 6));
}

TEST_F(Libraries, ACallThatNcclHandsToItsOwnThreadIsQueuedByTheCaller) {
  Ranks ranks = joined_on("cuda", 2);
  expect_total(ranks);
  for (int round = 0; round < 200; ++round) {
    for (const Rank& rank : ranks) {
      const std::int64_t fills = oarlock_fake_calls("cuda", "cuMemsetD8Async");
      rank.sum(rank.buffers[0]);
      rank.stream.zero(rank.buffers[0]);  // which would stay in a parked stream
      EXPECT_EQ(oarlock_fake_calls("cuda", "cuMemsetD8Async"), fills + 1) << "round " << round;
    }
    for (const Rank& rank : ranks) rank.stream.synchronize();
  }
}

TEST_F(Libraries, ACommunicatorThatWaitsForItsPeersToEndHoldsUpOnlyAReset) {
  const Device card("cuda:0");
  oarlock_fake_set("cuda", "rank_processes=1");
  Ranks ranks = joined_on("cuda", 2);
  expect_total(ranks);
  std::optional peer = ranks[1].communicator;
  const std::int64_t destroys = oarlock_fake_calls("cuda", "ncclCommDestroy");
  ranks.clear();
  await([&] { return oarlock_fake_calls("cuda", "ncclCommDestroy") > destroys; });
  {
    const Stream stream(card);
    const Buffer buffer = Pool(card).allocate(stream, 4);
    stream.zero(buffer);
  }
  card.synchronize();
  card.pool().trim();
  EXPECT_EQ(oarlock_fake_used_bytes("cuda", 0), 0U);

  auto reset = std::async(std::launch::async, [&] { card.reset(); });
  EXPECT_EQ(reset.wait_for(50ms), std::future_status::timeout);
  peer.reset();
  reset.get();
  shutdown();
  oarlock_fake_set("cuda", "rank_processes=0");
}

TEST_F(Libraries, TheCommunicatorsOfADeviceAreCalledInTheProgramsOrder) {
  for (const char* vendor : {"cuda", "ascend"}) {
    const Rank first = std::move(joined_on(vendor, 1)[0]);
    Rank second = std::move(joined_on(vendor, 1)[0]);
    const Buffer early = first.stream.allocate(4);
    const View late = second.holding(Numbers{7});
    std::promise<void> gate;
    first.stream.call({}, [opened = gate.get_future().share()] { opened.wait(); });
    first.sum(early);
    second.sum(late);
    EXPECT_THAT([&] { second.stream.synchronize(50ms); }, FailsWith(ErrorCode::timeout)) << vendor;
    gate.set_value();
    EXPECT_EQ(second.contents(late), Numbers{7});
  }
}

TEST_F(Libraries, ADroppedAdoptedCommunicatorIsNoLongerAsked) {
  const Communicator owner = Communicator::world(Device("cuda:0"));
  const Stream stream(owner.device());
  const Buffer data = stream.allocate(4);
  oarlock_fake_hold("cuda", 0);
  Communicator::adopt(owner.device(), owner.native())
      .all_reduce(stream, data, data, DataType::i32, Reduction::sum);
  (void)stream.native();
  const std::int64_t asked = oarlock_fake_calls("cuda", "ncclCommGetAsyncError");
  const std::int64_t polls = oarlock_fake_calls("cuda", "cuEventQuery");
  await([&] { return oarlock_fake_calls("cuda", "cuEventQuery") > polls + 4; });
  EXPECT_EQ(oarlock_fake_calls("cuda", "ncclCommGetAsyncError"), asked);
  oarlock_fake_release("cuda", 0);
  stream.synchronize();
}

TEST_F(Libraries, AJoinThatNobodyAnswersTimesOutAndLeavesNothing) {
  const Device card("cuda:0");
  EXPECT_THAT([&] { (void)Communicator::join(card, Communicator::make_id(card), 0, 2, {20ms}); },
              FailsWith(ErrorCode::timeout, "rank 0 timed out"));
}

TEST_F(Libraries, VersionsAreReported) {
  EXPECT_EQ(Device("cuda:0").library_version("nccl").value_or(Version{}).minor, 28);
  EXPECT_EQ(Device("mlu:0").library_version("cncl").value_or(Version{}).major, 1);
}

// Run by itself, with old libraries and no add-on.
TEST(OldLibraries, LeaveTheDeviceWorkingAndSayWhy) {
  for (const auto& [vendor, reason] : {std::pair("cuda", "libnccl.so.2 has no"),
                                       {"ascend", "libhccl.so has no"},
                                       {"cambricon", "has no cncl"},
                                       {"kunlun", "build oarlock's BKCL add-on"}}) {
    const Device card(vendor, 0);
    EXPECT_EQ(card.supports(Feature::collectives), Support::emulated);
    EXPECT_THAT([&] { (void)Communicator::make_id(card); },
                FailsWith(ErrorCode::unsupported, reason));
    const auto said = std::make_shared<std::string>();
    set_log_handler(LogLevel::warning, [said](LogLevel, std::string_view text) { *said += text; });
    Ranks ranks = ranks_of(Communicator::local({card, Device(vendor, 1)}));
    EXPECT_THAT(*said, testing::HasSubstr(reason));
    expect_total(ranks);
  }
}

// These run by themselves too, on a 310P and with releases of CNCL and BKCL that only sum.
TEST(OldChips, WhatALibraryLacksIsRefusedAtTheCall) {
  const CheckingOn checking;
  for (const char* vendor : {"ascend", "cambricon", "kunlun"}) {
    Ranks ranks = joined_on(vendor, 2);
    int refused = 0;
    for (int way = 0; way < 8 * 4; ++way) {
      const auto type = static_cast<DataType>(way / 4);
      for (Rank& rank : ranks) {
        const View data = rank.holding(Numbers(2));
        try {
          rank.communicator.all_reduce(rank.stream, data, data, type,
                                       static_cast<Reduction>(way % 4));
        } catch (const Error& error) {
          EXPECT_EQ(error.code(), ErrorCode::unsupported);
          EXPECT_THAT(error.what(), testing::HasSubstr(std::string(to_string(type))));
          ++refused;
        }
      }
    }
    EXPECT_EQ(refused / 2, vendor[0] == 'a' ? 4 * 4 : 8 * 3 + 1) << vendor;
    expect_total(ranks);
  }
}

TEST(OldChips, AnAdoptedStreamGivesNoMemoryWhileOurWorkWaitsBehindStuckWork) {
  Ranks ranks = joined_on("ascend", 2);
  expect_total(ranks);
  const Stream borrowed = Stream::adopt(ranks[0].stream.device(), nullptr);
  sum_in_library(ranks[0], ranks[0].buffers[0]);
  borrowed.wait(ranks[0].stream);
  ranks[0].communicator.abort();
  borrowed.call({}, [] {});
  EXPECT_THAT([&] { (void)borrowed.allocate(4); }, FailsWith(ErrorCode::vendor, "cannot stop"));
  ranks[1].sum(ranks[1].buffers[0]);
  await([&] { return borrowed.done(); });
  borrowed.clear_error();
}

TEST(OldChips, TheProcessExitsThoughItsWorkCannotBeStopped) {
  Ranks ranks = joined_on("ascend", 2);
  expect_total(ranks);
  sum_in_library(ranks[0], ranks[0].buffers[0]);
  ranks[0].communicator.abort();
  EXPECT_THAT([&] { ranks[0].stream.synchronize(); }, FailsWith(ErrorCode::vendor, "cannot stop"));
  ranks.clear();
  shutdown();
}

}  // namespace
}  // namespace oarlock::test
