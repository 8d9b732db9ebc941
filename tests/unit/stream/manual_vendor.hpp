#pragma once

#include <condition_variable>
#include <mutex>

#include <oarlock/backend.h>

namespace oarlock::test {

/// The only backend of this program: `manual:0`, whose queued work ends only when a test says so.
/// All of its queues share one count, which is enough for tests of one stream.
class ManualVendor {
 public:
  struct State {
    int queued = 0, finished = 0;
    int events_recorded = 0, events_alive = 0;
    int blocked = 0;  ///< Threads in one of the vendor's waits.
    bool capturing = false;
    OarlockStatus fault = OARLOCK_OK;  ///< What asking about work gives.
  };

  template <class Change>
  void change(Change change) {
    const std::lock_guard lock(mutex_);
    change(state_);
    changed_.notify_all();
  }
  template <class Condition>
  State await(Condition condition) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return condition(state_); });
    return state_;
  }
  State now() {
    return await([](const State& /*any*/) { return true; });
  }
  void finish_all() {
    change([](State& state) { state.finished = state.queued; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  State state_;
};

inline ManualVendor& vendor = *new ManualVendor;  // workers may outlive main

}  // namespace oarlock::test
