#include "graph/turn.hpp"

namespace oarlock::detail {

Turn::Ticket Turn::new_ticket() noexcept {
  static constinit std::atomic<Ticket> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

void Turn::take(Ticket ticket, LiveStream& stream) {
  std::unique_lock lock(mutex_);
  if (holder_ != 0 && holding_thread_ == std::this_thread::get_id()) {
    base::fail(ErrorCode::deadlock,
               "a graph's work cannot replay that graph, or one that shares its memory; replay it "
               "from outside");
  }
  base::Deadline().wait(passed_, lock, [&] { return holder_ == 0; });
  holder_ = ticket;
  holding_thread_ = std::this_thread::get_id();
  lock.unlock();
  // Only the holder changes these.
  if (last_.timeline && last_.timeline.get() != &stream && !last_.complete()) {
    stream.wait_for_reuse(Progress::of(last_), last_.tick);
  }
  if (checking()) RaceChecker::begin_turn(stream, checked_);
}

void Turn::pass(Ticket ticket, Sink& stream, order::Tick tick) noexcept {
  std::shared_ptr<order::Timeline> previous;  // may be the last to hold its stream
  const std::lock_guard lock(mutex_);
  if (holder_ != ticket) return;
  if (tick != 0) {
    if (last_.timeline.get() != &stream) {
      previous = std::exchange(last_.timeline, stream.shared_from_this());
    }
    last_.tick = tick;
    if (checking()) RaceChecker::end_turn(stream, checked_);
  }
  holder_ = 0;
  passed_.notify_all();
}

order::Point Turn::last() noexcept {
  const std::lock_guard lock(mutex_);
  return last_;
}

}  // namespace oarlock::detail
