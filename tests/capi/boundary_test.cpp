#include <set>
#include <thread>

#include "capi/owned.hpp"

namespace oarlock::test {
namespace {

using ::testing::HasSubstr;

template <class... Args>
OarlockStatus call_with_zeros(OarlockStatus (*function)(Args...)) {
  return function(Args{}...);
}

TEST_F(CApi, EveryFunctionRefusesNullArguments) {
  const std::set<std::string> need_nothing{
      "oarlock_fail",          "oarlock_shutdown",   "oarlock_set_race_checking",
      "oarlock_collect_races", "oarlock_stop_trace", "oarlock_set_log_handler",
      "oarlock_prepare_exit"};
  int count = 0;
  const auto check = [&](const std::string& name, auto function) {
    if (need_nothing.contains(name)) return;
    EXPECT_EQ(call_with_zeros(function), OARLOCK_ERROR_INVALID_ARGUMENT) << name;
    EXPECT_THAT(oarlock_last_error(), HasSubstr(name));
    ++count;
  };
#define EACH(function) check(#function, function);
#include "status_functions.h"
#undef EACH
  EXPECT_GT(count, 100);
}

TEST_F(CApi, ANullOutputIsRefusedBeforeAnythingIsDone) {
  CPool pool;
  ASSERT_OK(oarlock_pool_create(device, nullptr, pool.out()));
  EXPECT_EQ(oarlock_pool_allocate(pool, stream, 64, nullptr, nullptr),
            OARLOCK_ERROR_INVALID_ARGUMENT);
  EXPECT_THAT(oarlock_last_error(), HasSubstr("buffer is null"));
  auto stats = tagged<OarlockPoolStats>();
  ASSERT_OK(oarlock_pool_stats(pool, &stats));
  EXPECT_EQ(stats.allocations, 0U);
}

TEST_F(CApi, EachThreadHasItsOwnMessage) {
  OarlockDevice* found = nullptr;
  EXPECT_EQ(oarlock_device_find("cpu:7", &found), OARLOCK_ERROR_NOT_FOUND);
  std::thread([] {
    EXPECT_STREQ(oarlock_last_error(), "");
    oarlock_fail(OARLOCK_ERROR_VENDOR, "elsewhere");
  }).join();
  EXPECT_THAT(oarlock_last_error(), HasSubstr("cpu:7"));
  EXPECT_EQ(found, nullptr);
}

TEST_F(CApi, ALongerStructIsTakenUnlessItSetsWhatWeDoNotKnow) {
  struct {
    OarlockPoolOptions known;
    uint64_t later;
  } options{};
  CPool pool;
  EXPECT_EQ(oarlock_pool_create(device, &options.known, pool.out()),
            OARLOCK_ERROR_INVALID_ARGUMENT);
  EXPECT_THAT(oarlock_last_error(), HasSubstr("struct_size"));
  options.known.struct_size = sizeof options;
  ASSERT_OK(oarlock_pool_create(device, &options.known, pool.out()));
  options.later = 1;
  EXPECT_EQ(oarlock_pool_create(device, &options.known, pool.out()), OARLOCK_ERROR_UNSUPPORTED);
}

TEST_F(CApi, ALongerOutputHasItsUnknownPartZeroed) {
  struct {
    OarlockMemoryInfo known;
    uint64_t later;
  } info{{}, 9};
  info.known.struct_size = sizeof info;
  ASSERT_OK(oarlock_device_memory(device, &info.known));
  EXPECT_EQ(info.known.struct_size, sizeof info);
  EXPECT_EQ(info.known.total_bytes, uint64_t{4} << 30);
  EXPECT_EQ(info.later, 0U);
}

TEST_F(CApi, ACallbacksFailureFailsTheStreamWithItsMessage) {
  const auto fail = [](void*) { return oarlock_fail(OARLOCK_ERROR_TASK_FAILED, "no tokens"); };
  ASSERT_OK(oarlock_stream_call(stream, nullptr, 0, fail, nullptr, nullptr, "sample"));
  EXPECT_EQ(oarlock_stream_synchronize(stream, OARLOCK_FOREVER), OARLOCK_ERROR_TASK_FAILED);
  EXPECT_THAT(oarlock_last_error(), HasSubstr("sample failed: no tokens"));
  ASSERT_OK(oarlock_stream_clear_error(stream));
  ASSERT_OK(oarlock_stream_synchronize(stream, OARLOCK_FOREVER));
}

TEST_F(CApi, DataIsReleasedOnceWhetherTheCallbackRanWasSkippedOrWasRefused) {
  int releases = 0;
  const auto release = [](void* data) { ++*static_cast<int*>(data); };
  const auto fail = [](void*) -> OarlockStatus { return 1000; };
  const OarlockAccess stale = OARLOCK_READS(oarlock_buffer_view(nullptr));
  EXPECT_NE(oarlock_stream_call(stream, &stale, 1, fail, &releases, release, nullptr), OARLOCK_OK);
  EXPECT_NE(oarlock_stream_call(nullptr, nullptr, 0, fail, &releases, release, nullptr),
            OARLOCK_OK);
  ASSERT_OK(oarlock_stream_call(stream, nullptr, 0, fail, &releases, release, nullptr));
  ASSERT_OK(oarlock_stream_call(stream, nullptr, 0, fail, &releases, release, nullptr));
  EXPECT_EQ(oarlock_stream_synchronize(stream, OARLOCK_FOREVER), OARLOCK_ERROR_TASK_FAILED);
  EXPECT_THAT(oarlock_last_error(), HasSubstr("returned 1000"));
  EXPECT_EQ(releases, 4);
}

TEST_F(CApi, ANumberOutsideItsEnumIsNamed) {
  OarlockSupport support = 0;
  EXPECT_EQ(oarlock_device_supports(device, 99, &support), OARLOCK_ERROR_INVALID_ARGUMENT);
  EXPECT_THAT(oarlock_last_error(), HasSubstr("99 is not an OarlockFeature"));
}

}  // namespace
}  // namespace oarlock::test
