#include "base/interrupt.hpp"

#include <utility>

#include <oarlock/interrupt.hpp>

#include "base/format.hpp"

namespace oarlock {

struct detail::Interrupts {
  using Clock = base::Deadline::Clock;
  static constexpr std::chrono::milliseconds period{20};
  static inline constinit thread_local InterruptGuard* innermost = nullptr;

  static InterruptGuard* active() noexcept {
    return innermost != nullptr && innermost->check_ ? innermost : nullptr;
  }

  // The time runs from the guard's first wait, and across its waits, since each may be short.
  static std::chrono::nanoseconds time_to_check(InterruptGuard& guard) noexcept {
    const Clock::time_point now = Clock::now();
    if (guard.next_check_ == Clock::time_point()) guard.next_check_ = now + period;
    return guard.next_check_ - now;
  }

  static bool ask(InterruptGuard& guard) noexcept try {
    const InterruptGuard for_its_own_calls(nullptr);
    if (guard.check_()) return true;
    guard.next_check_ = Clock::now() + period;
    return false;
  } catch (...) {
    return true;
  }
};

using detail::Interrupts;

InterruptGuard::InterruptGuard(Function<bool()> check) noexcept
    : check_(std::move(check)), outer_(std::exchange(Interrupts::innermost, this)) {}

InterruptGuard::~InterruptGuard() { Interrupts::innermost = outer_; }

bool base::interruptible() noexcept { return Interrupts::active() != nullptr; }

base::Deadline base::or_next_check(const Deadline& deadline) {
  InterruptGuard* guard = Interrupts::active();
  return guard != nullptr ? deadline.or_after(Interrupts::time_to_check(*guard)) : deadline;
}

bool base::interrupted() noexcept {
  InterruptGuard* guard = Interrupts::active();
  return guard != nullptr && Interrupts::time_to_check(*guard).count() <= 0 &&
         Interrupts::ask(*guard);
}

bool base::interrupted_now() noexcept {
  InterruptGuard* guard = Interrupts::active();
  return guard != nullptr && Interrupts::ask(*guard);
}

void base::throw_interrupted(std::string_view awaited) {
  fail(ErrorCode::interrupted, "the wait for {} was interrupted; enqueued work goes on", awaited);
}

}  // namespace oarlock
