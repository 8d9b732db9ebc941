// The process's exit, in two steps. As it begins, before any static object is destroyed, queued
// work is finished. Later, before the vendors tear their libraries down, the exit hook finishes
// what destructors have queued since, and stops the library's threads.
#pragma once

#include <atomic>

namespace oarlock::base {

namespace process_state {
inline std::atomic<bool> exit_begun{false}, exiting{false};
}  // namespace process_state

/// True from the first step on.
inline bool exit_begun() noexcept { return process_state::exit_begun.load(); }
/// True once the exit hook has stopped the library. No vendor may be called after that.
inline bool exiting() noexcept { return process_state::exiting.load(); }
/// Whether the hook found all queued work finished, or finished it.
bool exit_left_no_work() noexcept;

/// What exit does about queued work. The streams supply it.
struct QueuedWork {
  /// Waits for all that is enqueued now. False if it gave up.
  bool (*finish)() noexcept;
  /// Says what is left undone, once the library has stopped.
  void (*report)() noexcept;
};
void finish_at_exit(const QueuedWork& work) noexcept;

/// Registers the exit hook again, which takes memory for good. Hooks run last first, so call this
/// after a vendor library has started: ours then runs before the vendor's.
void arm_exit_hook();
/// As atexit. Where the C library does not pass the status on, it is 0.
void at_exit(void (*hook)(int status, void* unused));

/// For a wait that exit has cut short. Any thread but the exiting one would now throw, and most
/// likely abort the process or exit again with another status, so this holds it back. It does so
/// for a while only, because a static destructor may be joining it.
void yield_to_exit() noexcept;

/// Brackets a stretch of a library thread's work. The exit hook gives stretches under way a moment
/// to end, and a thread that would start one after the hook sleeps for good.
class BusyScope {
 public:
  BusyScope() noexcept;
  BusyScope(const BusyScope&) = delete;
  BusyScope& operator=(const BusyScope&) = delete;
  ~BusyScope();
};

/// Inside a BusyScope, brackets a wait that touches nothing that exit destroys.
class IdleScope {
 public:
  IdleScope() noexcept;
  IdleScope(const IdleScope&) = delete;
  IdleScope& operator=(const IdleScope&) = delete;
  ~IdleScope();

 private:
  bool was_busy_;
};

}  // namespace oarlock::base
