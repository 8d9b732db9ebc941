// A pool whose host runs ahead of its device, and what growth costs.
#include <atomic>
#include <fstream>
#include <thread>

#include <oarlock/interrupt.hpp>

#include "support.hpp"

namespace oarlock::test {
namespace {

class RunningAhead : public OnEachDevice {
 protected:
  /// Frees a buffer that `reader` has yet to read.
  void leave_pending(const Pool& pool, std::size_t bytes) const {
    const Buffer buffer = pool.allocate(stream, bytes);
    reader.call({reads(buffer)}, [] {});
  }

  Stream reader{device};
};
OARLOCK_ON_EACH_DEVICE(RunningAhead);

TEST_P(RunningAhead, AnAllocationPastTheBoundWaitsForTheBacklog) {
  const Pool pool = make_pool();
  const Hold hold(reader);
  // Only a wait asks the guard, so the work moves only once the pool has blocked.
  const InterruptGuard waiting([&] { return hold.open(), false; });
  for (int step = 0; step < 64; ++step) leave_pending(pool, 16 * mib);
  EXPECT_LE(pool.stats().peak_reserved_bytes, 320 * mib);
}

TEST_P(RunningAhead, CountsPendingBytesAndRefusals) {
  const Pool pool = make_pool({.limit_bytes = 16 * mib});
  const Hold hold(reader);
  leave_pending(pool, 4 * mib);
  EXPECT_EQ(pool.stats().pending_bytes, 4 * mib);
  EXPECT_FALSE(pool.try_allocate(stream, 17 * mib));
  hold.open();
  reader.synchronize();
  EXPECT_EQ(pool.stats().pending_bytes, 0U);
  EXPECT_EQ(pool.stats().refusals, 1U);
}

TEST_P(RunningAhead, ThreadsThatFitTogetherAreNeverRefused) {
  const Pool pool = make_pool({.limit_bytes = 32 * mib});
  std::vector<std::jthread> threads;
  for (std::size_t index = 0; index < 8; ++index) {
    threads.emplace_back([&, index] {
      const Stream own(device), other(device);
      for (std::size_t step = 0; step < 60; ++step) {
        const auto buffer = pool.try_allocate(own, (1 + (step + index) % 4) * mib);
        if (buffer) other.call({writes(*buffer)}, [] { std::this_thread::yield(); });
      }
      other.synchronize();
    });
  }
  threads.clear();
  EXPECT_EQ(pool.stats().refusals, 0U);
}

TEST(Backlog, APoolGrowsPastTheBoundWhileTheWorkStandsStill) {
  const Device device = sim::add_device();
  const Stream stream(device), reader(device);
  const Hold hold(reader);
  for (int step = 0; step < 64; ++step) {
    const Buffer buffer = stream.allocate(16 * mib);
    reader.call({reads(buffer)}, [] {});
  }
  EXPECT_EQ(device.pool().stats().pending_bytes, gib);
}

TEST(Backlog, APoolAtItsLimitWaitsOnlyOnceForWorkThatStandsStill) {
  const Device device = sim::add_device();
  const Stream stream(device), reader(device);
  const Pool pool(device, {.limit_bytes = 6 * mib});
  const Hold hold(reader);
  // This leaves two holes among large buffers, which small ones take only as the last effort.
  const Buffer kept = pool.allocate(stream, 3 * mib / 2);
  {
    const Buffer hole = pool.allocate(stream, mib), pending = pool.allocate(stream, 5 * mib / 2);
    reader.call({reads(pending)}, [] {});
  }
  const Buffer first = pool.allocate(stream, 768 * kib);
  const InterruptGuard no_wait([] { return true; });
  EXPECT_TRUE(pool.try_allocate(stream, 768 * kib));
}

TEST(Backlog, LeavesRoomForTheWorkspacesOfQueuedTasks) {
  const Device device = sim::add_device({.memory_bytes = 256 * mib});
  const Stream transfer(device), compute(device);
  const Hold hold(compute);
  const InterruptGuard waiting([&] { return hold.open(), false; });
  for (int step = 0; step < 32; ++step) {
    const Buffer input = transfer.allocate(16 * mib);
    compute.submit({reads(input)}, [](Task& task) { static_cast<void>(task.workspace(mib)); });
  }
  compute.synchronize();
  EXPECT_EQ(device.pool().stats().refusals, 0U);
}

TEST(Backlog, AWorkspaceWaitsForAFreeOnAnotherStream) {
  const Device device = sim::add_device({.memory_bytes = 32 * mib});
  const Stream stream(device), reader(device);
  const Hold hold(reader);
  {
    const Buffer all = reader.allocate(32 * mib);
    reader.call({reads(all)}, [] {});
  }
  stream.submit({}, [&](Task& task) {
    const InterruptGuard waiting([&] { return hold.open(), false; });
    EXPECT_EQ(task.workspace(16 * mib).size(), 16 * mib);
  });
  stream.synchronize();
}

TEST(Backlog, ARawAllocationInATaskAvoidsMemoryThatLaterWorkNames) {
  const Device device = sim::add_device();
  const Stream stream(device);
  const Pool pool(device);
  static_cast<void>(stream.native());
  stream.submit({}, [&](Task&) {
    Buffer filled = pool.allocate(stream, kib);
    const void* named = filled.data();
    stream.zero(filled);
    filled = {};
    void* raw = pool.allocate_raw(stream, kib);
    EXPECT_NE(raw, named);
    pool.free_raw(raw);
  });
  stream.synchronize();
  stream.synchronize();  // for what the task enqueued
}

TEST(Growth, ACpuPoolAndItsHostPoolsShareTheMachine) {
  const Device device("cpu");
  const Stream stream(device);
  const std::uint64_t most = device.memory().driver_total_bytes / 5 * 3;
  const Pool pool(device), host(device, {.kind = MemoryKind::host});
  const auto untouched = pool.try_allocate(stream, most);
  if (!untouched) GTEST_SKIP() << "the system does not lend that much";
  EXPECT_FALSE(host.try_allocate(stream, most));
}

TEST(Growth, TakesAddressesInProportionToUse) {
  const auto addresses = [] {
    std::uint64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return pages * static_cast<std::uint64_t>(getpagesize());
  };
  const Stream stream(Device("cpu"));
  const std::uint64_t before = addresses();
  std::vector<Buffer> buffers;
  while (buffers.size() < 100) buffers.push_back(Pool(stream.device()).allocate(stream, mib));
  EXPECT_LT(addresses(), before + 8 * gib);
}

TEST(Growth, AFailedUnmapLeavesTheCountsRightAndThePoolUsable) {
  for (std::uint64_t call = 0; call < 4; ++call) {
    const Device device = sim::add_device({.memory_bytes = 16 * mib});
    const Stream stream(device);
    const Pool pool(device);
    static_cast<void>(pool.allocate(stream, 16 * mib));
    sim::inject_fault(device, ErrorCode::vendor, call);
    pool.trim();
    for (std::uint64_t left = call + 1; left != 0; --left) {
      try {
        static_cast<void>(device.memory());
      } catch (const Error&) {  // the trim made fewer calls than that
      }
    }
    EXPECT_EQ(pool.stats().reserved_bytes, 0U);
    EXPECT_EQ(device.memory().reserved_bytes, 0U);
    const Buffer all = pool.allocate(stream, 16 * mib);
    stream.zero(all);
    stream.synchronize();
  }
}

TEST(Growth, NearALimitSmallSurvivorsDoNotPinLargePieces) {
  const Stream stream(sim::add_device({.memory_bytes = 64 * gib}));
  const Pool pool(stream.device(), {.limit_bytes = gib});
  Buffer first = pool.allocate(stream, 800 * mib);
  const Buffer near_the_limit = pool.allocate(stream, 100 * mib);
  first = {};
  std::vector<Buffer> survivors, temporaries;
  while (survivors.size() < 24) {
    survivors.push_back(pool.allocate(stream, 3 * mib));
    temporaries.push_back(pool.allocate(stream, 29 * mib));
  }
  temporaries.clear();
  EXPECT_TRUE(pool.try_allocate(stream, 800 * mib));
}

TEST(Growth, MovesIdlePiecesInsteadOfMakingNewOnes) {
  const Stream stream(sim::add_device());
  const Pool pool(stream.device(), {.limit_bytes = 64 * mib});
  std::vector<Buffer> buffers;
  while (buffers.size() < 8) buffers.push_back(pool.allocate(stream, 8 * mib));
  for (std::size_t index = 0; index < 8; index += 2) buffers[index] = {};
  const std::uint64_t pieces = pool.stats().driver_pieces;
  const Buffer joined = pool.allocate(stream, 32 * mib);
  stream.zero(joined);
  stream.synchronize();
  EXPECT_EQ(pool.stats().driver_pieces, pieces);
}

}  // namespace
}  // namespace oarlock::test
