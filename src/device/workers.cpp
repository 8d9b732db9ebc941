#include "device/workers.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <thread>

#include "base/affinity.hpp"
#include "base/deadline.hpp"
#include "base/free_list.hpp"
#include "base/process.hpp"
#include "base/ring.hpp"
#include "base/thread.hpp"
#include "cpu/pool/lookout.hpp"
#include "cpu/pool/waiting.hpp"

namespace oarlock::detail {
namespace {

// A launcher may bind the process to one core, where spinning only holds up the awaited thread.
bool has_one_core() { return base::CpuMask::of_process().count() == 1; }

class Workers;
constinit base::PerProcess<Workers> workers;

// While a job waits, one worker is always on its way to it: spinning, waking or starting; or a
// lookout will send for one. That worker sends for the next before it runs anything.
class Workers {
 public:
  Workers() {
    watch_.send_for_worker = []() noexcept {
      Lock lock(workers->mutex_);
      workers->send_for_worker(lock);
    };
  }

  void post(std::shared_ptr<Job> job) {
    std::unique_lock lock(mutex_);
    jobs_.push(std::move(job));
    watch_.jobs_waiting = true;
    if (watch_.lookouts == 0) send_for_worker(lock);
  }

  bool withdraw(const Job& job) noexcept {
    const std::lock_guard lock(mutex_);
    if (jobs_.empty() || jobs_.front().get() != &job) return false;
    take_job();
    return true;
  }

 private:
  using Lock = std::unique_lock<base::Mutex<base::Rank::fields>>;

  struct Sleeper {
    std::condition_variable woken;
    bool sent_for = false;
  };

  static constexpr std::chrono::microseconds spin_time{50};
  static constexpr std::chrono::seconds idle_time{5};
  // Past a few threads a core, new ones start slowly, so that a burst of short jobs shares those
  // that exist.
  static constexpr std::chrono::microseconds crowded_delay{500};

  std::shared_ptr<Job> take_job() noexcept {
    watch_.jobs_waiting.store(jobs_.size() > 1, std::memory_order_relaxed);
    return jobs_.pop();
  }

  // Returns without the lock.
  void send_for_worker(Lock& lock) {
    if (jobs_.empty() || on_their_way_ > 0) return lock.unlock();
    ++on_their_way_;
    if (!sleepers_.empty()) {  // the latest, so that the others time out
      sleepers_.back()->sent_for = true;
      sleepers_.back()->woken.notify_one();
      sleepers_.pop_back();
      return lock.unlock();
    }
    const bool crowded = ++threads_ > 2 * cores_ + 2;
    const bool first = !std::exchange(hooked_, true);
    lock.unlock();
    if (first) base::arm_exit_hook();
    if (!base::exiting() &&
        base::start_thread("oarlock-worker", [this, crowded] { work(crowded); })) {
      return;
    }
    lock.lock();
    --on_their_way_;
    // Our callers may hold locks, so this cannot go to the user's log handler.
    if (--threads_ == 0 && !base::exiting()) {
      std::fputs("oarlock: error: cannot start a thread; work runs only when waited for\n", stderr);
    }
    lock.unlock();
  }

  void work(bool crowded) {
    if (crowded) std::this_thread::sleep_for(crowded_delay);
    const std::uint32_t generation = base::fork_generation();
    Lock lock(mutex_);
    --on_their_way_;
    // One that came for nothing while a pool is at work would only take a core from it.
    bool needed = true;
    while (!jobs_.empty() || ((needed || watch_.pool_threads_awake == 0) && spin(lock)) ||
           sleep(lock)) {
      needed = !jobs_.empty();
      if (!needed) continue;
      std::shared_ptr<Job> job = take_job();
      send_for_worker(lock);
      {
        const base::BusyScope busy;
        std::exchange(job, nullptr)->run_job();
      }
      if (generation != base::fork_generation()) return;  // the job forked, and this is the child
      lock.lock();
    }
    --threads_;
  }

  [[gnu::noinline]] bool spin(Lock& lock) {  // so that a profile tells it from work
    if (on_their_way_ > 0 || one_core_) return false;
    ++on_their_way_;
    lock.unlock();
    const auto waiting = [&] { return watch_.jobs_waiting.load(std::memory_order_relaxed); };
    bool seen = false;
    for (cpu::Spinner spinner(spin_time, spin_time); !seen && spinner.spin();) seen = waiting();
    if (seen && watch_.pool_threads_awake != 0) {
      for (const base::Deadline grace(cpu::JobWatch::grace); waiting() && !grace.passed();) {
        base::cpu_relax();
      }
    }
    lock.lock();
    --on_their_way_;
    return !jobs_.empty() || seen;
  }

  bool sleep(Lock& lock) {
    Sleeper me;
    sleepers_.push_back(&me);
    if (base::Deadline(idle_time).wait(me.woken, lock, [&] { return me.sent_for; })) {
      --on_their_way_;
      return true;
    }
    std::erase(sleepers_, &me);
    return !jobs_.empty();
  }

  const unsigned cores_ = base::CpuMask::of_process().count();
  const bool one_core_ = has_one_core();
  base::Mutex<base::Rank::fields> mutex_;
  base::Ring<std::shared_ptr<Job>> jobs_;
  cpu::JobWatch& watch_ = cpu::JobWatch::get();
  std::vector<Sleeper*> sleepers_;
  unsigned threads_ = 0, on_their_way_ = 0;
  bool hooked_ = false;
};

class FunctionJob final : public Job {
 public:
  explicit FunctionJob(Function<void()> body) : body_(std::move(body)) {}
  void run_job() noexcept override { body_(); }

 private:
  Function<void()> body_;
};

}  // namespace

void post(std::shared_ptr<Job> job) noexcept { workers->post(std::move(job)); }

bool withdraw(const Job& job) noexcept { return workers->withdraw(job); }

void post(Function<void()> job) noexcept {
  workers->post(
      std::allocate_shared<FunctionJob>(base::CachingAllocator<FunctionJob>(), std::move(job)));
}

}  // namespace oarlock::detail
