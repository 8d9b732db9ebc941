// Shows which calls of each fake report a task that failed, and which do not.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <string>
#include <vector>

#include "fakes/fixture.hpp"

namespace fakes_test {
namespace {

using testing::ElementsAre;
using Pair = std::array<char, 2>;
constexpr std::size_t one_byte = 1, two_bytes = 2;
constexpr int ascend_copy_failed = 507013;

// Task, stream, thread, device and status.
using Exception = std::array<std::uint32_t, 5>;
std::vector<Exception> exceptions;

void note_exception(void* info) {
  const Library runtime("ascend/libascendcl.so");
  const auto field = [&](const std::string& name) {
    return runtime.call<std::uint32_t>(("aclrtGet" + name + "FromExceptionInfo").c_str(), info);
  };
  exceptions.push_back({field("TaskId"), field("StreamId"), field("ThreadId"), field("DeviceId"),
                        field("ErrorCode")});
}

// Each test has a context of its own, since stop mode cannot be undone.
struct AscendFault : Fake {
  AscendFault() : Fake("ascend", "ascend/libascendcl.so") {
    library.call("aclInit", null);
    context = library.make("aclrtCreateContext", 0);
    memory = static_cast<char*>(library.make("aclrtMalloc", two_bytes, 0));
    library.must("aclrtMemset", memory, two_bytes, 0, two_bytes);
    make_stream_and_event();
    exceptions.clear();
  }
  ~AscendFault() override {
    library.must("aclrtSetExceptionInfoCallback", null);
    library.must("aclrtDestroyContext", context);
    oarlock_fake_set(vendor, "chip=Ascend910B3,torch_npu=0");
  }

  void make_stream_and_event() {
    stream = library.make("aclrtCreateStream");
    event = library.make("aclrtCreateEventExWithFlag", 1);
  }
  int fill(int offset, void* queue) {
    return library.call("aclrtMemsetAsync", memory + offset, one_byte, 7, one_byte, queue);
  }
  void fail_the_first_of_two_fills() {
    oarlock_fake_fail_task(vendor, 1);
    EXPECT_EQ(fill(0, stream), 0);
    library.must("aclrtGetThreadLastTaskId", &failed_task);
    EXPECT_EQ(fill(1, stream), 0);
    library.must("aclrtRecordEvent", event, stream);
  }
  Pair contents() {
    Pair seen = {};
    library.must("aclrtMemcpy", &seen, two_bytes, memory, two_bytes, 2);
    return seen;
  }

