// The rules of capture and replay.
#include <gmock/gmock.h>

#include <bit>
#include <thread>

#include "fakes/fixture.hpp"

namespace fakes_test {
namespace {

using testing::Each;
using testing::HasSubstr;

struct CudaGraph : FakeCuda {
  void begin(int mode = 2) { library.must("cuStreamBeginCapture_v2", streams[0], mode); }
  int end() { return library.call("cuStreamEndCapture", streams[0], &graph); }
  void* finish() {
    EXPECT_EQ(end(), 0);
    return library.make("cuGraphInstantiateWithFlags", graph, nothing);
  }
  void set(float value, void* stream) {
    library.must("cuMemsetD32Async", memory[0], std::bit_cast<unsigned>(value), bytes / 4, stream);
  }
  void order(void* first, void* then) {
    library.must("cuEventRecord", event, first);
    library.must("cuStreamWaitEvent", then, event, 0);
  }
  Floats replay(void* executable) {
    library.must("cuGraphLaunch", executable, streams[0]);
    return download(0);
  }

  void* graph = nullptr;
  void* fork = library.make("cuStreamCreate", 1);
  void* event = library.make("cuEventCreate", 2);
};

TEST_F(CudaGraph, FreezesValuesAndReadsMemoryAtEachReplay) {
  void* kernel =
      library.make("cuModuleGetFunction", library.make("cuModuleLoadData", ".version"), "saxpy");
  upload(0, {1, 1, 1, 1});
  int count = 4;
  float scale = 2;
  void* arguments[] = {&count, &scale, &memory[0], &memory[0]};
  begin();
  library.must("cuLaunchKernel", kernel, 1, 1, 1, 4, 1, 1, 0, streams[0], arguments, null);
  void* executable = finish();
  library.must("cuGraphDestroy", graph);
  scale = 100;
  EXPECT_THAT(download(0), Each(1));
  EXPECT_THAT(replay(executable), Each(3));
  EXPECT_THAT(replay(executable), Each(9));
  EXPECT_EQ(oarlock_fake_calls(vendor, "cuLaunchKernel"), 1);
  EXPECT_EQ(oarlock_fake_count(vendor, "replays"), 2);
}

TEST_F(CudaGraph, OnlyAnEdgeOrdersTwoBranches) {
  for (const bool edge : {false, true}) {
    begin();
    order(streams[0], fork);
    set(1, streams[0]);
    if (edge) order(streams[0], fork);
    set(2, fork);
    order(fork, streams[0]);
    EXPECT_THAT(replay(finish()), Each(edge ? 2 : 1));
    std::size_t edges = 9;
    library.must("cuGraphGetEdges", graph, null, null, &edges);
    EXPECT_EQ(edges, edge ? 1 : 0);
  }
}

TEST_F(CudaGraph, EachBreachHasItsCode) {
  begin();
  order(streams[0], fork);
  set(1, fork);
  EXPECT_EQ(end(), 904);
  EXPECT_EQ(library.call("cuEventQuery", event), 907);

  library.must("cuEventRecord", event, fork);
  begin();
  EXPECT_EQ(library.call("cuStreamWaitEvent", streams[0], event, 0), 905);
  EXPECT_EQ(clear(), 901);
  EXPECT_EQ(end(), 901);
  EXPECT_EQ(graph, nullptr);

  begin(0);
  void* more = nullptr;
  std::thread([&] {
    bind(0);
    EXPECT_EQ(library.call("cuMemAlloc_v2", &more, bytes), 900);
    EXPECT_EQ(end(), 908);
  }).join();
  EXPECT_EQ(end(), 901);
  EXPECT_EQ(oarlock_fake_violations(vendor), 5);
  take_violations();
}

TEST_F(CudaGraph, CanBeMadeToRefuse) {
  oarlock_fake_set(vendor, "refuse_graphs=work");
  begin();
  EXPECT_EQ(clear(), 901);
  EXPECT_EQ(end(), 901);
  oarlock_fake_set(vendor, "refuse_graphs=instantiate");
  begin();
  ASSERT_EQ(end(), 0);
  void* executable = nullptr;
  EXPECT_EQ(library.call("cuGraphInstantiateWithFlags", &executable, graph, nothing), 2);
  oarlock_fake_set(vendor, "refuse_graphs=none");
}

TEST_F(CudaGraph, FollowsAnAddressToNewMemoryAndFaultsWithoutAny) {
  const int properties[8] = {1, 0, 1, 0}, grant[3] = {1, 0, 3};
  memory[0] = library.make("cuMemAddressReserve", page, nothing, nothing, nothing);
  const auto commit = [&] {
    library.must("cuMemMap", memory[0], page, nothing,
                 library.make("cuMemCreate", page, properties, nothing), nothing);
    library.must("cuMemSetAccess", memory[0], page, grant, std::size_t{1});
  };
  commit();
  begin();
  set(7, streams[0]);
  void* executable = finish();
  library.must("cuMemUnmap", memory[0], page);
  commit();
  EXPECT_THAT(replay(executable), Each(7));
  library.must("cuMemUnmap", memory[0], page);
  library.must("cuGraphLaunch", executable, streams[0]);
  EXPECT_EQ(library.call("cuStreamSynchronize", streams[0]), 700);
  EXPECT_THAT(take_violations(), HasSubstr("no longer mapped"));
}

TEST_F(CudaGraph, CublasNeedsAWorkspaceForEachBranch) {
  const Library blas("cuda/libcublas.so.13");
  void *handle = blas.make("cublasCreate_v2"), *workspace = library.make("cuMemAlloc_v2", page);
  const float one = 1;
  const auto multiply = [&](void* stream, bool with_workspace) {
    blas.must("cublasSetStream_v2", handle, stream);
    if (with_workspace) blas.must("cublasSetWorkspace_v2", handle, workspace, page);
    blas.must("cublasSgemm_v2", handle, 0, 0, 1, 1, 1, &one, memory[0], 1, memory[0], 1, &one,
              memory[0], 1);
  };
  upload(0, {2, 2, 2, 2});
  begin();
  multiply(streams[0], false);
  EXPECT_EQ(replay(finish())[0], 6);
  EXPECT_EQ(oarlock_fake_count(vendor, "allocation_nodes"), 1);
  begin();
  order(streams[0], fork);
  multiply(streams[0], true);
  multiply(fork, true);
  order(fork, streams[0]);
  EXPECT_EQ(end(), 0);
  EXPECT_THAT(take_violations(), HasSubstr("share a workspace"));
}

TEST_F(CudaGraph, EachReplayOfACollectiveIsCollective) {
  const Library nccl("cuda/libnccl.so.2");
  void *communicators[2], *executables[2];
  nccl.must("ncclCommInitAll", communicators, 2, null);
  for (const int rank : {0, 1}) upload(rank, {1, 1, 1, 1});
  for (void* stream : streams) library.must("cuStreamBeginCapture_v2", stream, 2);
  nccl.must("ncclGroupStart");
  for (const int rank : {0, 1}) {
    nccl.must("ncclAllReduce", memory[rank], memory[rank], bytes / 4, 7, 0, communicators[rank],
              streams[rank]);
  }
  nccl.must("ncclGroupEnd");
  for (const int rank : {0, 1}) {
    bind(rank);
    library.must("cuStreamEndCapture", streams[rank], &graph);
    executables[rank] = library.make("cuGraphInstantiateWithFlags", graph, nothing);
  }
  for (const int rank : {0, 0, 1, 1}) {
    bind(rank);
    library.must("cuGraphLaunch", executables[rank], streams[rank]);
  }
  for (const int rank : {0, 1}) EXPECT_THAT(download(rank), Each(4));
  oarlock_fake_set(vendor, "peer_timeout_ms=1");
  nccl.must("ncclCommDestroy", communicators[0]);
  oarlock_fake_set(vendor, "peer_timeout_ms=20000");
  EXPECT_THAT(take_violations(), HasSubstr("a graph that uses the communicator"));
}

struct AscendGraph : Fake {
  AscendGraph() : Fake("ascend", "ascend/libascendcl.so") {}
};

TEST_F(AscendGraph, ReplaysAndRefusesAnEventFromOutside) {
  library.call("aclInit", null);
  library.must("aclrtSetDevice", 0);
  void *stream = library.make("aclrtCreateStream"), *memory = library.make("aclrtMalloc", bytes, 0);
  void *event = library.make("aclrtCreateEventExWithFlag", 1), *model = nullptr;
  auto* host = static_cast<char*>(library.make("aclrtMallocHost", bytes));
  library.must("aclmdlRICaptureBegin", stream, 2);
  library.must("aclrtMemsetAsync", memory, bytes, 5, bytes, stream);
  library.must("aclrtMemcpyAsync", host, bytes, memory, bytes, 2, stream);
  library.must("aclmdlRICaptureEnd", stream, &model);
  library.must("aclmdlRIExecuteAsync", model, stream);
  library.must("aclrtRecordEvent", event, stream);
  EXPECT_NE(*host, 5);
  library.must("aclrtSynchronizeStream", stream);
  EXPECT_EQ(*host, 5);
  library.must("aclmdlRIDestroy", model);

  library.must("aclmdlRICaptureBegin", stream, 2);
  EXPECT_EQ(library.call("aclrtStreamWaitEvent", stream, event), 107024);
  EXPECT_EQ(library.call("aclmdlRICaptureEnd", stream, &model), 507903);
  EXPECT_THAT(take_violations(), HasSubstr("recorded outside"));
  EXPECT_FALSE(Library("ascend7/libascendcl.so").has("aclmdlRIExecuteAsync"));
}

struct CambriconGraph : Fake {
  CambriconGraph() : Fake("cambricon", "cambricon/libcnrt.so") {}
};

TEST_F(CambriconGraph, AnEntityOutlivesItsTopologyAndNamesOnlyPinnedMemory) {
  void *queue = library.make("cnrtQueueCreate"), *memory = library.make("cnrtMalloc", bytes);
  void* topology = nullptr;
  char result = 0;
  library.must("cnrtQueueBeginCapture", queue, 2);
  library.must("cnrtMemsetAsync", memory, 5, bytes, queue);
  library.must("cnrtQueueEndCapture", queue, &topology);
  void* entity = library.make("cnrtTaskTopoInstantiate", topology, null, null, nothing);
  library.must("cnrtTaskTopoDestroy", topology);
  library.must("cnrtTaskTopoEntityInvoke", entity, queue);
  library.must("cnrtTaskTopoEntityDestroy", entity);
  library.must("cnrtQueueSync", queue);
  library.must("cnrtMemcpy", &result, memory, sizeof(result), 2);
  EXPECT_EQ(result, 5);

  library.must("cnrtQueueBeginCapture", queue, 2);
  EXPECT_EQ(library.call("cnrtMemcpyAsync", &result, memory, sizeof(result), queue, 2), 100360);
  EXPECT_EQ(library.call("cnrtQueueEndCapture", queue, &topology), 100361);
  EXPECT_THAT(take_violations(), HasSubstr("pageable"));
}

}  // namespace
}  // namespace fakes_test
