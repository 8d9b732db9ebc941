#include <algorithm>

#include "stream/live_stream.hpp"

namespace oarlock::detail {

void Failures::set(order::Tick from, Failure failure) noexcept {
  OARLOCK_ASSERT(stream_.monitor.held() && (failure || !lost_));
  failure_ = std::move(failure);
  failed_at_ = first_spoiled_ = from;
  any_ = failure_ != nullptr;
}

void Failures::follow(Outcome& outcome) noexcept {
  outcome.failure = failure_;
  outcome.link = &outcomes_;
  outcome.next = std::exchange(outcomes_, &outcome);
  if (outcome.next != nullptr) outcome.next->link = &outcome.next;
}

bool Failures::follow_earlier(Outcome& outcome) noexcept {
  if (outcome.tick <= forgiven_up_to_ && !lost_) return false;
  const bool is_open = stream_.completed() < outcome.tick;
  if (is_open) follow(outcome);
  outcome.failure = first_spoiled_ <= outcome.tick ? failure_ : nullptr;
  return is_open;
}

void Failures::unfollow(const Outcome& outcome) noexcept {
  OARLOCK_ASSERT(stream_.monitor.held());
  *outcome.link = outcome.next;
  if (outcome.next != nullptr) outcome.next->link = outcome.link;
}

void Failures::blame_outcomes(order::Tick first, order::Tick last,
                              const Failure& failure) noexcept {
  for (Outcome* one = outcomes_; one != nullptr; one = one->next) {
    if (one->tick >= first && one->tick <= last && !one->failure) one->failure = failure;
  }
}

Failure Failures::at(order::Tick tick) {
  if (!any_) return nullptr;
  const StreamLock lock = stream_.monitor.lock();
  return failed_at_ <= tick ? failure_ : nullptr;
}

void Failures::fail(order::Tick tick, Failure failure) noexcept {
  const StreamLock lock = stream_.monitor.lock();
  blame_outcomes(tick, order::never, failure_ ? failure_ : failure);
  if (!failure_) set(tick, std::move(failure));
}

void Failures::fail_issued(order::Tick first, order::Tick tick, const Failure& failure) noexcept {
  const StreamLock lock = stream_.monitor.lock();
  const bool cleared = tick < cleared_at_;  // in advance, so only the events before that get it
  const order::Tick last = cleared ? cleared_at_ - 1 : order::never;
  stream_.markers.blame(first, std::min(last, stream_.fifo.issued()), failure);
  blame_outcomes(first, last, failure);
  if (cleared) return;
  const order::Tick known = failure_ ? first_spoiled_ : order::never;
  if (!failure_) set(first, failure);
  first_spoiled_ = std::min(known, std::max(first, stream_.completed() + 1));
}

void Failures::clear(order::Tick tick) noexcept {
  const StreamLock lock = stream_.monitor.lock();
  if (lost_) return;
  set(0, nullptr);
  cleared_at_ = tick;
  for (Outcome* one = outcomes_; one != nullptr; one = one->next) {
    if (one->tick >= tick) one->failure = nullptr;
  }
}

void Failures::lose(const Failure& fault) noexcept {
  StreamLock lock = stream_.monitor.lock();
  lost_ = true;
  set(0, fault);
  for (Outcome* one = outcomes_; one != nullptr; one = one->next) one->failure = fault;
  stream_.markers.blame(0, order::never, fault);
  stream_.completion.advance(stream_.fifo.issued(), lock);
}

}  // namespace oarlock::detail
