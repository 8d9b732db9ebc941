// Memory, copies, adoption and failures, seen from the driver's side.

#include <functional>
#include <numeric>
#include <thread>

#include "cuda/fixture.hpp"

namespace oarlock::test {
namespace {

void* as_pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

TEST_F(Cuda, ACachedAllocationAndItsFreeMakeNoDriverCall) {
  const Stream stream(gpu);
  const auto cycle = [&] {
    for (const std::size_t bytes : {std::size_t{0}, std::size_t{100}, mib, 30 * mib}) {
      const Buffer first = stream.allocate(bytes), second = stream.allocate(bytes);
    }
  };
  for (int warm = 0; warm < 3; ++warm) cycle();
  EXPECT_EQ(calls_during(nullptr, cycle), 0);
}

TEST_F(Cuda, AnOperationIsItsOwnDriverCallAndTheContextCheck) {
  const DeviceGuard guard(gpu);
  const Stream stream(gpu);
  const Kernel saxpy = fake_kernel(gpu, "saxpy");
  const Buffer x = stream.allocate(64), y = stream.allocate(64), pinned = stream.allocate_host(64);
  EXPECT_EQ(calls_during(nullptr, [&] { stream.fill(x, 1.5F); }), 2);
  EXPECT_EQ(calls_during(nullptr, [&] { stream.copy(y, x); }), 2);
  EXPECT_EQ(calls_during(nullptr, [&] { stream.launch(saxpy, {}, 16, 2.F, reads(x), writes(y)); }),
            2);
  EXPECT_EQ(calls_during(nullptr, [&] { stream.copy(pinned, y); }), 2);
  EXPECT_EQ(calls_during(nullptr, [&] { stream.copy(x, y, {4, 8, 16, 16}); }), 2);
  stream.synchronize();
  EXPECT_EQ(pinned.host<const float>()[15], 4.5F);
}

TEST_F(Cuda, WaitingForAStreamThatIsAlreadyFollowedCostsNoCall) {
  const Stream first(gpu), second(gpu);
  first.submit({}, [](Task&) {});
  EXPECT_GT(calls_during(nullptr, [&] { second.wait(first); }), 0);
  EXPECT_EQ(calls_during(nullptr, [&] { second.wait(first); }), 0);
}

TEST_F(Cuda, ALargeFillWithAnAwkwardPatternTakesFewCalls) {
  const Stream stream(gpu);
  const Buffer buffer = stream.allocate(3 * mib + 24);
  const View odd = buffer.slice(3, 3 * mib + 8);
  constexpr std::uint64_t pattern = 0x0102030405060708;
  stream.zero(buffer);
  EXPECT_LT(calls_during(nullptr, [&] { stream.fill(odd, pattern); }), 20);
  EXPECT_THAT(downloaded<std::uint64_t>(stream, odd), Each(pattern));
  EXPECT_THAT(downloaded<char>(stream, buffer.slice(3 * mib + 11, 13)), Each(0));
}

TEST_F(Cuda, ALargeUploadGoesThroughABoundedAmountOfPinnedMemory) {
  const Stream stream(gpu);
  std::vector<std::uint32_t> values(32 * mib);
  std::iota(values.begin(), values.end(), 0);
  const Buffer buffer = uploaded(stream, values);
  EXPECT_TRUE(downloaded<std::uint32_t>(stream, buffer) == values);
  EXPECT_GT(oarlock_fake_live("cuda", "pinned"), 0);
  EXPECT_LE(oarlock_fake_live("cuda", "pinned"), 5);  // segments of 20 MiB
}

TEST_F(Cuda, APeerReachesMemoryMappedBeforeAndAfterItFirstAsked) {
  const Stream owner(gpu);
  const Buffer early = uploaded<float>(owner, {2});
  for (int life = 0; life < 2; ++life) {
    {
      const Stream peer(other_gpu);
      const Kernel saxpy = fake_kernel(other_gpu, "saxpy");
      const Buffer sum = uploaded<float>(peer, {0});
      peer.wait(owner);
      peer.launch(saxpy, {}, 1, 1.F, reads(early), writes(sum));
      const Buffer late = Pool(gpu).allocate(owner, 4);
      owner.fill(late, 5.F);
      peer.wait(owner);
      peer.launch(saxpy, {}, 1, 1.F, reads(late), writes(sum));
      EXPECT_THAT(downloaded<float>(peer, sum), ElementsAre(7));
    }
    other_gpu.reset();
  }
}

TEST_F(Cuda, ACopyBetweenPeersIsOneDriverCopy) {
  const Stream source(gpu), destination(other_gpu);
  const Buffer from = uploaded<int>(source, {1, 2, 3, 4}), to = destination.allocate(16);
  destination.wait(source);
  EXPECT_EQ(calls_during("cuMemcpyPeerAsync", [&] { destination.copy(to, from); }), 1);
  EXPECT_EQ(calls_during("cuMemcpy2DAsync", [&] { destination.copy(to, from, {2, 4, 4, 8}); }), 1);
  EXPECT_THAT(downloaded<int>(destination, to), ElementsAre(1, 3, 3, 4));
}

TEST_F(Cuda, TheLibrarysThreadsSleepWhileTheyWaitForTheDevice) {
  const Stream stream(gpu), on_host(Device("cpu"));
  const Buffer buffer = stream.allocate(4);
  const std::function<void()> reasons_to_wait[] = {
      [&] { stream.record().then([](const Error*) {}); },
      [&] { stream.record({.timing = true}).then([](const Error*) {}); },
      [&] { stream.call({}, [] {}); }, [&] { on_host.wait(stream); }};
  for (const auto& give_reason : reasons_to_wait) {
    oarlock_fake_hold("cuda", 0);
    stream.zero(buffer);
    give_reason();
    while (oarlock_fake_waiters("cuda") == 0) std::this_thread::yield();
    EXPECT_EQ(oarlock_fake_count("cuda", "spinning_threads"), 0);
    oarlock_fake_release("cuda", 0);
    stream.synchronize();
    on_host.synchronize();
    while (oarlock_fake_waiters("cuda") != 0) std::this_thread::yield();
  }
}

TEST_F(Cuda, ACallersShortWaitDoesNotSleep) {
  const Stream stream(gpu);
  const Buffer buffer = stream.allocate(4);
  const auto wait_both_ways = [&] {
    stream.zero(buffer);
    const Event event = stream.record();
    stream.zero(buffer);
    event.synchronize();
    stream.synchronize();
  };
  EXPECT_EQ(calls_during("cuEventSynchronize", wait_both_ways), 0);
}

/// Another library's stream and memory on the first GPU.
class CudaNeighbour : public Cuda {
 protected:
  CudaNeighbour() {
    raw.cuDevicePrimaryCtxRetain(&context, 0);
    raw.cuCtxSetCurrent(context);
    raw.cuStreamCreateWithPriority(&native, CU_STREAM_NON_BLOCKING, 0);
    raw.cuMemAlloc(&memory, 1024);
    raw.cuMemHostAlloc(&pinned, 1024, 0);
  }
  void TearDown() override {
    shutdown();
    raw.cuMemFreeHost(pinned);
    raw.cuMemFree(memory);
    raw.cuStreamDestroy(native);
    raw.cuCtxSetCurrent(nullptr);
    raw.cuDevicePrimaryCtxRelease(0);
    Cuda::TearDown();
  }

