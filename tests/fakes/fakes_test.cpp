// Calls the fakes directly, to show that their rules bite.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <thread>
#include <utility>

#include "fakes/fixture.hpp"

namespace fakes_test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

using FakeCudaDeathTest = FakeCuda;

TEST_F(FakeCuda, FreshMemoryIsJunk) { EXPECT_THAT(download(0), Each(testing::Lt(-1e30F))); }

TEST_F(FakeCuda, AStreamSeesAnothersWorkOnlyAfterWaitingForIt) {
  upload(0, {1, 2, 3, 4});
  void* other = library.make("cuStreamCreate", 1);
  void* event = library.make("cuEventCreate", 2);
  library.must("cuMemsetD8Async", memory[0], 0, bytes, other);
  library.must("cuEventRecord", event, other);
  EXPECT_THAT(download(0), ElementsAre(1, 2, 3, 4));
  library.must("cuStreamWaitEvent", streams[0], event, 0);
  EXPECT_THAT(download(0), Each(0));
}

TEST_F(FakeCuda, PollingMakesProgressUnlessTheDeviceIsHeld) {
  ASSERT_EQ(clear(), 0);
  oarlock_fake_hold(vendor, 0);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(library.call("cuStreamQuery", streams[0]), 600);
  oarlock_fake_release(vendor, 0);
  EXPECT_EQ(library.call("cuStreamQuery", streams[0]), 600);
  EXPECT_EQ(library.call("cuStreamQuery", streams[0]), 0);
}

TEST_F(FakeCuda, LosingADeviceReleasesItsWaiters) {
  ASSERT_EQ(clear(), 0);
  oarlock_fake_hold(vendor, 0);
  std::thread waiter([&] { EXPECT_EQ(library.call("cuStreamSynchronize", streams[0]), 700); });
  while (oarlock_fake_waiters(vendor) == 0) std::this_thread::yield();
  oarlock_fake_lose(vendor, 0);
  waiter.join();
  EXPECT_EQ(clear(), 700);
}

TEST_F(FakeCuda, RefusesAWrongContextAndADeadHandle) {
  bind(1);
  EXPECT_EQ(clear(), 400);
  EXPECT_THAT(take_violations(), HasSubstr("under another context"));
  bind(0);
  library.must("cuStreamDestroy_v2", streams[0]);
  EXPECT_EQ(clear(), 400);
  EXPECT_THAT(take_violations(), HasSubstr("is dead"));
}

TEST_F(FakeCuda, FlagsAFreeOfMemoryThatQueuedWorkNames) {
  ASSERT_EQ(clear(), 0);
  library.must("cuMemFree_v2", memory[0]);
  EXPECT_THAT(take_violations(), HasSubstr("queued work names it"));
}

TEST_F(FakeCuda, FailsTheChosenCallAndAFailedReleaseStillReleases) {
  const std::int64_t live = oarlock_fake_live(vendor, "memory");
  oarlock_fake_fail(vendor, nullptr, 2, OARLOCK_FAKE_OUT_OF_MEMORY);
  void* first = library.make("cuMemAlloc_v2", bytes);
  void* second = nullptr;
  EXPECT_EQ(library.call("cuMemAlloc_v2", &second, bytes), 2);
  EXPECT_EQ(oarlock_fake_live(vendor, "memory"), live + 1);
  oarlock_fake_fail(vendor, "cuMemFree", 1, OARLOCK_FAKE_ERROR);
  EXPECT_NE(library.call("cuMemFree_v2", first), 0);
  EXPECT_EQ(oarlock_fake_live(vendor, "memory"), live);
  EXPECT_EQ(oarlock_fake_calls(vendor, "cuMemAlloc"), 4);
}

