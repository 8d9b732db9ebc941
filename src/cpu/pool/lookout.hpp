// Lets a pool's idle threads watch for the streams' jobs, in place of a worker.
//
// A program that enqueues a parallel loop and then waits for it runs the loop itself. A worker that
// was woken for that job, or that polled for it, would be one thread more than there are cores, and
// would take a core from the loop. A pool's thread polls anyway, between two loops. So while one
// does, a job wakes nobody: that thread sends for a worker if the job is still there a moment
// later.
#pragma once

#include <atomic>
#include <chrono>
#include <utility>

#include "base/deadline.hpp"
#include "base/process.hpp"

namespace oarlock::cpu {

/// A poster sets `jobs_waiting` and then reads `lookouts`. A lookout that leaves lowers `lookouts`
/// and then reads `jobs_waiting`. So one of the two sends for a worker.
struct alignas(128) JobWatch {
  /// How long a job is left to a caller that may be about to wait for it.
  static constexpr std::chrono::microseconds grace{2};

  /// How long a lookout stays on duty. It may not offer its core to other threads meanwhile, or a
  /// job would wait until it had the core again.
  static constexpr std::chrono::microseconds duty{30};

  static JobWatch& get() {
    static constinit base::PerProcess<JobWatch> watch;
    return *watch;
  }

  std::atomic<bool> jobs_waiting{false};
  std::atomic<int> lookouts{0};
  std::atomic<int> pool_threads_awake{0};
  std::atomic<void (*)() noexcept> send_for_worker{nullptr};  ///< Null until there are jobs.
};

/// One stretch of a thread's polling. Hold no lock.
class Lookout {
 public:
  /// Only once the watch has its `send_for_worker`.
  explicit Lookout(JobWatch& watch) noexcept : watch_(watch) { ++watch.lookouts; }
  Lookout(const Lookout&) = delete;
  Lookout& operator=(const Lookout&) = delete;
  ~Lookout() { leave(); }

  void look() noexcept {
    if (!on_duty_) return;
    if (!watch_.jobs_waiting.load(std::memory_order_relaxed)) {
      patience_ = {};
    } else if (patience_.unlimited()) {
      patience_ = base::Deadline(JobWatch::grace);
    } else if (patience_.passed()) {
      leave();
    }
  }

 private:
  void leave() noexcept {
    if (!std::exchange(on_duty_, false)) return;
    --watch_.lookouts;
    if (watch_.jobs_waiting) watch_.send_for_worker.load()();
  }

  JobWatch& watch_;
  bool on_duty_ = true;
  base::Deadline patience_;
};

}  // namespace oarlock::cpu