  CUcontext context = nullptr;
  CUstream native = nullptr;
  CUdeviceptr memory = 0;
  void* pinned = nullptr;
};

TEST_F(CudaNeighbour, SharesItsContextStreamAndMemory) {
  EXPECT_EQ(gpu.native_context(), context);
  raw.cuMemsetD32Async(memory, 11, 256, native);
  const Stream stream = Stream::adopt(gpu, native);
  const Buffer buffer = Buffer::adopt(stream, as_pointer(memory + 8), 8);
  EXPECT_EQ(stream.native(), native);
  EXPECT_THAT(downloaded<int>(stream, buffer), ElementsAre(11, 11));
}

TEST_F(CudaNeighbour, HasItsPinnedMemoryCopiedInPlace) {
  const Stream stream(gpu);
  const Buffer source = stream.allocate(1024);
  const Buffer host = Buffer::adopt(stream, pinned, 1024, {.kind = MemoryKind::host});
  stream.fill(source, 12);
  EXPECT_EQ(calls_during("cuMemcpyDtoHAsync", [&] { stream.copy(host, source); }), 1);
  stream.synchronize();
  EXPECT_EQ(static_cast<int*>(pinned)[255], 12);
  EXPECT_EQ(oarlock_fake_live("cuda", "pinned"), 1);
}

TEST_F(CudaNeighbour, HasOneLegacyStreamUnderEitherName) {
  const Stream by_number = Stream::adopt(gpu, as_pointer(1));
  EXPECT_EQ(Stream::adopt(gpu, nullptr), by_number);
  EXPECT_EQ(Stream::adopt(gpu, as_pointer(1)), by_number);
}

TEST_F(CudaNeighbour, CannotHaveTheWrongThingAdopted) {
  const Stream stream(gpu), elsewhere(other_gpu);
  const auto adopting = [](const Stream& on, void* data, std::size_t bytes) {
    return [=] { static_cast<void>(Buffer::adopt(on, data, bytes)); };
  };
  int ordinary = 0;
  EXPECT_THAT(adopting(stream, &ordinary, 4), FailsWith(ErrorCode::invalid_argument, "host"));
  EXPECT_THAT(adopting(elsewhere, as_pointer(memory), 4),
              FailsWith(ErrorCode::invalid_argument, "cuda:0"));
  EXPECT_THAT(adopting(stream, as_pointer(memory), 4096 * mib),
              FailsWith(ErrorCode::invalid_argument, "left"));
  EXPECT_THAT([&] { static_cast<void>(Stream::adopt(other_gpu, native)); },
              FailsWith(ErrorCode::invalid_argument, "context"));
  EXPECT_THAT([&] { static_cast<void>(Stream::adopt(gpu, as_pointer(per_thread_stream))); },
              FailsWith(ErrorCode::unsupported, "per-thread"));
}

TEST_F(CudaNeighbour, HasOnlyTheMappedPartsOfAReservationAdopted) {
  constexpr std::size_t page = 2 * mib, reserved = 512 * mib;
  // Two pieces, a hole, a piece, and a piece of the other GPU.
  const std::pair<std::size_t, int> pieces[] = {{0, 0}, {1, 0}, {3, 0}, {4, 1}};
  const Stream stream(gpu), keeps_open(other_gpu);
  CUdeviceptr start = 0;
  raw.cuMemAddressReserve(&start, reserved, 0, 0, 0);
  for (const auto& [index, owner] : pieces) {
    const Location location{CU_MEM_LOCATION_TYPE_DEVICE, owner};
    const PhysicalMemory kind{CU_MEM_ALLOCATION_TYPE_PINNED, 0, location, nullptr, 0, 0, {}};
    const Grant grant{location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    PhysicalHandle physical = 0;
    raw.cuMemCreate(&physical, page, &kind, 0);
    raw.cuMemMap(start + index * page, page, 0, physical, 0);
    raw.cuMemRelease(physical);
    raw.cuMemSetAccess(start + index * page, page, &grant, 1);
  }
  const auto adopting = [&](std::size_t offset, std::size_t bytes) {
    return [=] { static_cast<void>(Buffer::adopt(stream, as_pointer(start + offset), bytes)); };
  };
  EXPECT_NO_THROW(adopting(8, 2 * page - 8)());
  EXPECT_NO_THROW(adopting(3 * page, page)());
  for (const std::size_t bytes : {2 * page + 1, 4 * page, reserved}) {
    EXPECT_THAT(adopting(0, bytes), FailsWith(ErrorCode::invalid_argument, "4194304 left"));
  }
  EXPECT_THAT(adopting(2 * page, 1), FailsWith(ErrorCode::invalid_argument, "not mapped"));
  EXPECT_THAT(adopting(3 * page, 2 * page), FailsWith(ErrorCode::invalid_argument, "2097152 left"));
  for (const auto& piece : pieces) raw.cuMemUnmap(start + piece.first * page, page);
  raw.cuMemAddressFree(start, reserved);
}

TEST_F(CudaNeighbour, MemoryFreedBeforeItsCaptureIsOutOfReachAndTheErrorSaysSo) {
  const auto begin =
      reinterpret_cast<int (*)(CUstream, int)>(driver_symbol("cuStreamBeginCapture", 10010));
  const auto end =
      reinterpret_cast<int (*)(CUstream, void**)>(driver_symbol("cuStreamEndCapture", 10000));
  const auto destroy = reinterpret_cast<int (*)(void*)>(driver_symbol("cuGraphDestroy", 10000));
  const Stream captured = Stream::adopt(gpu, native), beside(gpu);
  constexpr std::size_t all = 4 << 20;
  const Pool pool(gpu, {.limit_bytes = all});
  static_cast<void>(pool.allocate(captured, all));
  ASSERT_EQ(begin(native, 0), 0);
  const std::int64_t markers = calls("cuEventRecord");
  EXPECT_THAT([&] { static_cast<void>(pool.allocate(beside, all)); },
              FailsWith(ErrorCode::out_of_memory, "being captured"));
  EXPECT_EQ(calls("cuEventRecord"), markers);

  void* graph = nullptr;
  ASSERT_EQ(end(native, &graph), 0);
  destroy(graph);
  EXPECT_EQ(pool.allocate(beside, all).size(), all);
}

TEST_F(CudaNeighbour, KeepsItsGraphCaptureWhileOtherStreamsWork) {
  const auto begin =
      reinterpret_cast<int (*)(CUstream, int)>(driver_symbol("cuStreamBeginCapture", 10010));
  const auto end =
      reinterpret_cast<int (*)(CUstream, void**)>(driver_symbol("cuStreamEndCapture", 10000));
  const auto destroy = reinterpret_cast<int (*)(void*)>(driver_symbol("cuGraphDestroy", 10000));
  const Stream captured = Stream::adopt(gpu, native);
  const Buffer buffer = captured.allocate(4);
  ASSERT_EQ(begin(native, 0), 0);

  EXPECT_THAT([&] { captured.zero(buffer); }, FailsWith(ErrorCode::unsupported, "captur"));
  EXPECT_THAT([&] { static_cast<void>(captured.allocate(4)); }, FailsWith(ErrorCode::unsupported));
  const Stream beside(gpu);
  const Buffer grown = Pool(gpu).allocate(beside, 4);
  beside.fill(grown, 8);
  EXPECT_THAT(downloaded<int>(beside, grown), ElementsAre(8));
  const std::int64_t streams_destroyed = calls("cuStreamDestroy");
  {
    const Stream dropped(gpu);
    dropped.submit({}, [](Task& task) {
      for (const char* library : {"cublas", "cublaslt", "cudnn"})
        static_cast<void>(task.handle(library));
    });
  }
  while (calls("cuStreamDestroy") == streams_destroyed) std::this_thread::yield();

  void* graph = nullptr;
  ASSERT_EQ(end(native, &graph), 0);
  destroy(graph);
  captured.zero(buffer);
  EXPECT_THAT(downloaded<int>(captured, buffer), ElementsAre(0));
}

TEST(CudaFailure, ACrashedKernelLosesItsDeviceAloneAndLeaksNothing) {
  if (ran_in_fresh_process({"OARLOCK_FAKE=strict=1"})) return;
  {
    const Stream stream(Device("cuda:0")), healthy(Device("cuda:1"));
    const Buffer buffer = stream.allocate(mib), kept = uploaded<int>(healthy, {1});
    stream.launch(fake_kernel(stream.device(), "trap"), {});
    EXPECT_THAT([&] { stream.synchronize(); }, FailsWith(ErrorCode::device_lost, "cuda:0"));
    stream.clear_error();
    EXPECT_THAT([&] { downloaded<int>(stream, buffer); }, FailsWith(ErrorCode::device_lost));
    EXPECT_THAT(downloaded<int>(healthy, kept), ElementsAre(1));
  }
  shutdown();
  EXPECT_EQ(oarlock_fake_live("cuda", nullptr), 0);
}

void use_everything(Device gpu, Device peer) {
  const Stream stream(gpu, {.priority = Priority::high}), other(peer);
  const Buffer x = uploaded<float>(stream, {1, 2, 3, 4}), y = stream.allocate(16);
  const Buffer far = other.allocate(16);
  const Kernel saxpy = fake_kernel(gpu, "saxpy");
  gemm(stream, {y, 2, 2}, {x, 2, 2}, {x, 2, 2});
  stream.launch(saxpy, {}, 4, 1.F, reads(x), writes(y));
  other.wait(stream);
  other.copy(far, y);
  const std::vector<float> result = downloaded<float>(other, far);
  EXPECT_THAT(result, ElementsAre(8, 12, 18, 26));
}

TEST_F(Cuda, AFailureOfAnyCallIsAnErrorOrHarmlessAndLeaksNothing) {
  use_everything(gpu, other_gpu);
  shutdown();
  for (const char* function : {"cuDevicePrimaryCtxRetain",
                               "cuStreamCreateWithPriority",
                               "cuMemAddressReserve",
                               "cuMemCreate",
                               "cuMemMap",
                               "cuMemSetAccess",
                               "cuMemHostAlloc",
                               "cuMemcpyHtoDAsync",
                               "cuMemcpyDtoHAsync",
                               "cuMemcpyPeerAsync",
                               "cuEventCreate",
                               "cuEventRecord",
                               "cuStreamWaitEvent",
                               "cuModuleLoadDataEx",
                               "cuModuleGetFunction",
                               "cuLaunchKernel",
                               "cuCtxEnablePeerAccess",
                               "cublasCreate",
                               "cublasSetStream",
                               "cublasSetWorkspace",
                               "cublasGemmEx"}) {
    for (const auto failure : {OARLOCK_FAKE_OUT_OF_MEMORY, OARLOCK_FAKE_ERROR}) {
      for (int nth = 1;; ++nth) {
        SCOPED_TRACE(std::string(function) + ", call " + std::to_string(nth));
        oarlock_fake_fail("cuda", function, nth, failure);
        try {
          use_everything(gpu, other_gpu);
        } catch (const Error& error) {
          EXPECT_THAT(error.code(), AnyOf(ErrorCode::out_of_memory, ErrorCode::vendor));
        }
        const bool struck = oarlock_fake_failed_call("cuda") != nullptr;
        oarlock_fake_fail("cuda", nullptr, 0, failure);
        shutdown();
        ASSERT_EQ(oarlock_fake_live("cuda", nullptr), 0);
        ASSERT_TRUE(struck || nth > 1);
        if (!struck) break;
      }
    }
  }
}

}  // namespace
}  // namespace oarlock::test