TEST_F(FakeCuda, TheVersionAskedForSelectsTheSignature) {
  const auto fetch = [&](const char* name, int version) {
    void* function = &version;
    library.must("cuGetProcAddress_v2", name, &function, version, std::uint64_t{1}, null);
    return function;
  };
  EXPECT_EQ(fetch("cuCtxSynchronize", 2000), dlsym(library.handle, "cuCtxSynchronize"));
  EXPECT_EQ(fetch("cuCtxSynchronize", 13000), dlsym(library.handle, "cuCtxSynchronize_v2"));
  EXPECT_EQ(fetch("cuMemAlloc", 3020), dlsym(library.handle, "cuMemAlloc_v2"));
  EXPECT_NE(fetch("cuMemAlloc", 2000), fetch("cuMemAlloc", 3020));
  EXPECT_EQ(fetch("cuMemMap", 9000), nullptr);
  EXPECT_EQ(fetch("cuNothing", 12000), nullptr);
}

TEST_F(FakeCuda, AMappingIsUnusableUntilItIsGranted) {
  const int properties[8] = {1, 0, 1, 0}, grant[3] = {1, 0, 3};
  memory[0] = library.make("cuMemAddressReserve", page, nothing, nothing, nothing);
  library.must("cuMemMap", memory[0], page, nothing,
               library.make("cuMemCreate", page, properties, nothing), nothing);
  EXPECT_EQ(clear(), 1);
  EXPECT_THAT(take_violations(), HasSubstr("has no access"));
  std::uint64_t before = 9, after = 9;
  library.must("cuMemGetAccess", &before, grant, memory[0]);
  library.must("cuMemSetAccess", memory[0], page, grant, std::size_t{1});
  library.must("cuMemGetAccess", &after, grant, memory[0]);
  EXPECT_EQ(before, 0);
  EXPECT_EQ(after, 3);
  ASSERT_EQ(clear(), 0);
  EXPECT_THAT(download(0), Each(0));
}

TEST_F(FakeCuda, CublasMultipliesColumnMajorOnItsStream) {
  const Library cublas("cuda/libcublas.so.13");
  upload(0, {1, 2, 3, 4});
  void* handle = cublas.make("cublasCreate_v2");
  cublas.must("cublasSetStream_v2", handle, streams[0]);
  void* input = memory[0];
  memory[0] = library.make("cuMemAlloc_v2", bytes);
  const float one = 1, zero = 0;
  cublas.must("cublasSgemm_v2", handle, 1, 0, 2, 2, 2, &one, input, 2, input, 2, &zero, memory[0],
              2);
  EXPECT_THAT(download(0), ElementsAre(5, 11, 11, 25));
}

TEST_F(FakeCuda, NcclReducesInAGroupAndBlocksOutsideOne) {
  const Library nccl("cuda/libnccl.so.2");
  void* ranks[2] = {};
  nccl.must("ncclCommInitAll", ranks, 2, null);
  const auto reduce = [&](int rank, int type, std::size_t count) {
    return nccl.call("ncclAllReduce", memory[rank], memory[rank], count, type, 0, ranks[rank],
                     streams[rank]);
  };
  upload(0, {1, 2, 3, 4});
  upload(1, {10, 20, 30, 40});
  nccl.must("ncclGroupStart");
  EXPECT_EQ(reduce(0, 7, 4) + reduce(1, 7, 4), 0);
  nccl.must("ncclGroupEnd");
  EXPECT_THAT(download(1), ElementsAre(11, 22, 33, 44));
  EXPECT_THAT(download(0), ElementsAre(11, 22, 33, 44));

  // As bfloat16, the upper halves of these floats are the same numbers and the lower ones 0.
  EXPECT_EQ(reduce(0, 9, 8) + reduce(1, 9, 8), 0);
  EXPECT_THAT(download(0), ElementsAre(22, 44, 66, 88));

  oarlock_fake_set(vendor, "peer_timeout_ms=1");
  EXPECT_EQ(nccl.call("ncclSend", memory[0], std::size_t{4}, 7, 1, ranks[0], streams[0]), 6);
  for (void* rank : ranks) nccl.must("ncclCommAbort", rank);
}

