// How the pool's threads wait: a bounded spin, then a futex.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include <oarlock/types.hpp>

namespace oarlock::cpu {

using FutexWord = std::atomic<std::uint32_t>;
inline constexpr std::uint32_t all_channels = ~std::uint32_t{0};

/// Sleeps while `word` holds `value`, until a wake on one of `channels`. May return early.
void futex_wait(const FutexWord& word, std::uint32_t value, std::uint32_t channels) noexcept;
void futex_wake(const FutexWord& word, std::uint32_t channels) noexcept;

/// Paces one stretch of polling. After its first few microseconds it offers the core to any other
/// thread that wants it, so that a waiter never holds up the thread that it waits for.
class Spinner {
 public:
  explicit Spinner(std::chrono::nanoseconds budget,
                   std::chrono::nanoseconds before_yielding = std::chrono::microseconds(5)) noexcept
      : budget_(budget), before_yielding_(before_yielding) {}

  /// Pauses briefly. False once the budget is spent.
  bool spin() noexcept;

 private:
  std::chrono::nanoseconds budget_, before_yielding_;
  std::chrono::steady_clock::time_point start_;
  unsigned turns_ = 0;
};

/// A count below 2^31 that any thread lowers, and that one thread waits to see at zero.
class Countdown {
 public:
  /// Only at zero, and before the threads that will lower it are told.
  void reset(std::uint32_t count) noexcept { word_.store(count, std::memory_order_relaxed); }

  void lower(std::uint32_t by) noexcept {
    if (word_.fetch_sub(by, std::memory_order_release) == (sleeping | by)) {
      futex_wake(word_, all_channels);
    }
  }

  /// False if `timeout` passed first.
  bool wait(std::chrono::nanoseconds spin, Timeout timeout = {}) noexcept {
    return at_zero() || wait_slowly(spin, timeout);
  }

 private:
  static constexpr std::uint32_t sleeping = std::uint32_t{1} << 31;

  [[nodiscard]] bool at_zero() const noexcept {
    return (word_.load(std::memory_order_acquire) & ~sleeping) == 0;
  }
  bool wait_slowly(std::chrono::nanoseconds spin, Timeout timeout) noexcept;

  FutexWord word_{0};
};

}  // namespace oarlock::cpu
