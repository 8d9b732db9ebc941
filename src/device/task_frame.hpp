#pragma once

#include "base/log.hpp"
#include "base/signals.hpp"
#include "device/progress.hpp"

namespace oarlock::order {
struct Moment;
}

namespace oarlock::detail {

/// A place on a stream, by the ordering that the program asked for. Null while checking is off.
using Moment = std::shared_ptr<const order::Moment>;

/// Marks the calling thread as running one of a stream's commands, or one of its callbacks.
class TaskFrame {
 public:
  enum class Kind { command, callback };

  TaskFrame(Progress& stream, order::Tick tick, Kind kind, Moment moment) noexcept
      : stream(stream), tick(tick), kind(kind), moment(std::move(moment)), outer_(innermost) {
    OARLOCK_ASSERT(base::HeldLocks::none_from(base::Rank::stream));
    innermost = this;
  }
  TaskFrame(const TaskFrame&) = delete;
  TaskFrame& operator=(const TaskFrame&) = delete;
  ~TaskFrame() { innermost = outer_; }

  static const TaskFrame* current() noexcept { return innermost; }

  Progress& stream;
  const order::Tick tick;
  const Kind kind;
  mutable Moment moment;  ///< What the race checker knows the code to come after.

 private:
  static inline constinit thread_local const TaskFrame* innermost = nullptr;

  const TaskFrame* outer_;
};

/// Inside a task or callback, nothing may wait for pending frees.
inline bool inside_task() noexcept { return TaskFrame::current() != nullptr; }

/// For user code that has nobody to throw to.
template <class Body>
void run_and_log(std::string_view what, Body&& body) noexcept {
  base::adopt_program_signals();
  try {
    body();
  } catch (...) {
    base::log(LogLevel::error, "{} threw: {}", what,
              driver::current_error(ErrorCode::task_failed).what());
  }
}

}  // namespace oarlock::detail
