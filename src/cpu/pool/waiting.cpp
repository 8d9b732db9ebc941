#include "cpu/pool/waiting.hpp"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "base/thread.hpp"

namespace oarlock::cpu {

void futex_wait(const FutexWord& word, std::uint32_t value, std::uint32_t channels) noexcept {
  ::syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, value, nullptr, nullptr, channels);
}

void futex_wake(const FutexWord& word, std::uint32_t channels) noexcept {
  ::syscall(SYS_futex, &word, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, nullptr, nullptr, channels);
}

bool Spinner::spin() noexcept {
  constexpr unsigned turns_between_clock_reads = 32;
  if (budget_.count() == 0) return false;
  base::cpu_relax();
  if (++turns_ % turns_between_clock_reads != 0) return true;
  const auto now = std::chrono::steady_clock::now();
  if (turns_ == turns_between_clock_reads) start_ = now;
  if (now - start_ >= budget_) return false;
  if (now - start_ >= before_yielding_) ::sched_yield();
  return true;
}

bool Countdown::wait_slowly(std::chrono::nanoseconds spin, Timeout timeout) noexcept {
  for (Spinner spinner(spin); spinner.spin();) {
    if (at_zero()) return true;
  }
  struct {  // the futex call's own timespec, whatever the width of time_t
    long seconds, nanoseconds;
  } limit{};
  if (timeout) {
    limit = {static_cast<long>(timeout->count() / std::nano::den),
             static_cast<long>(timeout->count() % std::nano::den)};
  }
  for (;;) {
    const std::uint32_t value = word_.fetch_or(sleeping, std::memory_order_acquire) | sleeping;
    if (value == sleeping) return true;
    if (::syscall(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, value, timeout ? &limit : nullptr) != 0 &&
        errno == ETIMEDOUT) {
      return at_zero();
    }
  }
}

}  // namespace oarlock::cpu
