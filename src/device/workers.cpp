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
#include "base/signals.hpp"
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
    // A worker is likely to be awake for a while after one is woken, and the program to set its
    // signals up in its first steps.
    if (jobs_since_a_wake_++ < 4 || (on_their_way_ == 0 && watch_.lookouts == 0)) {
      base::note_program_signals();
    }
    watch_.jobs_waiting = true;
    if (watch_.lookouts == 0) send_for_worker(lock);
  }

  bool withdraw(const Job& job) noexcept {
    const std::lock_guard lock(mutex_);
    if (jobs_.empty() || jobs_.front().get() != &job) return false;
    take_job();
    return true;
  }

  [[nodiscard]] bool are_short() const noexcept { return short_ && watch_.jobs_waiting; }

  Staffing try_again() noexcept {
    Lock lock(mutex_);
    send_for_worker(lock);
    lock.lock();
    if (!are_short()) return Staffing::enough;
    return threads_ == 0 ? Staffing::none : Staffing::too_few;
  }

  bool run_next() noexcept {
    Lock lock(mutex_);
    if (jobs_.empty()) return false;
    const std::shared_ptr<Job> job = take_job();
    lock.unlock();
    job->run_job();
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
    jobs_since_a_wake_ = 0;
    short_ = false;  // now, since the new worker may fail to start the next before we are back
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
    short_ = true;
    const bool tell = --threads_ == 0 && !base::exiting() && !std::exchange(told_, true);
    lock.unlock();
    // Our callers may hold locks, so this cannot go to the user's log handler.
    if (tell) {
      std::fputs(
          "oarlock: warning: cannot start a thread; until one starts, work runs only when "
          "waited for\n",
          stderr);
    }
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
    base::block_signals();
    Sleeper me;
    const base::MustNotFail on_a_worker;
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
  base::Vector<Sleeper*> sleepers_;
  unsigned threads_ = 0, on_their_way_ = 0;
  std::uint64_t jobs_since_a_wake_ = 0;
  std::atomic<bool> short_{false};  // the last thread that was asked for did not start
  bool hooked_ = false, told_ = false;
};

class FunctionJob final : public Job {
 public:
  explicit FunctionJob(Function<void()> body) : body_(std::move(body)) {}
  void run_job() noexcept override { body_(); }

 private:
  Function<void()> body_;
};

}  // namespace

void post(std::shared_ptr<Job> job) noexcept {
  const base::MustNotFail or_the_job_is_lost;
  workers->post(std::move(job));
}

bool withdraw(const Job& job) noexcept { return workers->withdraw(job); }

void post(Function<void()> job) noexcept {
  const base::MustNotFail or_the_job_is_lost;
  workers->post(
      std::allocate_shared<FunctionJob>(base::CachingAllocator<FunctionJob>(), std::move(job)));
}

bool workers_are_short() noexcept { return workers->are_short(); }

Staffing send_for_worker() noexcept {
  return workers->are_short() ? workers->try_again() : Staffing::enough;
}

bool run_next_job() noexcept { return workers->run_next(); }

}  // namespace oarlock::detail
