// What each process does under mpirun. mpi_test.cpp starts it, and picks the tests.
#include <mpi.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "fakes/control.h"
#include "ranks.hpp"

static std::atomic<bool> on_another_machine{false};

// From another machine, no rank's process can be seen to have died.
extern "C" __attribute__((visibility("default"))) int kill(pid_t pid, int sig) noexcept {
  if (sig == 0 && on_another_machine) return 0;
  return static_cast<int>(syscall(SYS_kill, pid, sig));
}

namespace oarlock::test {

void expect_vendors_untroubled() {}

namespace {

int launched(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::stoi(value) : 0;
}

/// With MIXED set, the ranks are on different kinds of device.
Device own_device() {
  static const Device device = [] {
    if (launched("MIXED") == 0) return Device("cpu");
    const int rank = launched("OMPI_COMM_WORLD_RANK");
    if (rank == 0) return Device("cuda:0");
    return rank == 1 ? sim::add_device({.without = {Feature::pointers}}) : Device("cpu");
  }();
  return device;
}

void expect_total(Rank& rank, std::size_t count = 3) {
  const int size = rank.communicator.size();
  const View data = rank.holding(Numbers(count, rank.index + 1));
  rank.sum(data);
  EXPECT_TRUE(rank.contents(data) == Numbers(count, size * (size + 1) / 2));
  rank.buffers.clear();
}

void meet() {
  static auto* const rank = new Rank(Communicator::world(Device("cpu")));
  expect_total(*rank);
}

// The first test to run. Rank 1 starts only when rank 0 has given up on it.
TEST(Late, WorldTimesOutWhileMpiWaitsForARankAndWorksOnceItComes) {
  const char* const gate = std::getenv("GATE");
  if (launched("OMPI_COMM_WORLD_RANK") == 0) {
    EXPECT_THAT([] { (void)Communicator::world(Device("cpu"), {20ms}); },
                FailsWith(ErrorCode::timeout, "waiting for the other ranks to start MPI"));
    std::remove(gate);
  }
  await([&] { return access(gate, F_OK) != 0; });
  meet();
}

INSTANTIATE_TEST_SUITE_P(Mpi, Collectives,
                         testing::Values(Group{"world", "mpi",
                                               [](CommunicatorOptions options) {
                                                 return std::vector{
                                                     Communicator::world(own_device(), options)};
                                               },
                                               meet}));

TEST(Always, TheRanksAreTheLaunchers) {
  const Communicator world = Communicator::world(own_device());
  EXPECT_EQ(world.rank(), launched("OMPI_COMM_WORLD_RANK"));
  EXPECT_EQ(world.size(), launched("OMPI_COMM_WORLD_SIZE"));
}

TEST(Always, RanksOnOneCardOrOnSeededDevicesGoThroughMpi) {
  for (const Device device : {Device("cuda:1"), sim::add_device({.seed = 5})}) {
    Rank rank(Communicator::world(device));
    EXPECT_EQ(rank.communicator.engine(), "mpi");
    expect_total(rank);
  }
}

TEST(Always, AnIdFromAnotherProcessIsRefusedWithTheRemedy) {
  Rank rank(Communicator::world(Device("cpu")));
  const View id = rank.holding(Communicator::make_id(Device("cpu")));
  rank.communicator.broadcast(rank.stream, id, 0);
  const auto received = rank.contents<std::byte>(id);
  if (rank.index == 0) return;
  EXPECT_THAT([&] { (void)Communicator::join(Device("cpu"), received, 1, 2); },
              FailsWith(ErrorCode::unsupported, "Communicator::world"));
}

// The fakes' ranks must share a process, so this is the most that they can show.
TEST(Single, WorldStartsTheVendorsLibrary) {
  Rank rank(Communicator::world(Device("cuda:0")));
  EXPECT_EQ(rank.communicator.engine(), "nccl");
  expect_total(rank);
}

TEST(Always, PinnedMemoryThatMpiStillHoldsKeepsItsDeviceOpen) {
  const Device card("cuda:2");
  const bool sends = launched("OMPI_COMM_WORLD_RANK") == 0;
  {
    Rank rank(Communicator::world(card));
    const View data = rank.holding(Numbers(200'000));
    rank.stream.synchronize();
    const std::int64_t before = oarlock_fake_calls("cuda", "cuMemcpyDtoHAsync");
    if (sends) {
      rank.sum(data);
      await([&] { return oarlock_fake_calls("cuda", "cuMemcpyDtoHAsync") > before; });
      rank.communicator.abort();
      EXPECT_THAT(rank.finishing(), FailsWith(ErrorCode::vendor, "rank 0 called abort"));
    }
    meet();
  }
  if (!sends) return card.reset();
  EXPECT_THAT([&] { card.reset(); }, FailsWith(ErrorCode::invalid_argument, "cannot be reset"));
}

// Each rank has a card of its own, and the fake never hears from the others.
class NativeWorld : public testing::Test {
 protected:
  const int index = launched("OMPI_COMM_WORLD_RANK");
  const Device card{"cuda", index};

  void SetUp() override { oarlock_fake_set("cuda", "absent_peers=1"); }
  void TearDown() override { meet(); }
  Ranks make() { return ranks_of({Communicator::world(card, {20s})}); }
};

TEST_F(NativeWorld, ARankThatLeavesReleasesTheOthers) {
  Ranks ranks = make();
  EXPECT_EQ(ranks[0].communicator.engine(), "nccl");
  meet();
  if (index == 0) return;
  ranks[0].sum(ranks[0].holding(Numbers(2)));
  EXPECT_THAT(ranks[0].finishing(), FailsWith(ErrorCode::vendor, "rank 0 dropped"));
}

TEST_F(NativeWorld, WithCheckingOnARingOfRanksThatAllSendFirstIsToldSo) {
  const CheckingOn checking;
  Ranks ranks = make();
  meet();
  expect_circle_found(ranks);
}

TEST_F(NativeWorld, ARankThatFailsToStartReleasesTheOthers) {
  oarlock_fake_set("cuda", index == 0 ? "absent_peers=0" : "absent_peers=1");
  if (index == 1) oarlock_fake_fail("cuda", "ncclCommInitRankConfig", 1, OARLOCK_FAKE_ERROR);
  const auto start_and_sum = [&] {
    Rank rank = std::move(make()[0]);
    rank.sum(rank.holding(Numbers(2)));
    rank.stream.synchronize();
  };
  EXPECT_THAT(start_and_sum, FailsWith(ErrorCode::vendor, index == 1 ? "" : "rank 1 failed",
                                       "ncclCommInitRankConfig"));
}

TEST(OwnMpi, TheProgramMayInitialiseUseAndFinaliseMpiItself) {
  MPI_Init(nullptr, nullptr);
  Rank rank(Communicator::world(Device("cpu")));
  const View data = rank.holding(Numbers(300'000, 1));
  rank.sum(data);
  EXPECT_TRUE(rank.stream.done()) << "MPI is not thread-safe here, so the call must have waited";
  int count = 1;
  MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  EXPECT_TRUE(rank.contents(data) == Numbers(300'000, count));
  MPI_Finalize();

  rank.sum(data);
  EXPECT_THAT(rank.finishing(), FailsWith(ErrorCode::invalid_argument, "MPI has been finalised"));
  EXPECT_THAT([] { (void)Communicator::world(Device("cpu")); },
              FailsWith(ErrorCode::invalid_argument, "MPI has been finalised"));
}

TEST(Exits, OneRankWhileTheOtherIsBusyElsewhere) {
  if (Communicator::world(Device("cpu")).rank() == 0) std::exit(3);
  pause();
}

// It watches memory that a worker is writing, which is the only sign of being mid-operation.
__attribute__((no_sanitize("thread"))) std::int32_t peek(const volatile std::int32_t* number) {
  return *number;
}

TEST(Killed, TheSurvivorsFailWithoutWaitingForTheTimeout) {
  Rank rank(Communicator::world(Device("cpu")));
  on_another_machine = rank.index == 2;
  const auto on_finalize = [](MPI_Comm, int, void*, void*) {
    std::fputs("finalising, which waits for the dead\n", stderr);
    return MPI_SUCCESS;
  };
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
  const View data = rank.holding(Numbers(4'000'000, 1));
  rank.stream.synchronize();
  const volatile std::int32_t* early = data.data<std::int32_t>();
  rank.sum(data);
  if (rank.index == 1) {
    while (peek(early) == 1) usleep(100);  // until the first of many pieces has arrived
    raise(SIGKILL);
  }
  rank.sum(data);
  EXPECT_THAT(rank.finishing(), FailsWith(ErrorCode::vendor, "rank 1 (process", "has died"));
  if (!HasFailure()) std::printf("rank %d survived\n", rank.index);
}

}  // namespace
}  // namespace oarlock::test