TEST_F(FakeCuda, ANonBlockingCommunicatorIsInProgressUntilItsPeerComes) {
  const Library nccl("cuda/libnccl.so.2");
  std::array<char, 128> id = {};
  const unsigned config[6] = {sizeof(config), 0, 0xcafebeef, 22809, 0};
  nccl.must("ncclGetUniqueId", &id);
  void* ranks[2] = {};
  const auto status_after_joining = [&](int rank) {
    bind(rank);
    EXPECT_EQ(nccl.call("ncclCommInitRankConfig", &ranks[rank], 2, id, rank, config), 7);
    return nccl_status(nccl, ranks[0]);
  };
  EXPECT_EQ(status_after_joining(0), 7);
  EXPECT_EQ(status_after_joining(1), 0);
  for (void* rank : ranks) nccl.must("ncclCommAbort", rank);
}

TEST_F(FakeCuda, FromNccl223EveryNonBlockingCallIsInProgress) {
  for (const auto& [path, later_calls] :
       {std::pair{"cuda/libnccl.so.2", 7}, std::pair{"cuda12/libnccl.so.2", 0}}) {
    const Library nccl(path);
    std::array<char, 128> id = {};
    const unsigned config[6] = {sizeof(config), 0, 0xcafebeef, 21803, 0};
    nccl.must("ncclGetUniqueId", &id);
    void* rank = nullptr;
    EXPECT_EQ(nccl.call("ncclCommInitRankConfig", &rank, 1, id, 0, config), 7);
    for (const int expected : {7, later_calls, later_calls}) {
      EXPECT_EQ(nccl_status(nccl, rank), 0);
      EXPECT_EQ(nccl.call("ncclAllReduce", memory[0], memory[0], bytes, 0, 0, rank, streams[0]),
                expected)
          << path;
    }
    nccl.must("ncclCommAbort", rank);
  }
}

TEST_F(FakeCuda, DestroyingACommunicatorWaitsForRanksInOtherProcesses) {
  const Library nccl("cuda/libnccl.so.2");
  void* ranks[2] = {};
  nccl.must("ncclCommInitAll", ranks, 2, null);
  oarlock_fake_set(vendor, "rank_processes=1,peer_timeout_ms=20000");
  std::thread first([&] { nccl.must("ncclCommDestroy", ranks[0]); });
  while (oarlock_fake_waiters(vendor) == 0) std::this_thread::yield();
  nccl.must("ncclCommFinalize", ranks[1]);
  first.join();
  nccl.must("ncclCommDestroy", ranks[1]);
  oarlock_fake_set(vendor, "rank_processes=0");
}

TEST_F(FakeCuda, AFailedTaskLosesTheDevice) {
  void* event = library.make("cuEventCreate", 2);
  oarlock_fake_fail_task(vendor, 2);
  for (const int expected : {0, 700}) {
    ASSERT_EQ(clear(), 0);
    library.must("cuEventRecord", event, streams[0]);
    EXPECT_EQ(library.call("cuEventSynchronize", event), expected);
  }
  EXPECT_EQ(clear(), 700);
}

TEST_F(FakeCuda, AWaitSpinsUnlessItsEventHasTheBlockingFlag) {
  for (const int flags : {1, 0}) {
    void* event = library.make("cuEventCreate", flags);
    library.must("cuEventRecord", event, streams[0]);
    oarlock_fake_hold(vendor, 0);
    std::thread waiter([&] { library.must("cuEventSynchronize", event); });
    while (oarlock_fake_waiters(vendor) == 0) std::this_thread::yield();
    EXPECT_EQ(oarlock_fake_count(vendor, "spinning_threads"), 1 - flags);
    oarlock_fake_release(vendor, 0);
    waiter.join();
  }
  download(0);
  EXPECT_EQ(oarlock_fake_count(vendor, "spinning_threads"), 0);
  EXPECT_EQ(oarlock_fake_count(vendor, "spinning_waits"), 2);
}

