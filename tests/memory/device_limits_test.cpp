#include "support.hpp"

namespace oarlock::test {
namespace {

class DeviceLimits : public testing::TestWithParam<bool> {
 protected:
  Device device = sim::add_device(
      {.memory_bytes = gib,
       .without = GetParam() ? std::vector<Feature>{} : std::vector{Feature::virtual_memory}});
  Stream stream{device};
};
INSTANTIATE_TEST_SUITE_P(Growth, DeviceLimits, testing::Bool(),
                         [](const auto& paged) { return paged.param ? "pages" : "segments"; });

TEST_P(DeviceLimits, TheLimitCoversAllPoolsTogetherButNotHostMemory) {
  device.set_memory_limit(256 * mib);
  const Pool own(device, {.name = "own"});
  const Buffer held = stream.allocate(200 * mib, {.label = "weights"});
  const Buffer host = stream.allocate_host(300 * mib);

  EXPECT_THAT([&] { (void)own.allocate(stream, 100 * mib); },
              FailsWith(ErrorCode::out_of_memory, "200 MiB of the device's 256 MiB limit",
                        "\"weights\"", "OARLOCK_MEMORY_LIMIT"));
  const MemoryInfo memory = device.memory();
  EXPECT_EQ(memory.total_bytes, 256 * mib);
  EXPECT_EQ(memory.available_bytes, 56 * mib);
  EXPECT_EQ(memory.reserved_bytes, 200 * mib);
  EXPECT_EQ(memory.driver_total_bytes, gib);
  EXPECT_EQ(memory.driver_free_bytes, 824 * mib);

  device.set_memory_limit(std::nullopt);
  EXPECT_TRUE(own.try_allocate(stream, 100 * mib));
}

TEST_P(DeviceLimits, APoolTakesTheCacheOfAnotherBeforeItGivesUp) {
  const Pool first(device), second(device);
  (void)first.allocate(stream, 700 * mib);
  EXPECT_TRUE(second.try_allocate(stream, 700 * mib));
  EXPECT_EQ(Pool(device, {.initial_bytes = gib}).stats().reserved_bytes, gib);
}

TEST_P(DeviceLimits, APoolAtItsOwnLimitLeavesOtherCachesAlone) {
  (void)stream.allocate(128 * mib);
  EXPECT_FALSE(Pool(device, {.limit_bytes = mib}).try_allocate(stream, 2 * mib));
  EXPECT_EQ(device.memory().reserved_bytes, 128 * mib);
}

TEST_P(DeviceLimits, TheReserveStaysFree) {
  device.set_memory_reserve(256 * mib);
  EXPECT_EQ(device.memory().total_bytes, 768 * mib);
  const Buffer most = stream.allocate(768 * mib);
  EXPECT_THAT([&] { (void)stream.allocate(1); },
              FailsWith(ErrorCode::out_of_memory, "256 MiB is its reserve"));
  EXPECT_EQ(device.memory().driver_free_bytes, 256 * mib);
}

TEST_P(DeviceLimits, ALoweredLimitTakesTheCacheNowAndLiveMemoryOnceItIsFreed) {
  Buffer live = stream.allocate(200 * mib);
  (void)stream.allocate(300 * mib);
  device.set_memory_limit(100 * mib);
  EXPECT_EQ(device.memory().reserved_bytes, 200 * mib);

  live = {};
  EXPECT_FALSE(device.pool().try_allocate(stream, 200 * mib));
  EXPECT_LE(device.memory().reserved_bytes, 100 * mib);
}

TEST_P(DeviceLimits, AnInitialSizeThatDoesNotFitLeavesNothingBehind) {
  const Buffer held = stream.allocate(512 * mib);
  EXPECT_THAT([&] { Pool(device, {.initial_bytes = 600 * mib}); },
              FailsWith(ErrorCode::out_of_memory, "600 MiB"));
  EXPECT_EQ(device.memory().driver_free_bytes, 512 * mib);
}

TEST_P(DeviceLimits, AFaultInAnyDriverCallLeaksNothingAndARefusalIsRetried) {
  const Pool pool(device);
  for (const ErrorCode code : {ErrorCode::vendor, ErrorCode::out_of_memory}) {
    for (std::uint64_t after = 0; after < (GetParam() ? 3U : 2U); ++after) {
      sim::inject_fault(device, code, after);
      if (code == ErrorCode::vendor) {
        EXPECT_THAT([&] { (void)pool.allocate(stream, 64 * mib); }, FailsWith(code)) << after;
      }
      EXPECT_TRUE(pool.try_allocate(stream, 64 * mib));
      pool.trim();
      EXPECT_EQ(device.memory().reserved_bytes, 0U);
      EXPECT_EQ(device.memory().driver_free_bytes, gib);
    }
  }
}

TEST_P(DeviceLimits, CachedAllocationsAndFreesMakeNoDriverCall) {
  const auto cycle = [&] {
    const Buffer small = stream.allocate(100);
    const Buffer large = stream.allocate(20 * mib);
    const Buffer host = stream.allocate_host(mib);
  };
  cycle();
  sim::inject_fault(device, ErrorCode::vendor);
  for (int i = 0; i < 100; ++i) cycle();
  EXPECT_THAT([&] { (void)device.memory(); }, FailsWith(ErrorCode::vendor));
}

TEST_P(DeviceLimits, TheCacheMakesRoomForTheVendorsOwnObjects) {
  (void)stream.allocate(64 * mib);
  sim::inject_fault(device, ErrorCode::out_of_memory);
  const Stream another(device);
  EXPECT_EQ(device.memory().reserved_bytes, 0U);
}

TEST_P(DeviceLimits, TrimGivesBackWorkspaces) {
  stream.submit({}, [](Task& task) { (void)task.workspace(32 * mib); });
  stream.synchronize();
  EXPECT_GE(device.memory().reserved_bytes, 32 * mib);
  device.pool().trim();
  EXPECT_EQ(device.memory().reserved_bytes, 0U);
}

TEST_P(DeviceLimits, StreamsAllocateFromANewDefaultPoolAndOldBuffersStayValid) {
  Buffer old = stream.allocate(32 * mib);
  const Pool replacement(device);
  device.set_pool(replacement);
  const Buffer fresh = stream.allocate(16 * mib);
  EXPECT_EQ(device.pool(), replacement);
  EXPECT_EQ(replacement.stats().in_use_bytes, 16 * mib);

  stream.copy(fresh.slice(0, 64), old.slice(0, 64));
  stream.synchronize();
  old = {};
  EXPECT_EQ(device.memory().reserved_bytes, 16 * mib);
}

TEST(DeviceMemory, ResetNamesWhatIsHeldThenGivesAllBackAndKeepsTheLimit) {
  const Device device = sim::add_device({.memory_bytes = gib});
  device.set_memory_limit(512 * mib);
  device.set_pool(Pool(device, {.name = "kv"}));
  Buffer buffer = Stream(device).allocate(64 * mib);
  EXPECT_THAT([&] { device.reset(); },
              FailsWith(ErrorCode::invalid_argument, "1 buffer from pool \"kv\""));

  buffer = {};
  device.reset();
  EXPECT_EQ(device.memory().driver_free_bytes, gib);
  EXPECT_EQ(device.memory().total_bytes, 512 * mib);
}

TEST(DeviceMemory, PinnedMemoryIsNotRoundedToAPowerOfTwo) {
  const Device device = sim::add_device();
  constexpr std::size_t bytes = gib * 204 / 10;
  const Buffer pinned = Stream(device).allocate_host(bytes);
  EXPECT_LT(device.pool(MemoryKind::host).stats().reserved_bytes, bytes + 2 * mib);
}

TEST(Reset, TakesBackWhatItsHostPoolLentToAnotherDevicesStream) {
  const Device device = sim::add_device();
  const Stream stream{Device("cpu")};
  {
    const Buffer lent = device.pool(MemoryKind::host).allocate(stream, mib);
    stream.zero(lent);
  }
  device.reset();
  EXPECT_EQ(device.pool(MemoryKind::host).stats().reserved_bytes, 0U);
}

}  // namespace
}  // namespace oarlock::test
