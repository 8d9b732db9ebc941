// What a wait needs in order to honour the calling thread's InterruptGuard.
#pragma once

#include <string_view>

#include "base/deadline.hpp"

namespace oarlock::base {

/// Whether the thread has a check to ask. If so, it must not block where it cannot come back.
[[nodiscard]] bool interruptible() noexcept;
/// `deadline`, or the time of the next check if that is sooner.
[[nodiscard]] Deadline or_next_check(const Deadline& deadline);
/// Asks the check if it is due. That is user code, so hold no lock.
[[nodiscard]] bool interrupted() noexcept;
/// Asks it even if it is not due.
[[nodiscard]] bool interrupted_now() noexcept;
[[noreturn]] void throw_interrupted(std::string_view awaited);

/// As interrupted(), for a wait that holds `lock`.
template <class Mutex>
[[nodiscard]] bool interrupted(std::unique_lock<Mutex>& lock) {
  if (!interruptible()) return false;
  lock.unlock();
  const bool answer = interrupted();
  lock.lock();
  return answer;
}

}  // namespace oarlock::base