TEST_F(FakeCuda, DestroyingAHandleWaitsForTheDeviceAndSpoilsItsCaptures) {
  const char* const cases[][3] = {{"cuda/libcublas.so.13", "cublasCreate_v2", "cublasDestroy_v2"},
                                  {"cuda/libcudnn.so.9", "cudnnCreate", "cudnnDestroy"}};
  void *captured = library.make("cuStreamCreate", 1), *graph = nullptr;
  for (const auto& [path, create, destroy] : cases) {
    void* handle = Library(path).make(create);
    ASSERT_EQ(clear(), 0);
    library.must("cuStreamBeginCapture_v2", captured, 2);
    Library(path).must(destroy, handle);
    EXPECT_EQ(library.call("cuStreamQuery", streams[0]), 0);
    EXPECT_EQ(library.call("cuStreamEndCapture", captured, &graph), 901);
    EXPECT_THAT(take_violations(), HasSubstr("invalidated a capture"));
  }
}

TEST_F(FakeCuda, APointersRangeIsItsReservationAndOtherCallsTellWhatIsMapped) {
  const int properties[8] = {1, 0, 1, 0};
  auto* base =
      static_cast<char*>(library.make("cuMemAddressReserve", 4 * page, nothing, nothing, nothing));
  library.must("cuMemMap", base, page, nothing,
               library.make("cuMemCreate", page, properties, nothing), nothing);
  const auto attribute = [&](int number, const char* address) {
    std::uint64_t value = 0;
    library.must("cuPointerGetAttribute", &value, number, address);
    return value;
  };
  EXPECT_EQ(attribute(12, base), 4 * page);
  EXPECT_EQ(attribute(12, base + page), 4 * page);
  EXPECT_EQ(attribute(18, base), page);
  EXPECT_EQ(attribute(13, base), 1);
  EXPECT_EQ(attribute(13, base + page), 0);
  library.must("cuMemRelease", library.make("cuMemRetainAllocationHandle", base + 1));
  void* handle = nullptr;
  EXPECT_EQ(library.call("cuMemRetainAllocationHandle", &handle, base + page), 1);
}

TEST_F(FakeCuda, PhysicalMemoryKeepsItsBytesWhenMappedElsewhere) {
  const int properties[8] = {1, 0, 1, 0}, grant[3] = {1, 0, 3};
  void* physical = library.make("cuMemCreate", 3 * page, properties, nothing);
  for (const bool first : {true, false}) {
    memory[0] = library.make("cuMemAddressReserve", 3 * page, nothing, nothing, nothing);
    library.must("cuMemMap", memory[0], 3 * page, nothing, physical, nothing);
    library.must("cuMemSetAccess", memory[0], 3 * page, grant, std::size_t{1});
    if (first) upload(0, {1, 2, 3, 4});
    EXPECT_THAT(download(0), ElementsAre(1, 2, 3, 4));
    library.must("cuMemUnmap", memory[0], 3 * page);
  }
}

TEST_F(FakeCudaDeathTest, AForkedChildIsRefusedAndStrictModeFailsItsExit) {
  const auto child = [&] {
    oarlock_fake_set(vendor, "strict=1");
    if (clear() == 3) std::exit(0);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(99), "in the child");
}

