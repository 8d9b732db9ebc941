#include "capi/owned.hpp"

namespace oarlock::test {
namespace {

TEST_F(CApi, RecordsAHostKernelAndReplaysIt) {
  const auto count_up = [](const OarlockHostLaunch* launch, void* data) -> OarlockStatus {
    auto* values = static_cast<float*>(launch->arguments[0]);
    for (uint64_t i = 0; i < launch->groups[0]; ++i) values[i] = ++*static_cast<float*>(data);
    return OARLOCK_OK;
  };
  float counter = 0;
  Owned<OarlockKernel, oarlock_kernel_destroy> kernel;
  Owned<OarlockRecording, oarlock_recording_destroy> recording;
  Owned<OarlockGraph, oarlock_graph_destroy> graph;
  CStream inside;
  CBuffer temporary;
  ASSERT_OK(oarlock_kernel_host("count", count_up, &counter, nullptr, kernel.out()));
  ASSERT_OK(oarlock_recording_create(device, nullptr, recording.out()));
  ASSERT_OK(oarlock_recording_stream(recording, 0, inside.out()));
  ASSERT_OK(oarlock_stream_allocate(inside, 16, nullptr, temporary.out()));
  OarlockAccess access{};
  access.view = oarlock_buffer_view(temporary);
  access.write = 1;
  const OarlockKernelArgument argument{&access, nullptr, 0};
  const OarlockLaunchShape shape{sizeof shape, {4, 1, 1}, {1, 1, 1}, 0};
  ASSERT_OK(oarlock_stream_launch(inside, kernel, &shape, &argument, 1, nullptr, 0));
  ASSERT_OK(oarlock_stream_copy(inside, view, access.view));
  EXPECT_EQ(oarlock_stream_synchronize(inside, OARLOCK_FOREVER), OARLOCK_ERROR_INVALID_ARGUMENT);
  ASSERT_OK(oarlock_recording_finish(recording, graph.out()));

  auto info = tagged<OarlockGraphInfo>();
  ASSERT_OK(oarlock_graph_info(graph, &info));
  EXPECT_EQ(info.operations, 2U);
  EXPECT_EQ(info.vendor_graphs, 1U);
  char dot[1024];
  size_t count = 0;
  ASSERT_OK(oarlock_graph_dot(graph, dot, sizeof dot, &count));
  EXPECT_EQ(std::string(dot).size() + 1, count);
  for (int replay = 0; replay < 2; ++replay)
    ASSERT_OK(oarlock_stream_replay(stream, graph, nullptr, 0));
  EXPECT_EQ(downloaded(view), (Floats{5, 6, 7, 8}));
}

}  // namespace
}  // namespace oarlock::test
