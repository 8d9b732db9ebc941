#include "stream/live_stream.hpp"

namespace oarlock::detail {

bool Announcements::add(order::Tick tick, std::shared_ptr<Herald> herald) {
  const StreamLock lock = stream_.monitor.lock();
  if (stream_.completed() >= tick) return false;
  waiting_.emplace(tick, herald.get());
  stream_.completion.wake_when_complete(tick, std::move(herald));
  if (stream_.seeded() && !std::exchange(has_mover_, true)) {
    post([stream = share(stream_)] { stream->announcements.make_moves(); });
  }
  return true;
}

// A seeded device works only for a waiter, and those of a shared event are in other processes.
void Announcements::make_moves() noexcept {
  StreamLock lock = stream_.monitor.lock();
  while (!waiting_.empty() && !base::exiting()) {
    const order::Tick tick = waiting_.begin()->first;
    lock.unlock();
    if (stream_.wait({tick}) == WaitResult::capturing) ForeignQueue::pause();
    lock.lock();
  }
  has_mover_ = false;
}

}  // namespace oarlock::detail
