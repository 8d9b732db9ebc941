#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <random>
#include <set>
#include <thread>

#include "cpu/internal.hpp"
#include "support/fails_with.hpp"
#include "threads.hpp"

namespace oarlock::cpu {
namespace {

using std::size_t;
using test::FailsWith;
using test::Meeting;
using test::on_every_thread;
using test::pool_of;
using namespace ::testing;

/// Whether a loop visits each item once, in ranges that start at multiples of the grain.
bool covers(const ThreadPool& pool, size_t count, size_t grain = 1) {
  std::vector<int> visits(count);
  pool.parallel_for(
      count,
      [&](size_t begin, size_t end) {
        const bool aligned = begin < end && begin % std::max<size_t>(grain, 1) == 0;
        for (size_t item = begin; item < end; ++item) visits.at(item) += aligned ? 1 : 2;
      },
      grain);
  return visits == std::vector<int>(count, 1);
}

TEST(ThreadPool, CoversEachItemOnceForAnyCountGrainAndNumberOfThreads) {
  std::mt19937 random(1);
  const ThreadPool pool = pool_of(1);
  for (int round = 0; round < 600; ++round) {
    if (round % 20 == 0) pool.set_mode(PowerMode::no_bind, 1 + round / 20 % 8);
    const size_t count = random() % (round % 2 == 0 ? 10 : 2000);
    const size_t grain = random() % (round % 3 == 0 ? 100 : 3);
    ASSERT_TRUE(covers(pool, count, grain)) << count << " items by " << grain;
  }
}

TEST(ThreadPool, CoversTheLargestCountsAndGrains) {
  const ThreadPool pool = pool_of(3);
  for (const size_t count : {size_t{1} << 20, SIZE_MAX / 2 + 7, SIZE_MAX}) {
    for (const size_t grain : {size_t{1}, size_t{3}, SIZE_MAX / 2 + 1, SIZE_MAX}) {
      std::mutex mutex;
      std::set<std::pair<size_t, size_t>> ranges;
      const auto note = [&](size_t begin, size_t end) {
        const std::lock_guard lock(mutex);
        ranges.emplace(begin, end);
      };
      pool.parallel_for(count, note, grain);
      size_t reached = 0;
      for (const auto& [begin, end] : ranges) ASSERT_EQ(begin, std::exchange(reached, end));
      EXPECT_EQ(reached, count);
    }
  }
}

std::atomic<size_t> items_counted{0};
void count_items(size_t begin, size_t end) { items_counted += end - begin; }

TEST(ThreadPool, TakesAPlainFunctionOrAMutableLambda) {
  items_counted = 0;
  pool_of(2).parallel_for(5, count_items);
  pool_of(1).parallel_for(7,
                          [calls = 0](size_t, size_t end) mutable { count_items(calls++, end); });
  EXPECT_EQ(items_counted, 12U);
}

TEST(ThreadPool, GivesConcurrentPartsDifferentIndicesAfterSleepingAndAfterAModeChange) {
  const ThreadPool pool = pool_of(1, {.spin = std::chrono::microseconds(0)});
  for (const int threads : {4, 2, 8, 8, 1, 3}) {
    pool.set_mode(PowerMode::no_bind, threads);
    std::atomic<unsigned> indices{0};
    on_every_thread(pool, [&] { indices |= 1U << pool.worker_index(); });
    EXPECT_EQ(indices, (1U << threads) - 1);
  }
}

TEST(ThreadPool, OthersTakeOverTheShareOfAThreadThatIsHeldUp) {
  const ThreadPool pool = pool_of(2);
  for (const int slow : {0, 1}) {
    Meeting both(2);
    Meeting all_items(64);
    std::atomic<int> items[2]{};
    pool.parallel_for(64, [&](size_t begin, size_t end) {
      const int index = pool.worker_index();
      if (items[index].fetch_add(static_cast<int>(end - begin)) == 0) both.arrive_and_wait();
      all_items.arrive(static_cast<int>(end - begin));
      if (index == slow) all_items.wait();
    });
    EXPECT_EQ(items[slow], 1);
  }
}

TEST(ThreadPool, RethrowsAWorkersExceptionOnceEveryPartHasEndedAndStaysUsable) {
  const ThreadPool pool = pool_of(4);
  std::atomic<int> ended{0};
  const auto fail_on_workers = [&] {
    if (pool.worker_index() != 0) std::this_thread::yield();
    ++ended;
    if (pool.worker_index() != 0) throw std::domain_error("from a worker");
  };
  EXPECT_THROW(on_every_thread(pool, fail_on_workers), std::domain_error);
  EXPECT_EQ(ended, 4);
  EXPECT_TRUE(covers(pool, 100));
}

TEST(ThreadPool, SkipsTheRestOfALoopAfterAnException) {
  const ThreadPool pool = pool_of(2);
  int calls = 0;
  on_every_thread(pool, [&] {  // keeps the other thread out: it is this loop's caller
    if (pool.worker_index() == 0) return;
    EXPECT_THROW(pool.parallel_for(1000, [&](size_t, size_t) { throw ++calls; }), int);
  });
  EXPECT_EQ(calls, 1);
}

TEST(ThreadPool, IdleThreadsHelpWithANestedLoopUnderIndicesOfTheirOwn) {
  const ThreadPool pool = pool_of(4);
  std::atomic<unsigned> indices{0};
  on_every_thread(pool, [&] {
    if (pool.worker_index() != 2) return;
    Meeting workers(3);  // the outer loop's caller is waiting for it, and does not help
    pool.parallel_for(3, [&](size_t, size_t) {
      indices |= 1U << pool.worker_index();
      workers.arrive_and_wait();
    });
    EXPECT_EQ(pool.worker_index(), 2);
  });
  EXPECT_EQ(indices, 0b1110U);
}

TEST(ThreadPool, NestsDeeperThanItHasLanesAndAcrossPools) {
  const ThreadPool pools[] = {pool_of(3), pool_of(2)};
  std::atomic<int> leaves{0};
  const std::function<void(int)> descend = [&](int depth) {
    pools[depth % 9 == 0 ? 1 : 0].parallel_for(2, [&](size_t begin, size_t end) {
      if (begin == 0 && depth < 50) descend(depth + 1);
      if (end == 2) ++leaves;
    });
  };
  descend(1);
  EXPECT_EQ(leaves, 50);
}

TEST(ThreadPool, ServesManyCallersWhileItsModeChanges) {
  const ThreadPool pool;
  std::atomic<int> wrong{0};
  std::vector<std::thread> callers(6);
  for (int caller = 0; caller < 6; ++caller) {
    callers[caller] = std::thread([&, caller] {
      for (int round = 0; round < 150; ++round) {
        if (caller < 2) pool.set_mode(static_cast<PowerMode>(round % 6), round % 5);
        pool.parallel_for(3, [&](size_t, size_t) { wrong += covers(pool, round) ? 0 : 1; });
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(wrong, 0);
}

TEST(ThreadPool, ALoopEndsWhileAnotherHoldsEveryWorker) {
  const ThreadPool pool = pool_of(3);
  Meeting held(3);
  Meeting release(1);
  std::thread holder([&] {
    on_every_thread(pool, [&] {
      held.arrive();
      release.wait();
    });
  });
  held.wait();
  EXPECT_TRUE(covers(pool, 100));
  release.arrive();
  holder.join();
}

TEST(ThreadPool, ItsThreadsEndAfterTheLastHandleIsDropped) {
  struct Farewell {
    std::shared_ptr<Meeting> meeting;
    ~Farewell() { meeting->arrive(); }
  };
  const auto ended = std::make_shared<Meeting>(3);
  {
    const ThreadPool pool = pool_of(4);
    on_every_thread(pool, [&] {
      if (pool.worker_index() != 0) thread_local const Farewell farewell{ended};
    });
  }
  ended->wait();
}

TEST(ThreadPool, StartsNoThreadBeforeALoopNeedsOne) {
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  const auto before = threads();
  const ThreadPool pool = pool_of(8);
  EXPECT_TRUE(covers(pool, 1) && covers(pool, 50, 50));
  EXPECT_LE(threads(), before);  // those of earlier pools may still be ending
}

TEST(ThreadPool, CopiesAreOnePool) {
  const ThreadPool pool = pool_of(2);
  const std::vector copies{pool};
  copies[0].set_mode(PowerMode::no_bind, 3);
  EXPECT_EQ(pool.placement().threads, 3);
  EXPECT_TRUE(copies[0] == pool && pool != shared_pool());
  EXPECT_EQ(std::hash<ThreadPool>{}(copies[0]), std::hash<ThreadPool>{}(pool));
}

TEST(ThreadPool, RefusesBadOptionsAndKeepsItsMode) {
  EXPECT_THAT([] { ThreadPool({.spin = std::chrono::microseconds(-5)}); },
              FailsWith(ErrorCode::invalid_argument, "-5"));
  const ThreadPool pool = pool_of(2);
  EXPECT_THAT([&] { pool.set_mode(PowerMode::high, -1); }, FailsWith(ErrorCode::invalid_argument));
  EXPECT_EQ(pool.placement(), Placement{.threads = 2});
}

TEST(ThreadPool, AForkedChildGetsThreadsOfItsOwnAndTheParentKeepsIts) {
#if defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "ThreadSanitizer allows no new thread after a fork";
#endif
  std::optional pool = pool_of(3);
  const ThreadPool bound({.mode = PowerMode::high, .threads = 1});
  ASSERT_TRUE(covers(*pool, 100) && covers(bound, 100) && covers(shared_pool(), 100));
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    on_every_thread(*pool, [] {});
    const bool right = covers(*pool, 1000) && covers(bound, 100) && covers(shared_pool(), 100);
    pool.reset();
    ::_exit(right && !HasFailure() ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  on_every_thread(*pool, [] {});
}

TEST(ThreadPool, InAChildThatABodyForkedTheLoopFailsRatherThanHangs) {
  const ThreadPool pool = pool_of(2);
  Meeting both(2), forked(1);  // the child must destroy neither: it would wait for the lost worker
  pid_t child = -1;
  try {
    pool.parallel_for(2, [&](std::size_t, std::size_t) {
      both.arrive_and_wait();
      if (pool.worker_index() != 0) return forked.wait();
      child = ::fork();
      if (child != 0) forked.arrive();
    });
  } catch (const Error& error) {
    if (child == 0) ::_exit(error.code() == ErrorCode::forked ? 0 : 1);
  }
  if (child == 0) ::_exit(1);
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ThreadPool, EveryThreadRoundsAsTheCallerDoesAtThatCall) {
  const ThreadPool pool = test::pool_of(4);
  for (const int rounding : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TONEAREST}) {
    std::fesetround(rounding);
    const auto third = [] {
      volatile float three = 3;
      return std::pair(1 / three, -1 / three);
    };
    const auto expected = third();
    test::on_every_thread(pool, [&] {
      EXPECT_EQ(std::fegetround(), rounding);
      EXPECT_EQ(third(), expected);
    });
  }
}

}  // namespace
}  // namespace oarlock::cpu
