#pragma once

#include <algorithm>
#include <chrono>

#include <oarlock/types.hpp>

#include "base/locks.hpp"

namespace oarlock::base {

/// When a wait gives up. A default one never does.
class Deadline {
 public:
  using Clock = std::chrono::steady_clock;

  Deadline() = default;
  explicit Deadline(Timeout timeout) {
    constexpr std::chrono::nanoseconds century = std::chrono::hours(24 * 365 * 100);
    if (timeout) at_ = Clock::now() + std::clamp(*timeout, std::chrono::nanoseconds(0), century);
  }

  [[nodiscard]] bool unlimited() const noexcept { return at_ == Clock::time_point::max(); }
  [[nodiscard]] bool passed() const noexcept { return !unlimited() && Clock::now() >= at_; }
  [[nodiscard]] Timeout left() const noexcept {
    return unlimited() ? Timeout() : std::max(at_ - Clock::now(), Clock::duration(0));
  }
  [[nodiscard]] Deadline or_after(std::chrono::nanoseconds delay) const {
    Deadline sooner(delay);
    sooner.at_ = std::min(sooner.at_, at_);
    return sooner;
  }

  /// One wait, which may end early.
  template <class Mutex>
  void wait(std::condition_variable& changed, std::unique_lock<Mutex>& lock) const {
    lock.mutex()->lend([&](std::unique_lock<std::mutex>& plain) {
      if (unlimited()) {
        changed.wait(plain);  // NOLINT(bugprone-spuriously-wake-up-functions)
      } else {
        changed.wait_until(plain, at_);  // NOLINT(bugprone-spuriously-wake-up-functions)
      }
    });
  }
  /// Until `done()`, which it returns.
  template <class Mutex, class Done>
  bool wait(std::condition_variable& changed, std::unique_lock<Mutex>& lock, Done done) const {
    while (!done() && !passed()) wait(changed, lock);
    return done();
  }

 private:
  Clock::time_point at_ = Clock::time_point::max();
};

}  // namespace oarlock::base
