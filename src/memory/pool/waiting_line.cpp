#include "memory/pool/waiting_line.hpp"

#include "base/interrupt.hpp"
#include "memory/pool/backlog.hpp"

namespace oarlock::detail {

void WaitingLine::Place::enter(Position before) {
  if (position_) return;
  position_ = line_.places_.insert(before, this);
  ++line_.size_;
}

WaitingLine::Place::~Place() {
  if (!position_) return;
  const std::lock_guard lock(line_.mutex_);
  --line_.size_;
  for (auto next = line_.places_.erase(*position_); next != line_.places_.end(); ++next) {
    Place& later = **next;
    if (!holds_back(later)) continue;
    later.claimed_until_ = base::Deadline(stall_time);
    later.device_is_short_ |= device_is_short_;
    later.bars_newcomers_ |= has_waited_;
    break;
  }
  line_.changed_.notify_all();
}

const WaitingLine::Place* WaitingLine::Place::one_ahead() const noexcept {
  for (const Place* other : line_.places_) {
    if (other == this) break;
    if (other->holds_back(*this) && (position_ || other->bars_newcomers_)) return other;
  }
  return nullptr;
}

bool WaitingLine::Place::has_turn() const {
  if (line_.empty()) return true;
  const std::lock_guard lock(line_.mutex_);
  return one_ahead() == nullptr;
}

void WaitingLine::Place::await_turn() {
  if (line_.empty()) return;
  std::unique_lock lock(line_.mutex_);
  while (const Place* ahead = one_ahead()) {
    enter(line_.places_.end());
    base::or_next_check(ahead->claimed_until_).wait(line_.changed_, lock);
    if (base::interrupted(lock)) base::throw_interrupted("memory");
  }
}

void WaitingLine::Place::claim(bool device_is_short, const order::Point* task) {
  const std::lock_guard lock(line_.mutex_);
  enter(task != nullptr ? line_.places_.begin() : line_.places_.end());
  claimed_until_ = base::Deadline(stall_time);
  has_waited_ = bars_newcomers_ = true;
  device_is_short_ = device_is_short;
  task_ = task;
}

std::vector<order::Point> WaitingLine::Place::other_tasks() const {
  std::vector<order::Point> tasks;
  const std::lock_guard lock(line_.mutex_);
  for (const Place* other : line_.places_) {
    if (other != this && other->task_ != nullptr) tasks.push_back(*other->task_);
  }
  return tasks;
}

}  // namespace oarlock::detail
