#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstdlib>

#include "cpu/affinity.hpp"
#include "support/process.hpp"
#include "threads.hpp"

namespace oarlock::cpu {
namespace {

using namespace ::testing;

Placement placement_with(const char* omp_num_threads, int threads, PowerMode mode = {}) {
  ::setenv("OMP_NUM_THREADS", omp_num_threads, 1);
  const ThreadPool pool(
      {.mode = mode, .threads = threads, .topology = test::machine_of({{1, 2, 3, 4, 5}, {0}})});
  ::unsetenv("OMP_NUM_THREADS");
  return pool.placement();
}

TEST(OmpNumThreads, BoundsTheDefaultCountAndTheNoteSaysSo) {
  for (const char* text : {"2", " 2 ", "2,4", "'2'", "+2"}) {
    EXPECT_THAT(placement_with(text, 0),
                FieldsAre(_, 2, _, "OMP_NUM_THREADS allows 2 of 6 threads", _));
  }
  EXPECT_EQ(placement_with("1", 0, PowerMode::high).threads, 1);
  EXPECT_THAT(placement_with("64", 0), FieldsAre(_, 6, _, "", _));
}

TEST(OmpNumThreads, GivesWayToAnExplicitCount) {
  EXPECT_THAT(placement_with("1", 4), FieldsAre(_, 4, _, "", _));
}

TEST(OmpNumThreads, ThatIsNoCountIsNotedAndIgnored) {
  for (const char* text : {"0", "-1", "1.5", "all"}) {
    EXPECT_THAT(placement_with(text, 0), FieldsAre(_, 6, _, HasSubstr(text), _));
  }
}

/// Each test starts the runtime in a process of its own.
class OpenMpBinding : public TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (all.size() < 2) GTEST_SKIP() << "needs two processors";
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
    GTEST_SKIP() << "the runtime is not built for sanitizers";
#endif
  }

  void after_binding(const std::vector<int>& job, const std::function<void()>& check) const {
    constexpr int no_runtime = 77;
    const test::Ended ended = test::run_child([&] {
      test::replace_settings({"OMP_PROC_BIND=close", "OMP_PLACES=threads"});
      ::unsetenv("OMP_NUM_THREADS");
      EXPECT_EQ(CpuMask(job).bind_this_thread(), 0);
      void* runtime = ::dlopen(GetParam(), RTLD_NOW | RTLD_LOCAL);
      if (runtime == nullptr) return no_runtime;
      reinterpret_cast<int (*)()>(::dlsym(runtime, "omp_get_num_places"))();
      EXPECT_THAT(CpuMask::of_this_thread().ids(), SizeIs(1));
      check();
      return HasFailure() ? 1 : 0;
    });
    if (ended.status == no_runtime) GTEST_SKIP() << GetParam() << " is not installed";
    EXPECT_EQ(ended.status, 0) << ended.out << ended.err;
  }

  const std::vector<int> all = CpuMask::of_this_thread().ids();
};

TEST_P(OpenMpBinding, LeavesThePoolAllOfTheJobsProcessors) {
  after_binding(all, [&] {
    const CpuMask pinned = CpuMask::of_this_thread();
    const ThreadPool pool({.threads = 2});
    EXPECT_THAT(pool.placement(), FieldsAre(_, 2, _, "", _));
    test::on_every_thread(pool, [&] {
      EXPECT_EQ(CpuMask::of_this_thread().ids(), pool.worker_index() == 0 ? pinned.ids() : all);
    });
    EXPECT_THAT(pool.set_mode(PowerMode::full, static_cast<int>(all.size())).cpus,
                UnorderedElementsAreArray(all));
    EXPECT_EQ(CpuMask::of_this_thread().ids(), pinned.ids());
  });
}

TEST_P(OpenMpBinding, DoesNotWidenWhatALauncherGave) {
  after_binding({all.back()}, [&] {
    EXPECT_THAT(ThreadPool({.mode = PowerMode::full}).placement().cpus, ElementsAre(all.back()));
  });
}

TEST_P(OpenMpBinding, GivesWayToAMaskThatTheProgramSetsLater) {
  after_binding(all, [&] {
    const ThreadPool pool;
    const int other = CpuMask::of_this_thread().has(all.back()) ? all.front() : all.back();
    ASSERT_EQ(CpuMask({&other, 1}).bind_this_thread(), 0);
    EXPECT_THAT(pool.set_mode(PowerMode::full).cpus, ElementsAre(other));
  });
}

INSTANTIATE_TEST_SUITE_P(By, OpenMpBinding, Values("libgomp.so.1", "libomp.so.5"),
                         [](const auto& name) { return name.index == 0 ? "gnu" : "llvm"; });

}  // namespace
}  // namespace oarlock::cpu
