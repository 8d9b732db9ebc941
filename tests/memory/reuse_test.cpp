#include <thread>
#include <vector>

#include "support.hpp"

namespace oarlock::test {
namespace {

class ReuseTest : public OnEachDevice {
 protected:
  /// Frees a buffer that `writer` has just been told to write, and returns where it was.
  static void* free_in_use(const Pool& pool, const Stream& writer) {
    const Buffer buffer = pool.allocate(writer, size);
    writer.fill(buffer.slice(0, 4), 1);
    return buffer.data();
  }

  static int first_int(const Stream& reader, const Buffer& buffer) {
    std::vector<int> value(1);
    reader.download(value, buffer.slice(0, 4));
    return value[0];
  }

  static constexpr std::size_t size = 16 * mib;
  Stream other{device};
};
OARLOCK_ON_EACH_DEVICE(ReuseTest);

TEST_P(ReuseTest, AStreamGetsItsOwnPendingMemoryAtOnce) {
  const Pool pool = make_pool();
  const Hold hold(stream);
  void* const address = free_in_use(pool, stream);
  EXPECT_EQ(pool.allocate(stream, size).data(), address);
}

TEST_P(ReuseTest, AnIndependentStreamGetsNewMemoryAndDoesNotWait) {
  const Pool pool = make_pool();
  const Hold hold(stream);
  void* const address = free_in_use(pool, stream);

  const Buffer fresh = pool.allocate(other, size);
  other.fill(fresh.slice(0, 4), 2);
  EXPECT_NE(fresh.data(), address);
  EXPECT_EQ(first_int(other, fresh), 2);
}

TEST_P(ReuseTest, AStreamThatWaitedGetsPendingMemoryAtOnce) {
  const Pool pool = make_pool();
  const Hold hold(stream);
  void* const address = free_in_use(pool, stream);
  other.wait(stream);
  EXPECT_EQ(pool.allocate(other, size).data(), address);
}

TEST_P(ReuseTest, AConsumerGetsTheBlockThatItIsStillReading) {
  const Pool pool = make_pool();
  const Hold hold(stream);
  Buffer buffer = pool.allocate(stream, size);
  void* const address = buffer.data();
  stream.zero(buffer.slice(0, 4));
  other.wait(stream);
  other.submit({reads(buffer)}, [](Task&) {});
  buffer = {};

  const Buffer for_producer = pool.allocate(stream, size);
  EXPECT_NE(for_producer.data(), address);
  EXPECT_EQ(pool.allocate(other, size).data(), address);
}

TEST_P(ReuseTest, ASlowReaderOnASecondStreamSeesTheOldBytes) {
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::host}) {
    const Pool pool = make_pool({.kind = kind});
    const Buffer seen = other.allocate(4);
    Buffer buffer = pool.allocate(stream, 4096);
    stream.fill(buffer, 1);
    stream.synchronize();
    const Hold hold(other);
    other.copy(seen, buffer.slice(1024, 4));
    buffer = {};

    buffer = pool.allocate(stream, 4096);
    stream.fill(buffer, 2);
    stream.synchronize();
    hold.open();
    EXPECT_EQ(first_int(other, seen), 1);
  }
}

TEST_P(ReuseTest, AnotherStreamsFirstUseWaitsForThePreviousOwner) {
  const Pool pool = make_pool();
  const Hold hold(stream);
  void* const address = free_in_use(pool, stream);
  const Buffer reused = pool.allocate(stream, size);
  ASSERT_EQ(reused.data(), address);

  other.fill(reused.slice(0, 4), 2);
  EXPECT_FALSE(other.done());
  hold.open();
  stream.synchronize();
  EXPECT_EQ(first_int(other, reused), 2);
}

