#include "stream/live_stream.hpp"

namespace oarlock::detail {

void Batch::begin() {
  StreamLock lock = stream_.monitor.lock();
  outlast(lock);
  maker_ = std::this_thread::get_id();
  after_ = stream_.enqueued();
}

Step Batch::hold(order::Tick tick) noexcept {
  const StreamLock lock = stream_.monitor.lock();
  return maker_ != std::thread::id() && tick > after_ ? Step::parked : Step::finished;
}

void Batch::end() noexcept {
  const StreamLock lock = stream_.monitor.lock();
  maker_ = std::thread::id();
  stream_.monitor.wake_all();
}

void Batch::issue() noexcept {
  StreamLock lock = stream_.monitor.lock();
  const order::Tick last = stream_.enqueued();
  stream_.fifo.resume(last, lock);
  if (!stream_.session().inherited()) stream_.foreign.hand_over(last);
}

void Batch::sleep_until_end(StreamLock& lock) {
  while (maker_ != std::thread::id()) stream_.monitor.sleep({}, lock);
}

}  // namespace oarlock::detail
