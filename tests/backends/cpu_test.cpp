#include <future>

#include "support.hpp"

namespace oarlock::test {
namespace {

TEST(Cpu, DescribesTheHost) {
  const DeviceInfo& info = Device("cpu").info();

  EXPECT_EQ(info.memory_bytes, cpu::Topology::host().memory_bytes);
  EXPECT_GE(info.compute_units, 1);
  EXPECT_FALSE(info.simulated);
  for (const cpu::Cpu& processor : cpu::Topology::host().cpus) {
    if (processor.allowed && (info.numa_node || cpu::Topology::host().numa_node_count() == 1)) {
      EXPECT_EQ(info.numa_node, processor.numa_node);
    }
  }
}

TEST(Cpu, RefusesMoreMemoryThanTheMachineHas) {
  const Stream stream{Device("cpu")};

  EXPECT_THAT([&] { (void)stream.allocate(stream.device().info().memory_bytes + gib); },
              FailsWith(ErrorCode::out_of_memory));
  EXPECT_TRUE(fills_and_copies(stream.device()));
}

TEST(Cpu, TrimReturnsPagesToTheSystem) {
  const Stream stream{Device("cpu")};
  const Pool pool(stream.device());
  {
    const Buffer buffer = pool.allocate(stream, 64 * mib);
    stream.zero(buffer);
    stream.synchronize();
  }
  const std::int64_t before = resident_mib();

  pool.trim();

  EXPECT_LT(resident_mib(), before - 48);
}

// A pool's polling threads watch for the streams' work, so that no worker need be woken for it.
TEST(Cpu, WorkThatNobodyWaitsForRunsWhetherAPoolsThreadsPollWorkOrEnd) {
  const Stream stream{Device("cpu")};
  for (int turn = 0; turn < 300; ++turn) {
    std::optional<cpu::ThreadPool> pool(
        cpu::ThreadPoolOptions{.threads = 2, .spin = std::chrono::hours(1)});
    for (int loop = 0; loop < 100; ++loop) pool->parallel_for(2, [](std::size_t, std::size_t) {});
    std::promise<void> ran;
    const auto await = [done = ran.get_future().share()](auto...) {
      EXPECT_EQ(done.wait_for(std::chrono::seconds(30)), std::future_status::ready);
    };

    stream.call({}, [&] { ran.set_value(); });

    if (turn % 3 == 1) pool->parallel_for(2, await);
    if (turn % 3 == 2) pool.reset();
    await();
    stream.synchronize();
    ASSERT_FALSE(HasFailure());
  }
}

}  // namespace
}  // namespace oarlock::test
