#include "base/exit.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "base/deadline.hpp"

#ifndef __GLIBC__
extern "C" int __cxa_atexit(void (*hook)(void*), void* argument, void* library);
#endif

namespace oarlock::base {
namespace {

using namespace std::chrono_literals;

std::atomic<const QueuedWork*> queued_work{nullptr};
std::atomic<int> busy_threads{0};
constinit thread_local bool this_thread_is_busy = false, this_thread_exits = false;
std::atomic<bool> gave_up{false}, left_no_work{false};
std::atomic<Deadline::Clock::time_point> others_go_on_at{Deadline::Clock::time_point::max()};

void become_idle() noexcept {
  this_thread_is_busy = false;
  --busy_threads;
}

void become_busy() noexcept {
  this_thread_is_busy = true;
  ++busy_threads;
  if (!exiting()) return;
  become_idle();
  for (;;) ::pause();
}

void begin_exit(int status, void* /*unused*/) {
  process_state::exit_begun = true;
  const QueuedWork* work = queued_work;
  if (status == 0 && work != nullptr && !gave_up && !exiting()) gave_up = !work->finish();
}

void stop_library(int status, void* unused) {
  if (exiting()) return;
  this_thread_exits = true;
  begin_exit(status, unused);
  left_no_work = status == 0 && !gave_up;
  process_state::exiting = true;
  const bool from_a_task = this_thread_is_busy;
  if (from_a_task) become_idle();
  // Bounded, because user code on a worker may never return. What has stalled has had its time.
  const Deadline deadline(gave_up ? 100ms : 2000ms);
  while (busy_threads > 0 && !deadline.passed()) std::this_thread::sleep_for(200us);
  if (const QueuedWork* work = queued_work) work->report();
  others_go_on_at = Deadline::Clock::now() + (from_a_task ? 10s : 1s);
}

// exit destroys the calling thread's thread-local objects before it runs any hook, so a hook that
// one of them registers runs first of all. Only the main thread has one: any other would register
// it whenever it ended.
struct FirstHook {
  ~FirstHook() { at_exit(begin_exit); }
};

[[gnu::constructor]] void watch_for_exit() {
  if (::gettid() == ::getpid()) static thread_local const FirstHook first;
  ::pthread_atfork(nullptr, nullptr, [] { busy_threads = this_thread_is_busy ? 1 : 0; });
}

}  // namespace

bool exit_left_no_work() noexcept { return exiting() && left_no_work; }

void finish_at_exit(const QueuedWork& work) noexcept { queued_work = &work; }

void arm_exit_hook() { at_exit(stop_library); }

void at_exit(void (*hook)(int, void*)) {
#ifdef __GLIBC__
  ::on_exit(hook, nullptr);
#else
  const auto call = [](void* erased) { reinterpret_cast<decltype(hook)>(erased)(0, nullptr); };
  __cxa_atexit(call, reinterpret_cast<void*>(hook), nullptr);
#endif
}

void yield_to_exit() noexcept {
  if (!exiting() || this_thread_exits) return;
  const IdleScope idle;
  // The bound is for a hook that is itself held up.
  for (const Deadline most(15s);
       Deadline::Clock::now() < others_go_on_at.load() && !most.passed();) {
    std::this_thread::sleep_for(10ms);
  }
}

BusyScope::BusyScope() noexcept { become_busy(); }
BusyScope::~BusyScope() { become_idle(); }

IdleScope::IdleScope() noexcept : was_busy_(this_thread_is_busy) {
  if (was_busy_) become_idle();
}
IdleScope::~IdleScope() {
  if (was_busy_) become_busy();
}

}  // namespace oarlock::base
