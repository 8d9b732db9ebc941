// Threads, exit and fork.

#include <optional>
#include <thread>

#include "cuda/fixture.hpp"

namespace oarlock::test {
namespace {

void ask_for_handles(const Stream& stream) {
  stream.submit({}, [](Task& task) {
    for (const char* library : {"cublas", "cublaslt", "cudnn"}) {
      EXPECT_NE(task.handle(library), nullptr);
    }
    EXPECT_NE(task.data(task.workspace(1000)), nullptr);
  });
}

TEST(CudaProcess, AJobOnOneDeviceOpensNoOtherEvenWhenAGuardRestores) {
  if (ran_in_fresh_process({"OARLOCK_FAKE=devices=6,strict=1"})) return;
  {
    const DeviceGuard guard(Device("cuda:5"));
    const Stream stream(Device("cuda:5"));
    const Buffer buffer = uploaded<int>(stream, {1, 2, 3});
    ask_for_handles(stream);
    EXPECT_THAT(downloaded<int>(stream, buffer), ElementsAre(1, 2, 3));
  }
  shutdown();
  EXPECT_EQ(oarlock_fake_opened("cuda"), 1U << 5);
}

TEST_F(Cuda, AFreshThreadWorksAndIsLeftWithNoContext) {
  const Stream stream(other_gpu);
  std::thread([&] {
    const Buffer buffer = uploaded<int>(stream, {4, 5});
    EXPECT_THAT(downloaded<int>(stream, buffer), ElementsAre(4, 5));
    EXPECT_EQ(oarlock_fake_current_device("cuda"), -1);
  }).join();
}

TEST_F(Cuda, ObjectsDroppedUnderAnotherDevicesGuardLeaveItCurrent) {
  const DeviceGuard guard(other_gpu);
  {
    const Stream stream(gpu);
    const Buffer buffer = stream.allocate(mib), pinned = stream.allocate_host(mib);
    ask_for_handles(stream);
    stream.launch(fake_kernel(gpu, "empty"), {});
    const Event event = stream.record({.timing = true});
    EXPECT_EQ(oarlock_fake_current_device("cuda"), 1);
  }
  gpu.reset();
  EXPECT_EQ(oarlock_fake_used_bytes("cuda", 0), 0U);
  EXPECT_EQ(oarlock_fake_current_device("cuda"), 1);
}

TEST_F(Cuda, ATaskRunsWithItsDeviceCurrent) {
  const DeviceGuard guard(gpu);
  const Stream stream(other_gpu);
  int current = -1;
  stream.submit({}, [&](Task&) { current = oarlock_fake_current_device("cuda"); });
  stream.synchronize();
  EXPECT_EQ(current, 1);
  EXPECT_EQ(oarlock_fake_current_device("cuda"), 0);
}

TEST_F(Cuda, ShortThreadsLeaveVendorObjectsBoundedByConcurrency) {
  std::int64_t most = 0;
  for (int i = 0; i < 2000; ++i) {
    std::thread([&] {
      const Stream stream(gpu);
      ask_for_handles(stream);
      stream.synchronize();
    }).join();
    most =
        std::max(most, oarlock_fake_live("cuda", "stream") + oarlock_fake_live("cuda", "handle"));
  }
  EXPECT_LT(most, 400);  // of the 8,000 that were made
  EXPECT_LT(gpu.pool().stats().peak_reserved_bytes, 256 * mib);
}

TEST_F(Cuda, AnEventWorksAfterItsStreamHasGone) {
  const Stream reader(gpu);
  const Buffer buffer = reader.allocate(8);
  Event filled;
  {
    const Stream writer(gpu);
    writer.fill(buffer, 9);
    filled = writer.record();
  }
  reader.wait(filled);
  EXPECT_THAT(downloaded<int>(reader, buffer), ElementsAre(9, 9));
  filled.synchronize();
  EXPECT_TRUE(filled.done());
}

TEST_F(Cuda, ACallbackMayFreeAndEnqueueButNotWaitForItsOwnStream) {
  const Stream stream(gpu);
  const Buffer result = stream.allocate(4);
  Buffer source = uploaded<int>(stream, {6});
  stream.call({}, [&] {
    stream.copy(result, source);
    source = {};
    EXPECT_THAT([&] { stream.synchronize(); }, FailsWith(ErrorCode::deadlock));
  });
  stream.synchronize();
  EXPECT_THAT(downloaded<int>(stream, result), ElementsAre(6));
}

struct Belongings {
  void acquire() {
    stream.emplace(Device("cuda:0"));
    pool.emplace(stream->device());
    buffer = pool->allocate(*stream, mib);
    pinned = stream->allocate_host(mib);
    kernel = fake_kernel(stream->device(), "empty");
    ask_for_handles(*stream);
    stream->copy(buffer, pinned);
    stream->call({}, [] {});
    stream->launch(kernel, {});
  }
  std::optional<Stream> stream;
  std::optional<Pool> pool;
  Buffer buffer, pinned;
  Kernel kernel;
};

TEST(CudaProcess, StaticAndThreadLocalObjectsAreSafeAtExit) {
  for (int turn = 0; ran_in_fresh_process({"OARLOCK_FAKE=abort_after_exit=1,strict=1"}); ++turn) {
    if (turn == 10) return;
  }
  static Belongings older_than_the_driver;
  older_than_the_driver.acquire();
  static Belongings younger;
  younger.acquire();
  thread_local Belongings of_this_thread;
  of_this_thread.acquire();
}

TEST(CudaProcess, ExitAllowsForEachOperationInAQueueThatShowsNoProgress) {
  if (ran_in_fresh_process()) return;
  const Ended child = run_child([] {
    const Stream stream(Device("cuda:0"));
    const Buffer data = stream.allocate(64);
    oarlock_fake_hold("cuda", 0);
    for (int fill = 0; fill < 10; ++fill) stream.zero(data);
    stream.call({}, [] { std::printf("saved"); });
    std::thread([] {  // longer than exit gives to one operation
      std::this_thread::sleep_for(std::chrono::milliseconds(2500));
      oarlock_fake_release("cuda", 0);
    })
        .detach();
    return 0;
  });
  EXPECT_EQ(child.out, "saved") << child.err;
}

TEST(CudaProcess, AChildForkedAfterListingGetsAPromptErrorThatNamesFork) {
  if (ran_in_fresh_process({"OARLOCK_FAKE=strict=1"})) return;
  ASSERT_THAT(devices("cuda"), SizeIs(2));
  const Ended child = run_child([] {
    EXPECT_THAT([] { static_cast<void>(Stream(Device("cuda:0"))); },
                FailsWith(ErrorCode::forked, "fork"));
    return Test::HasFailure() ? 1 : 0;
  });
  EXPECT_EQ(child.status, 0) << child.out << child.err;
}

TEST(CudaProcess, AChildMayDropWhatItInheritedWithoutADriverCall) {
  if (ran_in_fresh_process({"OARLOCK_FAKE=strict=1"})) return;
  std::optional<Belongings> held(std::in_place);
  held->acquire();
  held->stream->synchronize();
  const Ended child = run_child([&] {
    const std::int64_t before = calls();
    EXPECT_THAT([&] { held->stream->zero(held->buffer); }, FailsWith(ErrorCode::forked));
    held.reset();
    EXPECT_EQ(calls(), before);
    std::fflush(nullptr);
    std::_Exit(Test::HasFailure() ? 1 : 0);  // a leak checker would miss the parent's threads
    return 0;
  });
  EXPECT_EQ(child.status, 0) << child.out << child.err;
  held->stream->fill(held->buffer, 3);
  EXPECT_THAT(downloaded<int>(*held->stream, held->buffer), Each(3));
}

TEST(CudaProcess, AChildForkedBeforeAnyUseWorks) {
  if (ran_in_fresh_process({"OARLOCK_FAKE=strict=1"})) return;
  const Ended child = run_child([] {
    const Stream stream(Device("cuda:1"));
    const Buffer buffer = uploaded<int>(stream, {42});
    return downloaded<int>(stream, buffer)[0];
  });
  EXPECT_EQ(child.status, 42) << child.err;
}

}  // namespace
}  // namespace oarlock::test
