#pragma once

#include "device/task_frame.hpp"

namespace oarlock::detail {

/// Brackets a wait by user code. Throws ErrorCode::deadlock if the wait depends on the calling task
/// or callback, directly or through other tasks that are waiting.
class DeadlockCheck {
 public:
  DeadlockCheck(const Progress& stream, order::Tick tick, order::Clock::Shared clock,
                bool with_callbacks);
  DeadlockCheck(const DeadlockCheck&) = delete;
  DeadlockCheck& operator=(const DeadlockCheck&) = delete;
  ~DeadlockCheck();

 private:
  [[nodiscard]] bool needs(const TaskFrame& frame) const noexcept;

  const TaskFrame* waiter_ = TaskFrame::current();
  const Progress& stream_;
  order::Tick tick_;
  order::Clock::Shared clock_;
  bool with_callbacks_;
};

}  // namespace oarlock::detail
