#pragma once

#include <chrono>

#include <oarlock/export.h>
#include <oarlock/function.hpp>

namespace oarlock {

namespace detail {
struct Interrupts;
}

/// Lets the calling thread's waits be given up, as for Ctrl-C, until the guard ends on that thread.
///
/// While a call waits for a stream, for memory or for other ranks, it asks `check` every 20 ms, and
/// also as a wait for pending frees begins. Once that says true it throws ErrorCode::interrupted,
/// and work that is enqueued goes on: an upload or a download may have been done in part. A call on
/// an adopted stream returns instead, with its work enqueued but not yet in the vendor's queue;
/// Stream::native() waits for that.
///
/// `check` runs on the waiting thread and may call oarlock. It should stay true until the call has
/// ended, and an exception from it counts as true. Only the innermost guard's is asked, and an
/// empty one never interrupts.
class OARLOCK_API InterruptGuard {
 public:
  [[nodiscard]] explicit InterruptGuard(Function<bool()> check) noexcept;
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;
  ~InterruptGuard();

 private:
  friend struct detail::Interrupts;

  Function<bool()> check_;
  InterruptGuard* outer_;
  std::chrono::steady_clock::time_point next_check_{};
};

}  // namespace oarlock
