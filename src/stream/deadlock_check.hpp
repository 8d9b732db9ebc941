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

  /// Whether the wait is a task's or a callback's.
  [[nodiscard]] bool applies() const noexcept { return waiter_ != nullptr; }
  /// The wait has turned out to need `tick` of `stream`, which the clocks may not show: they leave
  /// out what a stream inherits by reusing memory. Throws as the constructor does.
  void also_needs(const Progress& stream, order::Tick tick);

 private:
  void throw_if_circular() const;
  [[nodiscard]] bool needs(const TaskFrame& frame) const noexcept;

  const TaskFrame* waiter_ = TaskFrame::current();
  const Progress& stream_;
  order::Tick tick_;
  order::Clock::Shared clock_;
  bool with_callbacks_;
  std::uint64_t held_up_by_ = 0;  // a stream's id
  order::Tick held_up_at_ = 0;
};

}  // namespace oarlock::detail
