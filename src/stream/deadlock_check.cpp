#include "stream/deadlock_check.hpp"

namespace oarlock::detail {
namespace {

struct WaitingTasks {
  base::Mutex<base::Rank::fields> mutex;
  std::vector<const DeadlockCheck*> waits;
};

constinit base::PerProcess<WaitingTasks> waiting_tasks;

}  // namespace

bool DeadlockCheck::needs(const TaskFrame& frame) const noexcept {
  const bool same_stream = &stream_ == &frame.stream;
  if (frame.kind == TaskFrame::Kind::callback) {
    return with_callbacks_ && same_stream && tick_ >= frame.tick;
  }
  if (held_up_by_ == frame.stream.id() && held_up_at_ >= frame.tick) return true;
  if (same_stream) return tick_ >= frame.tick;
  const auto entry = order::Clock::find(clock_, frame.stream);
  return entry && entry->since <= tick_ && entry->point.tick >= frame.tick;
}

DeadlockCheck::DeadlockCheck(const Progress& stream, order::Tick tick, order::Clock::Shared clock,
                             bool with_callbacks)
    : stream_(stream), tick_(tick), clock_(std::move(clock)), with_callbacks_(with_callbacks) {
  if (waiter_ == nullptr) return;
  const std::lock_guard lock(waiting_tasks->mutex);
  throw_if_circular();
  waiting_tasks->waits.push_back(this);
}

void DeadlockCheck::also_needs(const Progress& stream, order::Tick tick) {
  const std::lock_guard lock(waiting_tasks->mutex);
  held_up_by_ = stream.id();
  held_up_at_ = tick;
  throw_if_circular();
}

void DeadlockCheck::throw_if_circular() const {
  std::vector<const DeadlockCheck*> chain{this};
  for (std::size_t next = 0; next < chain.size(); ++next) {
    const DeadlockCheck& wait = *chain[next];
    if (wait.needs(*waiter_)) {
      base::fail(
          ErrorCode::deadlock,
          "waiting for {} would wait for the caller itself, a task or callback of {}{}; wait "
          "outside it, or order the work with Stream::wait",
          stream_.describe(), waiter_->stream.describe(),
          held_up_at_ != 0 ? ", perhaps through memory that later work has freed" : "");
    }
    for (const DeadlockCheck* other : waiting_tasks->waits) {
      if (wait.needs(*other->waiter_) && std::ranges::find(chain, other) == chain.end()) {
        chain.push_back(other);
      }
    }
  }
}

DeadlockCheck::~DeadlockCheck() {
  if (waiter_ == nullptr) return;
  const std::lock_guard lock(waiting_tasks->mutex);
  std::erase(waiting_tasks->waits, this);
}

}  // namespace oarlock::detail
