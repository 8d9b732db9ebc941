#include <atomic>

#include <oarlock/cpu.hpp>
#include <oarlock/device.hpp>

#include "capi/owned.hpp"

namespace oarlock::test {
namespace {

TEST_F(CApi, ListsAndDescribesDevices) {
  size_t count = 0;
  OarlockDevice* first = nullptr;
  OarlockDevice* by_name = nullptr;
  ASSERT_OK(oarlock_devices_of("cpu", &first, 1, &count));
  ASSERT_OK(oarlock_device_find("CPU", &by_name));
  EXPECT_EQ(count, 1U);
  EXPECT_EQ(first, by_name);
  auto info = tagged<OarlockDeviceInfo>();
  ASSERT_OK(oarlock_device_info(first, &info));
  EXPECT_STREQ(info.id, "cpu:0");
  EXPECT_EQ(info.compute_capability.major, -1);
  EXPECT_EQ(info.warp_size, 0);
  EXPECT_EQ(info.numa_node, Device("cpu").info().numa_node.value_or(-1));
  EXPECT_STREQ(info.pci_address, "");
  const char* library = nullptr;
  ASSERT_OK(oarlock_device_libraries(first, &library, 1, &count));
  EXPECT_EQ(library, Device("cpu").libraries().at(0));
  auto status = tagged<OarlockBackendStatus>();
  ASSERT_OK(oarlock_backend_count(&count));
  ASSERT_OK(oarlock_backend_status(count - 1, &status));
  EXPECT_STREQ(status.name, "sim");
  EXPECT_GT(status.device_count, 0);
}

TEST_F(CApi, FillsCopiesRowsAndMultiplies) {
  const Floats values{1, 2, 3, 4};
  const float half = 0.5F;
  CBuffer result;
  ASSERT_OK(oarlock_stream_allocate(stream, 16, nullptr, result.out()));
  const OarlockView out = oarlock_buffer_view(result);
  ASSERT_OK(oarlock_stream_upload(stream, view, values.data(), sizeof values));
  ASSERT_OK(oarlock_stream_fill(stream, out, &half, sizeof half));
  ASSERT_OK(oarlock_stream_copy_rows(stream, out, view, {2, 4, 8, 4}));
  EXPECT_EQ(downloaded(out), (Floats{1, 0.5, 2, 0.5}));

  const OarlockMatrix a{sizeof a, view, 2, 2, 0, OARLOCK_F32, 0, 0, 0};
  const OarlockMatrix b{sizeof b, view, 2, 2, 0, OARLOCK_F32, 1, 0, 0};
  const OarlockMatrix c{sizeof c, out, 2, 2, 0, OARLOCK_F32, 0, 0, 0};
  ASSERT_OK(oarlock_gemm(stream, &c, &a, &b, 2, 4, nullptr));
  EXPECT_EQ(downloaded(out), (Floats{14, 24, 30, 52}));
}

TEST_F(CApi, MultipliesABatchAndSaysWhichTypesItTakes) {
  const Floats values{1, 2, 3, 4};
  CBuffer result;
  ASSERT_OK(oarlock_stream_allocate(stream, 16, nullptr, result.out()));
  const OarlockView out = oarlock_buffer_view(result);
  ASSERT_OK(oarlock_stream_upload(stream, view, values.data(), sizeof values));
  ASSERT_OK(oarlock_stream_copy(stream, out, view));
  const OarlockMatrix a{sizeof a, view, 1, 2, 0, OARLOCK_F32, 0, 2, 0};
  const OarlockMatrix b{sizeof b, view, 2, 1, 2, OARLOCK_F32, 0, 2, 1};
  const OarlockMatrix c{sizeof c, out, 1, 1, 0, OARLOCK_F32, 0, 2, 0};
  const OarlockGemmOptions options{sizeof options, 0, "diagonal"};
  ASSERT_OK(oarlock_gemm(stream, &c, &a, &b, 1, 0, &options));
  EXPECT_EQ(downloaded(out), (Floats{7, 22, 3, 4}));

  OarlockSupport support = OARLOCK_SUPPORT_NONE;
  const char* provider = nullptr;
  ASSERT_OK(oarlock_gemm_support(device, OARLOCK_F32, OARLOCK_F32, OARLOCK_F32, &support));
  EXPECT_EQ(support, OARLOCK_SUPPORT_NATIVE);
  ASSERT_OK(oarlock_gemm_support(device, OARLOCK_I8, OARLOCK_F32, OARLOCK_F32, &support));
  EXPECT_EQ(support, OARLOCK_SUPPORT_NONE);
  ASSERT_OK(oarlock_gemm_provider(device, OARLOCK_F32, OARLOCK_F32, OARLOCK_F32, &provider));
  EXPECT_STRNE(provider, "");
  EXPECT_EQ(oarlock_gemm_support(device, 99, OARLOCK_F32, OARLOCK_F32, &support),
            OARLOCK_ERROR_INVALID_ARGUMENT);
}

TEST_F(CApi, APoolKeepsToItsLimit) {
  auto options = tagged<OarlockPoolOptions>();
  options.limit_bytes = 4 << 20;
  CPool pool;
  CBuffer large;
  ASSERT_OK(oarlock_pool_create(device, &options, pool.out()));
  EXPECT_EQ(oarlock_pool_allocate(pool, stream, 5 << 20, nullptr, large.out()),
            OARLOCK_ERROR_OUT_OF_MEMORY);
  ASSERT_OK(oarlock_pool_try_allocate(pool, stream, 5 << 20, nullptr, large.out()));
  EXPECT_EQ(static_cast<OarlockBuffer*>(large), nullptr);
  ASSERT_OK(oarlock_pool_try_allocate(pool, stream, 3 << 20, nullptr, large.out()));
  EXPECT_EQ(oarlock_buffer_view(large).size, 3U << 20);
}

TEST_F(CApi, AdoptedMemoryIsReadOnlyOnRequestAndReleased) {
  Floats values{5, 6, 7, 8};
  bool released = false;
  auto options = tagged<OarlockAdoptOptions>();
  options.kind = OARLOCK_MEMORY_HOST;
  options.read_only = 1;
  options.release = [](void* flag) { *static_cast<bool*>(flag) = true; };
  options.release_data = &released;
  CBuffer adopted;
  ASSERT_OK(oarlock_buffer_adopt(stream, values.data(), sizeof values, &options, adopted.out()));
  EXPECT_EQ(oarlock_stream_zero(stream, oarlock_buffer_view(adopted)),
            OARLOCK_ERROR_INVALID_ARGUMENT);
  ASSERT_OK(oarlock_stream_copy(stream, view, oarlock_buffer_view(adopted)));
  adopted.out();
  EXPECT_EQ(downloaded(view), values);
  ASSERT_OK(oarlock_stream_synchronize(stream, OARLOCK_FOREVER));
  EXPECT_TRUE(released);
}

TEST_F(CApi, EventsCallBackAndTime) {
  CEvent start;
  CEvent end;
  OarlockStatus heard = -1;
  int64_t nanoseconds = -1;
  const OarlockEventOptions timed{sizeof timed, 1};
  ASSERT_OK(oarlock_stream_record(stream, &timed, start.out()));
  ASSERT_OK(oarlock_stream_record(stream, &timed, end.out()));
  const auto hear = [](OarlockStatus status, const char*, void* data) {
    *static_cast<OarlockStatus*>(data) = status;
  };
  ASSERT_OK(oarlock_event_then(end, hear, &heard, nullptr));
  ASSERT_OK(oarlock_stream_synchronize(stream, OARLOCK_FOREVER));
  ASSERT_OK(oarlock_event_since(end, start, &nanoseconds));
  EXPECT_EQ(heard, OARLOCK_OK);
  EXPECT_GE(nanoseconds, 0);
}

TEST_F(CApi, TheCheckerNamesTheLinesOfAnAccessAndOfACall) {
  CStream other;
  ASSERT_OK(oarlock_stream_create(device, nullptr, other.out()));
  const OarlockAccess access = OARLOCK_WRITES(view);
  ASSERT_OK(oarlock_set_race_checking(1));
  ASSERT_OK(oarlock_stream_call(
      stream, &access, 1, [](void*) { return 0; }, nullptr, nullptr, nullptr));
  EXPECT_EQ(OARLOCK_HERE(oarlock_stream_zero(other, view)), OARLOCK_ERROR_RACE);
  for (const int line : {access.line, __LINE__ - 1}) {
    EXPECT_THAT(oarlock_last_error(),
                ::testing::HasSubstr("capabilities_test.cpp:" + std::to_string(line)));
  }
  ASSERT_OK(oarlock_set_race_checking(0));
}

TEST_F(CApi, AGuardSetsTheThreadsContext) {
  Owned<OarlockContext, oarlock_context_destroy> own;
  Owned<OarlockContext, oarlock_context_destroy> current;
  Owned<OarlockGuard, oarlock_guard_destroy> guard;
  int32_t compute = 0;
  int32_t transfer = 0;
  const OarlockContextOptions options{sizeof options, 3, -1, nullptr};
  ASSERT_OK(oarlock_context_create(device, &options, own.out()));
  ASSERT_OK(oarlock_context_guard(own, guard.out()));
  ASSERT_OK(oarlock_current_context(device, current.out()));
  ASSERT_OK(oarlock_context_stream_counts(current, &compute, &transfer));
  EXPECT_EQ(std::pair(compute, transfer), std::pair(3, 0));
  guard.out();
  ASSERT_OK(oarlock_current_context(device, current.out()));
  ASSERT_OK(oarlock_context_stream_counts(current, &compute, &transfer));
  EXPECT_EQ(std::pair(compute, transfer), std::pair(1, 2));
}

TEST_F(CApi, AHandleGivesBackItsOptionsAndItsIdentity) {
  Owned<OarlockThreadPool, oarlock_thread_pool_destroy> threads;
  ASSERT_OK(oarlock_thread_pool_create(nullptr, threads.out()));
  const OarlockStreamOptions given{sizeof given, "decode", threads, OARLOCK_PRIORITY_HIGH};
  auto found = tagged<OarlockStreamOptions>();
  ASSERT_OK(oarlock_stream_create(device, &given, stream.out()));
  ASSERT_OK(oarlock_stream_options(stream, &found));
  EXPECT_STREQ(found.name, "decode");
  EXPECT_EQ(found.priority, OARLOCK_PRIORITY_HIGH);
  std::array<size_t, 3> identities{};
  ASSERT_OK(oarlock_thread_pool_identity(threads, &identities[0]));
  ASSERT_OK(oarlock_thread_pool_identity(found.threads, &identities[1]));
  ASSERT_OK(oarlock_thread_pool_create(nullptr, threads.out()));
  ASSERT_OK(oarlock_thread_pool_identity(threads, &identities[2]));
  oarlock_thread_pool_destroy(found.threads);
  EXPECT_EQ(identities[0], identities[1]);
  EXPECT_NE(identities[0], identities[2]);
}

TEST_F(CApi, NamesItsEnumerators) {
  EXPECT_STREQ(oarlock_feature_name(OARLOCK_FEATURE_GEMM), "gemm");
  EXPECT_STREQ(oarlock_feature_name(oarlock_feature_count()), "unknown");
  EXPECT_STREQ(oarlock_data_type_name(OARLOCK_BF16), "bf16");
  EXPECT_STREQ(oarlock_power_mode_name(-1), "unknown");
  EXPECT_STREQ(oarlock_status_name(OARLOCK_ERROR_INTERRUPTED), "interrupted");
}

TEST_F(CApi, AnInterruptedDownloadLeavesTheCallersMemoryAloneAndTheStreamUsable) {
  std::atomic<bool> open{false};
  const auto hold = [](void* gate) {
    static_cast<std::atomic<bool>*>(gate)->wait(false);
    return 0;
  };
  Floats values{1, 2, 3, 4};
  Owned<OarlockGuard, oarlock_guard_destroy> guard;
  ASSERT_OK(oarlock_stream_zero(stream, view));
  ASSERT_OK(oarlock_stream_call(stream, nullptr, 0, hold, &open, nullptr, nullptr));
  ASSERT_OK(oarlock_interrupt_guard([](void*) { return 1; }, nullptr, nullptr, guard.out()));
  EXPECT_EQ(oarlock_stream_download(stream, values.data(), sizeof values, view),
            OARLOCK_ERROR_INTERRUPTED);
  guard.out();
  open = true;
  open.notify_all();
  EXPECT_EQ(downloaded(view), Floats{});
  EXPECT_EQ(values, (Floats{1, 2, 3, 4}));
}

TEST_F(CApi, LocalRanksReduce) {
  const std::array devices{device, device};
  std::array<OarlockCommunicator*, 2> ranks{};
  CStream other;
  CBuffer second;
  const Floats values{1, 2, 3, 4};
  ASSERT_OK(oarlock_communicator_local(devices.data(), 2, nullptr, ranks.data()));
  ASSERT_OK(oarlock_stream_create(device, nullptr, other.out()));
  ASSERT_OK(oarlock_stream_allocate(other, 16, nullptr, second.out()));
  const std::array<OarlockStream*, 2> streams{stream, other};
  const std::array views{view, oarlock_buffer_view(second)};
  for (std::size_t rank = 0; rank < 2; ++rank) {
    ASSERT_OK(oarlock_stream_upload(streams[rank], views[rank], values.data(), sizeof values));
    ASSERT_OK(oarlock_communicator_all_reduce(ranks[rank], streams[rank], views[rank], views[rank],
                                              OARLOCK_F32, OARLOCK_PRODUCT));
  }
  EXPECT_EQ(downloaded(views[1], other), (Floats{1, 4, 9, 16}));
  for (OarlockCommunicator* rank : ranks) oarlock_communicator_destroy(rank);
}

TEST_F(CApi, LaunchesAKernelOnTheFakeDriver) {
  OarlockDevice* cuda = nullptr;
  if (oarlock_device_find("cuda", &cuda) != OARLOCK_OK) GTEST_SKIP() << "run it through ctest";
  Owned<OarlockProgram, oarlock_program_destroy> program;
  Owned<OarlockKernel, oarlock_kernel_destroy> kernel;
  CBuffer sums;
  const std::string image =
      ".version 8.0\n.visible .entry saxpy(\n.param .u32 n,\n.param .f32 a,\n.param .u64 "
      "x,\n.param .u64 y\n)\n{\nret;\n}\n";
  const Floats values{1, 2, 3, 4};
  ASSERT_OK(oarlock_stream_create(cuda, nullptr, stream.out()));
  ASSERT_OK(oarlock_stream_allocate(stream, 16, nullptr, buffer.out()));
  ASSERT_OK(oarlock_stream_allocate(stream, 16, nullptr, sums.out()));
  const OarlockAccess x = OARLOCK_READS(oarlock_buffer_view(buffer));
  const OarlockAccess y = OARLOCK_WRITES(oarlock_buffer_view(sums));
  ASSERT_OK(oarlock_stream_upload(stream, x.view, values.data(), sizeof values));
  ASSERT_OK(oarlock_stream_copy(stream, y.view, x.view));
  ASSERT_OK(oarlock_program_load(cuda, image.data(), image.size(), program.out()));
  ASSERT_OK(oarlock_program_kernel(program, "saxpy", kernel.out()));
  uint64_t threads = 0;
  ASSERT_OK(oarlock_kernel_max_group_size(kernel, &threads));
  EXPECT_EQ(threads, 1024U);
  const int count = 4;
  const float scale = 10;
  const std::array<OarlockKernelArgument, 4> arguments{
      {{nullptr, &count, 4}, {nullptr, &scale, 4}, {&x, nullptr, 0}, {&y, nullptr, 0}}};
  const OarlockLaunchShape shape{sizeof shape, {1, 1, 1}, {4, 1, 1}, 0};
  ASSERT_OK(oarlock_stream_launch(stream, kernel, &shape, arguments.data(), 4, nullptr, 0));
  EXPECT_EQ(downloaded(y.view), (Floats{11, 22, 33, 44}));
}

TEST_F(CApi, PlacesThreadsOnAChangedTopologyAndRunsLoops) {
  Owned<OarlockTopology, oarlock_topology_destroy> topology;
  Owned<OarlockTopology, oarlock_topology_destroy> changed;
  Owned<OarlockPlacement, oarlock_placement_destroy> placement;
  Owned<OarlockThreadPool, oarlock_thread_pool_destroy> pool;
  auto info = tagged<OarlockTopologyInfo>();
  ASSERT_OK(oarlock_topology_host(topology.out()));
  ASSERT_OK(oarlock_topology_info(topology, &info));
  EXPECT_EQ(info.cpu_count, cpu::Topology::host().cpus.size());
  EXPECT_EQ(info.features[cpu::Topology::host().features.size()], nullptr);
  ASSERT_OK(oarlock_topology_with_kind(topology, info.kind_count - 1, "mine", {1, 2, 3, 4},
                                       changed.out()));
  ASSERT_OK(oarlock_place(changed, OARLOCK_POWER_LOW, 1, 0, placement.out()));
  EXPECT_EQ(placement->cpu_count, 1U);
  EXPECT_EQ(placement->caches.l2, 3U);

  std::atomic<size_t> covered{0};
  const auto count = [](size_t begin, size_t end, void* data) {
    *static_cast<std::atomic<size_t>*>(data) += end - begin;
    return 0;
  };
  ASSERT_OK(oarlock_thread_pool_create(nullptr, pool.out()));
  ASSERT_OK(oarlock_thread_pool_parallel_for(pool, 1000, 1, count, &covered));
  EXPECT_EQ(covered, 1000U);
  const auto fail = [](size_t, size_t, void*) {
    return oarlock_fail(OARLOCK_ERROR_VENDOR, "in a loop");
  };
  EXPECT_EQ(oarlock_thread_pool_parallel_for(pool, 1000, 1, fail, nullptr), OARLOCK_ERROR_VENDOR);
  EXPECT_THAT(oarlock_last_error(), ::testing::HasSubstr("in a loop"));
}

}  // namespace
}  // namespace oarlock::test
