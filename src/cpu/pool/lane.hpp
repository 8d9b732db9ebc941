#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/float_mode.hpp"
#include "cpu/pool/waiting.hpp"

namespace oarlock::cpu {

struct Layout;
struct Outcome;

/// A loop over [0, count), in units of `step` items.
struct Job {
  void (*call)(const void* body, std::size_t begin, std::size_t end) = nullptr;
  const void* body = nullptr;
  std::size_t count = 0;
  std::size_t step = 1;
  const Layout* layout = nullptr;
  Outcome* outcome = nullptr;
};

/// Units [begin, end) of a loop, and who may run them: any seat below `seats` but `host_seat`.
struct Share {
  static constexpr std::uint32_t max_units = (1 << 20) - 1;
  static constexpr int max_seats = (1 << 12) - 1;

  std::uint64_t begin : 20, end : 20, seats : 12, host_seat : 12;

  [[nodiscard]] std::uint32_t size() const noexcept { return end - begin; }
};

/// A share of a loop that threads claim piece by piece: one cache line, so that handing work to a
/// thread and learning that it is done each move one line.
///
/// A loop cannot end while a claim is unfinished. So `job` and `largest_claim` may be read between
/// a claim and its finish(), and a thread that has claimed nothing holds nobody up.
class alignas(128) Lane {
 public:
  /// A seat that every share admits: the loop's caller.
  static constexpr int any_seat = -1;
  enum class End { front, back };

  /// Only once the previous share has been waited for.
  void offer(const Job& job, Share share, std::uint32_t largest_claim) noexcept {
    job_ = job;
    largest_claim_ = largest_claim;
    if (const auto mode = base::FloatMode::current(); mode != float_mode_) float_mode_ = mode;
    unfinished_.reset(share.size());
    left_.store(share, std::memory_order_release);
  }

  [[nodiscard]] bool has_work_for(int seat) const noexcept {
    return admits(left_.load(std::memory_order_relaxed), seat);
  }

  /// Takes at most `most` units, and fewer as the share runs out, so that threads end together.
  std::optional<Share> claim(int seat, End end, std::uint32_t most) noexcept {
    for (Share left = left_.load(std::memory_order_relaxed); admits(left, seat);) {
      const std::uint32_t units = std::min(most, (left.size() + 1) / 2);
      Share taken = left;
      Share rest = left;
      if (end == End::front) {
        taken.end = rest.begin = left.begin + units;
      } else {
        taken.begin = rest.end = left.end - units;
      }
      if (left_.compare_exchange_weak(left, rest, std::memory_order_acquire)) return taken;
    }
    return std::nullopt;
  }

  /// Drops what is unclaimed. Only while holding an unfinished claim of the same loop.
  void cancel() noexcept {
    const std::uint32_t dropped = left_.exchange(Share{}, std::memory_order_acquire).size();
    if (dropped != 0) finish(dropped);
  }

  void finish(std::uint32_t units) noexcept { unfinished_.lower(units); }
  bool wait(std::chrono::nanoseconds spin, Timeout timeout) noexcept {
    return unfinished_.wait(spin, timeout);
  }

  [[nodiscard]] const Job& job() const noexcept { return job_; }
  [[nodiscard]] std::uint32_t largest_claim() const noexcept { return largest_claim_; }
  [[nodiscard]] base::FloatMode float_mode() const noexcept { return float_mode_; }

 private:
  static bool admits(Share share, int seat) noexcept {
    return share.size() != 0 && seat < static_cast<int>(share.seats) &&
           seat != static_cast<int>(share.host_seat);
  }

  std::atomic<Share> left_{};
  Countdown unfinished_;
  std::uint32_t largest_claim_ = 1;
  Job job_;
  base::FloatMode float_mode_;  // the caller's; in the next line, which moves only when it changes
};

}  // namespace oarlock::cpu