  void *context, *stream = nullptr, *event = nullptr;
  char* memory;
  std::uint32_t failed_task = 0;
};

TEST_F(AscendFault, OnlyTheStreamsNextSynchronizeReportsItAndLaterTasksRun) {
  library.call("aclrtGetLastError", 0);
  fail_the_first_of_two_fills();
  EXPECT_EQ(oarlock_fake_count(vendor, "failed_tasks"), 0);
  library.must("aclrtSynchronizeEvent", event);
  EXPECT_EQ(oarlock_fake_count(vendor, "failed_tasks"), 1);
  EXPECT_EQ(oarlock_fake_count(vendor, "tasks"), 2);
  int status = -1;
  library.must("aclrtQueryEventStatus", event, &status);
  EXPECT_EQ(status, 1);
  library.must("aclrtStreamQuery", stream, &status);
  EXPECT_EQ(status, 0);
  library.must("aclrtSynchronizeStream", null);
  library.must("aclrtPeekAtLastError", 0);
  EXPECT_THAT(contents(), ElementsAre(0, 7));

  EXPECT_EQ(library.call("aclrtSynchronizeStream", stream), ascend_copy_failed);
  EXPECT_EQ(library.call("aclrtGetLastError", 0), ascend_copy_failed);
  library.must("aclrtSynchronizeStream", stream);
}

TEST_F(AscendFault, AWaitThatTimesOutKeepsIt) {
  fail_the_first_of_two_fills();
  library.must("aclrtSynchronizeEvent", event);
  ASSERT_EQ(fill(1, stream), 0);
  oarlock_fake_hold(vendor, 0);
  EXPECT_EQ(library.call("aclrtSynchronizeStreamWithTimeout", stream, 1), 507046);
  oarlock_fake_release(vendor, 0);
  EXPECT_EQ(library.call("aclrtSynchronizeStreamWithTimeout", stream, 1), ascend_copy_failed);
}

TEST_F(AscendFault, SynchronizingTheDeviceTakesItFromTheStream) {
  fail_the_first_of_two_fills();
  EXPECT_EQ(library.call("aclrtSynchronizeDevice"), ascend_copy_failed);
  library.must("aclrtSynchronizeStream", stream);
}

TEST_F(AscendFault, StopModeOnAnotherStreamMakesItStickToTheContext) {
  void* other = library.make("aclrtCreateStream");
  library.must("aclrtSetStreamFailureMode", other, std::uint64_t{1});
  library.must("aclrtSetStreamFailureMode", stream, std::uint64_t{0});
  std::uint64_t mode[2] = {9};
  library.must("aclrtGetStreamAttribute", stream, 1, mode);
  EXPECT_EQ(mode[0], 0);
  fail_the_first_of_two_fills();
  int status = 0;
  EXPECT_EQ(library.call("aclrtSynchronizeEvent", event), ascend_copy_failed);
  EXPECT_EQ(library.call("aclrtQueryEventStatus", event, &status), ascend_copy_failed);
  EXPECT_EQ(library.call("aclrtStreamQuery", other, &status), ascend_copy_failed);
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(library.call("aclrtSynchronizeStream", stream), ascend_copy_failed);
  }
  EXPECT_EQ(fill(1, other), ascend_copy_failed);
  library.must("aclrtDestroyStream", stream);
  oarlock_fake_reset(vendor);
  EXPECT_THAT(contents(), ElementsAre(0, 0));
}

TEST_F(AscendFault, TorchNpuStopsOnlyTheDefaultContext) {
  oarlock_fake_set(vendor, "torch_npu=1");
  fail_the_first_of_two_fills();
  library.must("aclrtSynchronizeEvent", event);
  library.must("aclrtSetDevice", 0);
  make_stream_and_event();
  fail_the_first_of_two_fills();
  EXPECT_EQ(library.call("aclrtSynchronizeEvent", event), ascend_copy_failed);
}

TEST_F(AscendFault, TheLastCallbackSetHearsOfItBeforeALaterEventEnds) {
  void (*replaced)(void*) = [](void*) { ADD_FAILURE(); };
  library.must("aclrtSetExceptionInfoCallback", replaced);
  library.must("aclrtSetExceptionInfoCallback", &note_exception);
  std::uint32_t id = 0;
  library.must("aclrtStreamGetId", stream, &id);
  fail_the_first_of_two_fills();
  library.must("aclrtSynchronizeEvent", event);
  const auto thread = static_cast<std::uint32_t>(gettid());
  EXPECT_THAT(exceptions, ElementsAre(Exception{failed_task, id, thread, 0, ascend_copy_failed}));
  EXPECT_EQ(library.call("aclrtSynchronizeStream", stream), ascend_copy_failed);
}

TEST_F(AscendFault, OnA910ATheCallbackComesOnlyWithTheSynchronize) {
  oarlock_fake_set(vendor, "chip=Ascend910A");
  library.must("aclrtSetExceptionInfoCallback", &note_exception);
  fail_the_first_of_two_fills();
  library.must("aclrtSynchronizeEvent", event);
  EXPECT_EQ(exceptions.size(), 0);
  EXPECT_EQ(library.call("aclrtSynchronizeStream", stream), ascend_copy_failed);
  EXPECT_EQ(exceptions.size(), 1);
}

TEST_F(AscendFault, OnA910AAnErrorsTextCostsARoundTrip) {
  library.call<const char*>("aclGetRecentErrMsg");
  oarlock_fake_set(vendor, "chip=Ascend910A");
  int status = 0;
  EXPECT_EQ(library.call("aclmdlRICaptureGetInfo", stream, &status, null), 207000);
  library.call<const char*>("aclGetRecentErrMsg");
  EXPECT_EQ(oarlock_fake_count(vendor, "error_texts"), 2);
  EXPECT_EQ(oarlock_fake_count(vendor, "error_round_trips"), 1);
}

struct CambriconFault : Fake {
  CambriconFault() : Fake("cambricon", "cambricon/libcnrt.so") {
    library.must("cnrtSetDevice", 0);
    memory = library.make("cnrtMalloc", one_byte);
    library.must("cnrtMemset", memory, 0, one_byte);
    queue = library.make("cnrtQueueCreate");
    notifier = library.make("cnrtNotifierCreate");
  }
  int fill() { return library.call("cnrtMemsetAsync", memory, 7, one_byte, queue); }
  void *memory, *queue, *notifier;
};

TEST_F(CambriconFault, OnlyTheQueuesSyncReportsItAndLaterTasksAreSkipped) {
  oarlock_fake_fail_task(vendor, 1);
  ASSERT_EQ(fill(), 0);
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(fill(), 0);
    library.must("cnrtPlaceNotifier", notifier, queue);
    library.must("cnrtWaitNotifier", notifier);
    library.must("cnrtQueryNotifier", notifier);
    library.must("cnrtQueueQuery", queue);
  }
  library.must("cnrtQueueSync", null);
  EXPECT_EQ(library.call("cnrtQueueSync", queue), 100060);
  EXPECT_EQ(fill(), 100060);
  char seen = 1;
  library.must("cnrtMemcpy", &seen, memory, one_byte, 2);
  EXPECT_EQ(seen, 0);
}

TEST_F(CambriconFault, NotifiersSayNothingOfALostDevice) {
  ASSERT_EQ(fill(), 0);
  library.must("cnrtPlaceNotifier", notifier, queue);
  oarlock_fake_lose(vendor, 0);
  library.must("cnrtWaitNotifier", notifier);
  library.must("cnrtQueryNotifier", notifier);
  EXPECT_EQ(library.call("cnrtQueueSync", queue), 100060);
}

struct KunlunFault : Fake {
  KunlunFault() : Fake("kunlun", "kunlun/libxpurt.so.2") {}
};

TEST_F(KunlunFault, OnlyTheStreamsWaitReportsItOrALostDevice) {
  library.must("xpu_set_device", 0);
  void *memory = library.make("xpu_malloc", one_byte, 0),
       *stream = library.make("xpu_stream_create"), *event = library.make("xpu_event_create");
  const char sent = 7;
  const auto upload = [&] {
    return library.call("xpu_memcpy_async", memory, &sent, one_byte, 1, stream);
  };
  oarlock_fake_set(vendor, "fail=1:task");
  ASSERT_EQ(upload(), 0);
  library.must("xpu_event_record", event, stream);
  library.must("xpu_event_wait", event);
  library.must("xpu_event_query", event);
  EXPECT_EQ(library.call("xpu_wait", stream), -714);
  EXPECT_EQ(upload(), -712);
  library.must("xpu_free", memory);

  oarlock_fake_lose(vendor, 0);
  library.must("xpu_event_wait", event);
  library.must("xpu_event_query", event);
  EXPECT_EQ(library.call("xpu_wait", null), -714);
}

}  // namespace
}  // namespace fakes_test