TEST(FakeExitDeathTest, ACallAfterTheDriversExitHandlerAborts) {
  const auto child = [] {
    static const Library runtime("cambricon60/libcnrt.so");
    oarlock_fake_set("cambricon", "abort_after_exit=1");
    std::atexit([] { runtime.call("cnrtSetDevice", 0); });
    runtime.must("cnrtSetDevice", 0);
    std::exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(child(), "after the driver's exit");
}

TEST(FakeExitDeathTest, ALeakFailsTheExitOnRequest) {
  const auto child = [] {
    oarlock_fake_set("kunlun", "leaks=1");
    Library("kunlun4/libxpurt.so.1").make("xpu_stream_create");
    std::exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(child(), testing::ExitedWithCode(99), "1 stream leaked");
}

TEST(FakeGenerations, OldOnesLackTheNewerSymbols) {
  const char* const cases[][3] = {
      {"cuda/libcuda.so.1", "cuda11/libcuda.so.1", "cuGetProcAddress_v2"},
      {"cuda/libnccl.so.2", "nccl_old/libnccl.so.2", "ncclSend"},
      {"ascend/libascendcl.so", "ascend7/libascendcl.so", "aclrtCreateEventExWithFlag"},
      {"ascend8/libopapi.so", "ascend7/libopapi.so", "aclnnBaddbmm"},
      {"ascend8/libopapi.so", "ascend7/libopapi.so", "aclnnInplaceBaddbmm"},
      {"cambricon/libcnrt.so", "cambricon4/libcnrt.so", "cnrtGetLibVersion"},
      {"kunlun/libxpurt.so.2", "kunlun4/libxpurt.so.1", "xpu_event_query"},
      {"kunlun4/libxpuml.so.1", "xpuml_old/libxpuml.so.1", "xpumlDeviceGetId"},
      {"sophgo/libbmlib.so.0", "sophgo_old/libbmlib.so.0", "bm_free_device_u64"}};
  for (const auto& [newer, older, symbol] : cases) {
    EXPECT_TRUE(Library(newer).has(symbol)) << symbol;
    ASSERT_NE(Library(older).handle, nullptr) << older;
    EXPECT_FALSE(Library(older).has(symbol)) << symbol;
  }
}

struct FakeAscend : Fake {
  FakeAscend() : Fake("ascend", "ascend/libascendcl.so") {
    library.call("aclInit", null);
    library.must("aclrtSetDevice", 0);
    memory = library.make("aclrtMalloc", bytes, 0);
    stream = library.make("aclrtCreateStream");
  }
  void* memory;
  void* stream;
};

TEST_F(FakeAscend, ANewThreadHasNoContext) {
  std::thread([&] { EXPECT_EQ(library.call("aclrtSynchronizeStream", stream), 107002); }).join();
  EXPECT_THAT(take_violations(), HasSubstr("no current context"));
}

TEST_F(FakeAscend, RefusesAQueuedCopyOfPageableMemory) {
  Floats values = {};
  EXPECT_NE(library.call("aclrtMemcpyAsync", memory, bytes, &values, bytes, 1, stream), 0);
  EXPECT_THAT(take_violations(), HasSubstr("pageable"));
}

TEST_F(FakeAscend, EventsDoNotCrossDevices) {
  library.must("aclrtSetDevice", 1);
  void* event = library.make("aclrtCreateEventExWithFlag", 1);
  library.must("aclrtSetDevice", 0);
  EXPECT_NE(library.call("aclrtStreamWaitEvent", stream, event), 0);
  EXPECT_THAT(take_violations(), HasSubstr("an event of device 1"));
}

TEST_F(FakeAscend, AQueuedFillIsMadeOnTheHostUpTo64MiB) {
  void* large = library.make("aclrtMalloc", 40 * page, 0);
  library.must("aclrtMemsetAsync", memory, bytes, 0, bytes, stream);
  oarlock_fake_fail_task(vendor, 1);  // spares the test the filling
  library.must("aclrtMemsetAsync", large, 40 * page, 0, 40 * page, stream);
  EXPECT_EQ(oarlock_fake_count(vendor, "host_filled_bytes"), bytes + 32 * page);
  EXPECT_NE(library.call("aclrtSynchronizeStream", stream), 0);
  library.must("aclrtFree", large);
}

TEST_F(FakeAscend, PhysicalMemoryKeepsItsBytesWhenMappedElsewhere) {
  const int properties[8] = {0, 0, 4, 0, 1};
  void* physical = library.make("aclrtMallocPhysical", 3 * page, properties, nothing);
  for (const bool first : {true, false}) {
    void* address = library.make("aclrtReserveMemAddress", 3 * page, nothing, null, nothing);
    library.must("aclrtMapMem", address, 3 * page, nothing, physical, nothing);
    if (first) library.must("aclrtMemset", address, bytes, 0, bytes);
    Floats seen = {1};
    library.must("aclrtMemcpy", &seen, bytes, address, bytes, 2);
    EXPECT_THAT(seen, Each(0));
    library.must("aclrtUnmapMem", address);
  }
}

TEST(FakeAscendDeathTest, AGrantNamesACardUnlessCannRenumbersIt) {
  in_a_new_process([] {
    const Library acl("ascend/libascendcl.so");
    setenv("ASCEND_RT_VISIBLE_DEVICES", "4,5", 1);
    oarlock_fake_set("ascend", "devices=8");
    acl.must("aclInit", null);
    acl.must("aclrtSetDevice", 1);
    const int properties[8] = {0, 0, 4, 0, 1};
    void* address = acl.make("aclrtReserveMemAddress", page, nothing, null, nothing);
    acl.must("aclrtMapMem", address, page, nothing,
             acl.make("aclrtMallocPhysical", page, properties, nothing), nothing);
    const auto grant = [&](int number, int flags) {
      const int access[6] = {flags, number, 1};
      return acl.call("aclrtMemSetAccess", address, page, access, std::size_t{1});
    };
    const auto reaches = [&] { return acl.call("aclrtMemset", address, bytes, 0, bytes) == 0; };
    int card = 0;
    acl.must("aclrtGetLogicDevIdByUserDevId", 1, &card);
    EXPECT_EQ(card, 5);
    EXPECT_EQ(grant(1, 3), 0);
    EXPECT_FALSE(reaches());
    EXPECT_EQ(grant(5, 3), 0);
    EXPECT_TRUE(reaches());
    const int location[2] = {5, 1};
    std::uint64_t flags = 0;
    acl.must("aclrtMemGetAccess", address, location, &flags);
    EXPECT_EQ(flags, 3);

    oarlock_fake_set("ascend", "mode=renumbered_access");
    EXPECT_EQ(grant(5, 0), 107001);
    EXPECT_EQ(grant(1, 0), 0);
    EXPECT_FALSE(reaches());
  });
}

TEST(FakeAscendDeathTest, Cann85RefusesA2dCopyOnTheNullStream) {
  in_a_new_process([] {
    const Library acl("ascend85/libascendcl.so");
    oarlock_fake_set("ascend", "torch_npu=1");
    EXPECT_EQ(acl.call("aclInit", null), 100002);
    acl.must("aclrtSetDevice", 0);
    void *to = acl.make("aclrtMalloc", 2 * bytes, 0),
         *from = acl.make("aclrtMallocHost", 2 * bytes);
    const auto copy_on = [&](void* stream) {
      return acl.call("aclrtMemcpy2dAsync", to, bytes, from, bytes, bytes, std::size_t{2}, 1,
                      stream);
    };
    EXPECT_EQ(copy_on(nullptr), 107000);
    EXPECT_EQ(copy_on(acl.make("aclrtCreateStream")), 0);
  });
}

TEST_F(FakeAscend, HcclRanksOnTheirOwnThreadsReduce) {
  const Library hccl("ascend/libhccl.so");
  std::array<char, 4108> id = {};
  hccl.must("HcclGetRootInfo", &id);
  const auto run_rank = [&](int rank) {
    library.must("aclrtSetDevice", rank);
    void* communicator = nullptr;
    hccl.must("HcclCommInitRootInfo", 2, &id, rank, &communicator);
    Floats values = {1, 2, 3, static_cast<float>(rank)};
    void *input = library.make("aclrtMalloc", bytes, 0),
         *sum = library.make("aclrtMalloc", bytes, 0);
    library.must("aclrtMemcpy", input, bytes, &values, bytes, 1);
    hccl.must("HcclAllReduce", input, sum, values.size(), 4, 0, communicator, null);
    library.must("aclrtSynchronizeStream", null);
    library.must("aclrtMemcpy", &values, bytes, sum, bytes, 2);
    EXPECT_THAT(values, ElementsAre(2, 4, 6, 1));
    hccl.must("HcclCommDestroy", communicator);
  };
  std::thread other(run_rank, 1);
  run_rank(0);
  other.join();
}

TEST_F(FakeAscend, AnExecutorMultipliesOnce) {
  const Library base("ascend/libnnopbase.so"), operators("ascend/libopapi_nn.so");
  const std::int64_t shape[] = {2, 2}, strides[] = {2, 1};
  const auto tensor = [&](void* data) {
    return base.call<void*>("aclCreateTensor", shape, std::size_t{2}, 0, strides, std::int64_t{0},
                            2, shape, std::size_t{2}, data);
  };
  Floats values = {1, 2, 3, 4};
  library.must("aclrtMemcpy", memory, bytes, &values, bytes, 1);
  void *product = library.make("aclrtMalloc", bytes, 0), *executor = nullptr;
  std::uint64_t workspace = 0;
  operators.must("aclnnMmGetWorkspaceSize", tensor(memory), tensor(memory), tensor(product),
                 std::int8_t{0}, &workspace, &executor);
  operators.must("aclnnMm", null, workspace, executor, stream);
  library.must("aclrtSynchronizeStream", stream);
  library.must("aclrtMemcpy", &values, bytes, product, bytes, 2);
  EXPECT_THAT(values, ElementsAre(7, 10, 15, 22));
  EXPECT_NE(operators.call("aclnnMm", null, workspace, executor, stream), 0);
  EXPECT_THAT(take_violations(), HasSubstr("is dead"));
}

struct FakeCambricon : Fake {
  FakeCambricon() : Fake("cambricon", "cambricon/libcnrt.so") {}
};

TEST_F(FakeCambricon, RefusesADirectionThatContradictsThePointers) {
  Floats values = {};
  void* memory = library.make("cnrtMalloc", bytes);
  library.must("cnrtMemcpy", memory, &values, bytes, 0);
  EXPECT_EQ(library.call("cnrtMemcpy", memory, &values, bytes, 1), 632013);
  EXPECT_THAT(take_violations(), HasSubstr("contradicts"));
}

TEST_F(FakeCambricon, WaitsAcrossContextsAreNoPromiseOfWaitsAcrossDevices) {
  int promised = 0;
  library.must("cnrtDeviceGetAttribute", &promised, 0x109, 0);
  EXPECT_EQ(promised, 1);
  library.must("cnrtSetDevice", 1);
  void* notifier = library.make("cnrtNotifierCreate");
  library.must("cnrtPlaceNotifier", notifier, null);
  library.must("cnrtSetDevice", 0);
  EXPECT_EQ(library.call("cnrtQueueWaitNotifier", notifier, null, 0), 632006);
  EXPECT_THAT(take_violations(), HasSubstr("under another context"));
}

TEST_F(FakeCambricon, PhysicalMemoryKeepsItsBytesAndIsGrantedOnlyToItsOwner) {
  const Library driver("cambricon/libcndrv.so");
  driver.must("cnInit", 0);
  const int properties[5] = {1, 0, 1, 0}, to_peer[5] = {1, 1};
  void* physical = driver.make("cnMemCreate", 3 * page, properties, nothing);
  for (const int cache : {3, 0}) {
    const int grant[5] = {1, 0, 0, cache};
    void* address = driver.make("cnMemAddressReserve", 3 * page, nothing, nothing, nothing);
    driver.must("cnMemMap", address, 3 * page, nothing, physical, nothing);
    driver.must("cnMemSetAccess", address, 3 * page, grant, std::size_t{1});
    EXPECT_EQ(oarlock_fake_count(vendor, "uncached_grants"), cache == 0 ? 1 : 0);
    if (cache == 3) library.must("cnrtMemset", address, 0, bytes);
    Floats seen = {1};
    library.must("cnrtMemcpy", &seen, address, bytes, 2);
    EXPECT_THAT(seen, Each(0));
    EXPECT_NE(driver.call("cnMemSetAccess", address, 3 * page, to_peer, std::size_t{1}), 0);
    EXPECT_THAT(take_violations(), HasSubstr("only the owner"));
    driver.must("cnMemUnmap", address, 3 * page);
  }
}

TEST_F(FakeCambricon, ACallbackMayNotCallTheRuntime) {
  void* queue = library.make("cnrtQueueCreate");
  void (*callback)(void*) = [](void* runtime) {
    static_cast<Library*>(runtime)->call("cnrtSetDevice", 0);
  };
  library.must("cnrtInvokeHostFunc", queue, callback, &library);
  library.must("cnrtQueueSync", queue);
  EXPECT_THAT(take_violations(), HasSubstr("from a host callback"));
}

struct FakeKunlun : Fake {
  FakeKunlun() : Fake("kunlun", "kunlun/libxpurt.so.2") {}
};

TEST_F(FakeKunlun, AddressesRepeatAcrossDevicesAndBlockingCopiesWaitForNoStream) {
  library.must("xpu_set_device", 1);
  void* on_other = library.make("xpu_malloc", bytes, 0);
  library.must("xpu_set_device", 0);
  void* memory = library.make("xpu_malloc", bytes, 0);
  EXPECT_EQ(memory, on_other);

  const Floats sent = {1, 2, 3, 4};
  Floats seen = {};
  library.must("xpu_memcpy_async", memory, &sent, bytes, 1, null);
  library.must("xpu_memcpy", &seen, memory, bytes, 0);
  EXPECT_NE(seen, sent);
  library.must("xpu_wait", null);
  library.must("xpu_memcpy", &seen, memory, bytes, 0);
  EXPECT_EQ(seen, sent);
  library.must("xpu_free", memory);
  library.must("xpu_set_device", 1);
  library.must("xpu_free", on_other);
}

struct FakeSophgo : Fake {
  struct Memory {
    std::uint64_t address;
    std::uint32_t reserved, file, flags, size;
  };
  FakeSophgo()
      : Fake("sophgo", "sophgo/libbmlib.so.0"), handle(library.make("bm_dev_request", 0)) {}
  void* handle;
};

TEST_F(FakeSophgo, OneHeapBoundsAnAllocation) {
  Memory memory = {};
  EXPECT_EQ(library.call("bm_malloc_device_byte", handle, &memory, 600U << 20), 5);
  EXPECT_EQ(library.call("bm_malloc_device_byte", handle, &memory, 500U << 20), 0);
}

TEST_F(FakeSophgo, FlagsTheFreeOfAView) {
  Memory memory = {};
  library.must("bm_malloc_device_byte", handle, &memory, 16U);
  library.call<void>("bm_free_device", handle,
                     library.call<Memory>("bm_mem_from_device", memory.address, 16U));
  EXPECT_THAT(take_violations(), HasSubstr("freeing a view"));
}

struct FakeOpenCl : Fake {
  FakeOpenCl() : Fake("opencl", "opencl/libOpenCL.so.1") {}
};

TEST_F(FakeOpenCl, FlagsAnEventThatIsPolledBeforeAFlush) {
  void *platform = nullptr, *device = nullptr, *event = nullptr;
  if (library.call("clGetPlatformIDs", 1, &platform, null) != 0 ||
      library.call("clGetDeviceIDs", platform, std::uint64_t{0xffffffff}, 1, &device, null) != 0) {
    GTEST_SKIP() << "there is no OpenCL device";
  }
  void* context = library.call<void*>("clCreateContext", null, 1, &device, null, null, null);
  void* queue =
      library.call<void*>("clCreateCommandQueue", context, device, std::uint64_t{0}, null);
  library.must("clEnqueueMarkerWithWaitList", queue, 0, null, &event);
  int status = 0;
  const auto poll = [&] {
    library.must("clGetEventInfo", event, 0x11d3, sizeof(status), &status, null);
  };
  poll();
  EXPECT_THAT(take_violations(), HasSubstr("before a flush"));
  library.must("clFinish", queue);
  poll();
  library.must("clReleaseEvent", event);
  library.must("clReleaseCommandQueue", queue);
  library.must("clReleaseContext", context);
  EXPECT_EQ(oarlock_fake_live(vendor, nullptr), 0);
}

}  // namespace
}  // namespace fakes_test
