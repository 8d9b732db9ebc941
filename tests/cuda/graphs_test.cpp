// The driver's graphs: what a replay costs, tasks in a capture, and other threads beside one.
#include <future>
#include <thread>

#include "fixture.hpp"

namespace oarlock::test {
namespace {

class CudaGraphs : public Cuda {
 protected:
  /// Calls `during` on the thread that captures, between two fills of one vendor graph.
  template <class During>
  void expect_one_graph_around(const During& during) {
    const Stream stream(gpu);
    const Buffer target = stream.allocate(8);
    Recording recording(gpu);
    recording.stream().fill(target, 1);
    recording.stream().submit({}, [&](Task& /*task*/) { during(); });
    recording.stream().fill(target.slice(4, 4), 2);
    const Graph graph = recording.finish();
    EXPECT_EQ(graph.info().vendor_graphs, 1);
    stream.replay(graph);
    EXPECT_THAT(downloaded<int>(stream, target), ElementsAre(1, 2));
  }
};

TEST_F(CudaGraphs, ThreeHundredLaunchesAreOneCallBesideTheContextCheck) {
  const Stream stream(gpu);
  const Kernel saxpy = fake_kernel(gpu, "saxpy");
  const Buffer x = stream.allocate(4), y = stream.allocate(4);
  stream.fill(x, 1.F);
  stream.zero(y);
  Recording recording(gpu);
  for (int i = 0; i < 300; ++i) recording.stream().launch(saxpy, {}, 1, 2.F, reads(x), writes(y));
  const Graph graph = recording.finish();
  stream.replay(graph);
  stream.synchronize();
  {
    const DeviceGuard guard(gpu);
    const std::int64_t launches = calls("cuGraphLaunch"), checks = calls("cuCtxGetCurrent");
    const std::int64_t all = calls_during(nullptr, [&] {
      for (int i = 0; i < 5; ++i) stream.replay(graph);
    });
    EXPECT_EQ(calls("cuGraphLaunch") - launches, 5);
    EXPECT_EQ(calls("cuCtxGetCurrent") - checks, 5);
    EXPECT_EQ(all, 10);
  }
  EXPECT_THAT(downloaded<float>(stream, y), ElementsAre(6 * 300 * 2.F));
}

TEST_F(CudaGraphs, TasksOnTwoBranchesUseCublasWithWorkspacesOfTheGraphs) {
  const Stream stream(gpu);
  ASSERT_TRUE(gpu.library_version("cublas"));
  const RawCublas cublas{"libcublas.so.13"};
  const Buffer factor = stream.allocate(4), results = stream.allocate(512);
  int runs = 0;
  Recording recording(gpu);
  for (const int branch : {0, 1}) {
    const View result = results.slice(256 * branch, 4), input = factor;
    recording.stream(branch).submit({reads(input), writes(result)}, [=, &runs](Task& task) {
      const float one = 1, zero = 0;
      ++runs;
      cublas.cublasGemmEx(task.handle("cublas"), CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one,
                          task.data(input), CUDA_R_32F, 1, task.data(input), CUDA_R_32F, 1, &zero,
                          task.data(result), CUDA_R_32F, 1, CUBLAS_COMPUTE_32F,
                          CUBLAS_GEMM_DEFAULT);
    });
  }
  const Graph graph = recording.finish();
  EXPECT_EQ(graph.info().vendor_graphs, 1);
  for (const float value : {2.F, 3.F}) {
    stream.fill(factor, value);
    stream.replay(graph);
    const std::vector<float> squares = downloaded<float>(stream, results);
    EXPECT_THAT((std::array{squares[0], squares[64]}), Each(value * value));
  }
  EXPECT_EQ(runs, 2);
  EXPECT_EQ(oarlock_fake_count("cuda", "allocation_nodes"), 0);
}

TEST_F(CudaGraphs, GraphsThatShareMemoryShareOneWorkspaceWhichOutlastsTheFirst) {
  const Stream stream(gpu);
  const Pool pool(gpu);
  const Buffer factor = stream.allocate(4), square = stream.allocate(4);
  const auto record = [&](std::optional<Graph> other) {
    Recording recording(gpu, {.share_memory = std::move(other), .pool = pool});
    gemm(recording.stream(), {square, 1, 1}, {factor, 1, 1}, {factor, 1, 1});
    return recording.finish();
  };
  std::optional<Graph> first = record({});
  const std::uint64_t workspace = pool.stats().in_use_bytes;
  EXPECT_GT(workspace, 0);
  std::optional<Graph> second = record(first);
  first.reset();
  EXPECT_EQ(pool.stats().in_use_bytes, workspace);
  EXPECT_EQ(pool.stats().peak_in_use_bytes, workspace);

  stream.fill(factor, 3.F);
  stream.replay(*second);
  EXPECT_THAT(downloaded<float>(stream, square), Each(9.F));
  second.reset();
  pool.trim();
  EXPECT_EQ(pool.stats().in_use_bytes, 0);
}

TEST_F(CudaGraphs, ATaskThatSpoilsTheCaptureRunsBetweenTwoGraphs) {
  oarlock_fake_set("cuda", "strict=0");
  for (const bool notices : {false, true}) {
    const Stream stream(gpu);
    const Buffer target = stream.allocate(12);
    const View middle = target.slice(4, 4);
    Recording recording(gpu);
    recording.stream().fill(target, 1);
    recording.stream().submit({writes(middle)}, [&](Task& task) {
      auto* native = static_cast<CUstream>(task.native_stream());
      raw.cuMemsetD32Async(reinterpret_cast<CUdeviceptr>(task.data(middle)), 2, 1, native);
      const int status = raw.cuStreamSynchronize.unchecked(native);
      if (notices) raw.cuStreamSynchronize.check(status);
    });
    recording.stream().copy(target.slice(8, 4), middle);
    const Graph graph = recording.finish();
    EXPECT_EQ(graph.info().vendor_graphs, 2);
    stream.replay(graph);
    EXPECT_THAT(downloaded<int>(stream, target), ElementsAre(1, 2, 2));
  }
  EXPECT_EQ(oarlock_fake_violations("cuda"), 2);  // the task's own
  oarlock_fake_reset("cuda");
  oarlock_fake_set("cuda", "strict=1");
}

TEST_F(CudaGraphs, AnotherThreadAllocatesFreesAndDropsThingsDuringACapture) {
  const auto churn = [&] {
    for (const PoolOptions& options : {PoolOptions{}, PoolOptions{.virtual_memory = false},
                                       PoolOptions{.kind = MemoryKind::host}}) {
      const Stream stream(gpu);
      const Pool pool(gpu, options);
      {
        const Buffer buffer = pool.allocate(stream, mib);
        stream.zero(buffer);
      }
      stream.launch(fake_kernel(gpu, "empty"), {});
      stream.submit({}, [](Task& task) { static_cast<void>(task.handle("cublas")); });
      stream.synchronize();
      pool.trim();
      EXPECT_EQ(pool.stats().reserved_bytes, 0);
    }
    gpu.synchronize();
  };
  const std::int64_t frees = calls("cuMemFreeHost");
  expect_one_graph_around([&] { std::async(std::launch::async, churn).get(); });
  EXPECT_GT(calls("cuMemFreeHost"), frees);
}

TEST_F(CudaGraphs, AnAllocationWaitsForMemoryWhoseReleaseTheCaptureHoldsUp) {
  const Stream stream(gpu);
  const Pool first(gpu, {.virtual_memory = false}), second(gpu, {.virtual_memory = false});
  const std::size_t most = gpu.memory().driver_total_bytes / 3 * 2;
  static_cast<void>(first.allocate(stream, most));
  std::future<Buffer> allocated;
  expect_one_graph_around([&] {
    const std::int64_t before = calls("cuMemAlloc");
    allocated = std::async(std::launch::async, [&] {
      first.trim();
      return second.allocate(stream, most);
    });
    while (calls("cuMemAlloc") == before) std::this_thread::yield();
  });
  EXPECT_EQ(allocated.get().size(), most);
}

TEST_F(CudaGraphs, ACopyFromAPeerIsAStepBetweenGraphs) {
  const Stream stream(gpu), far(other_gpu);
  const Buffer away = far.allocate(4), target = stream.allocate(12);
  far.fill(away, 5);
  stream.wait(far);
  Recording recording(gpu);
  recording.stream().zero(target);
  recording.stream().copy(target.slice(0, 4), away);
  recording.stream().copy(target.slice(4, 4), target.slice(0, 4));
  const Graph graph = recording.finish();
  EXPECT_EQ(graph.info().vendor_graphs, 2);
  stream.replay(graph);
  EXPECT_THAT(downloaded<int>(stream, target), ElementsAre(5, 5, 0));
}

}  // namespace
}  // namespace oarlock::test