TEST_P(ReuseTest, HostMemoryIsHandedOutOnlyOnceItsWorkHasEnded) {
  const Pool pool = make_pool({.kind = MemoryKind::host});
  const Hold hold(stream);
  void* const address = free_in_use(pool, stream);
  const Buffer while_pending = pool.allocate(stream, size);
  EXPECT_NE(while_pending.data(), address);

  hold.open();
  stream.synchronize();
  EXPECT_EQ(pool.allocate(stream, size).data(), address);
}

TEST_P(ReuseTest, AtItsLimitAPoolWaitsForWhicheverStreamFinishes) {
  const Pool pool = make_pool({.limit_bytes = 2 * size});
  const Stream stuck(device);
  const Hold for_good(stuck);
  free_in_use(pool, stuck);
  const Hold hold(stream);
  free_in_use(pool, stream);

  std::thread opener([&] { hold.open(); });
  const std::optional<Buffer> buffer = pool.try_allocate(other, size);
  opener.join();
  EXPECT_TRUE(buffer);
  EXPECT_FALSE(stuck.done());
}

TEST_P(ReuseTest, APoolDoesNotWaitForFreesThatCouldNotMakeRoom) {
  const Pool pool = make_pool({.limit_bytes = 2 * size});
  const Buffer live = pool.allocate(stream, size);
  const Hold hold(stream);
  free_in_use(pool, stream);
  EXPECT_FALSE(pool.try_allocate(other, size + mib));
}

TEST_P(ReuseTest, ACallbackNeverWaitsForPendingFrees) {
  const Pool pool = make_pool({.limit_bytes = size});
  const Hold hold(stream);
  free_in_use(pool, stream);
  other.call({}, [&] {
    pool.trim();
    (void)pool.allocate(other, size);
  });
  EXPECT_THAT([&] { other.synchronize(); }, FailsWith(ErrorCode::out_of_memory, "pending"));
}

TEST_P(ReuseTest, TrimWaitsForPendingFrees) {
  const Pool pool = make_pool();
  const Hold hold(stream);
  free_in_use(pool, stream);
  std::thread opener([&] { hold.open(); });
  pool.trim();
  opener.join();
  EXPECT_EQ(pool.stats().reserved_bytes, 0U);
}

TEST_P(ReuseTest, AWorkspaceNeverOverlapsWhatLaterWorkStillNeeds) {
  const Buffer seen = stream.allocate(4);
  Buffer input = stream.allocate(size);
  stream.fill(input.slice(0, 4), 5);
  const Hold hold(stream);
  stream.submit({}, [](Task& task) { *task.data<int>(task.workspace(size)) = 6; });
  stream.copy(seen, input.slice(0, 4));
  input = {};

  hold.open();
  EXPECT_EQ(first_int(stream, seen), 5);
}

TEST(Reuse, ASeededDeviceRunsItsWorkToMakeRoom) {
  const Device device = sim::add_device({.memory_bytes = 64 * mib, .seed = 3});
  const std::vector<Stream> streams{Stream(device), Stream(device), Stream(device)};
  for (int step = 0; step < 12; ++step) {
    const Buffer buffer = streams[step % 3].allocate(40 * mib + step * mib);
    streams[step % 3].zero(buffer.slice(0, 64));
  }
  EXPECT_EQ(device.pool().stats().allocations, 12U);
}

TEST(Reuse, ATinyBlockKeepsItsFenceAndItsAlignment) {
  const Device device = sim::add_device();
  const Stream stream(device), other(device);
  const Pool pool(device);
  const Buffer first = pool.allocate(stream, 256);
  const Hold hold(stream);
  Buffer tiny = pool.allocate(stream, 256);
  const void* address = tiny.data();
  stream.zero(tiny);
  tiny = {};
  const Buffer aligned = pool.allocate(stream, 256, {.alignment = 4 * kib});
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(aligned.data()) % (4 * kib), 0U);
  const Buffer elsewhere = pool.allocate(other, 256);
  EXPECT_NE(elsewhere.data(), address);
}

}  // namespace
}  // namespace oarlock::test
