#include "stream/live_stream.hpp"

namespace oarlock::detail {

void Callbacks::add(order::Tick tick, MarkerPtr marker, Function<void(const Error*)> function) {
  decltype(waiting_) one;  // moving user code is user code too, so not under the lock
  one.emplace(tick, Callback{std::move(marker), std::move(function)});
  const StreamLock lock = stream_.monitor.lock();
  waiting_.merge(one);
  ++added_;
  stream_.retirement.rejoin_session_if_left();
  start_due();
  stream_.completion.watch(tick);
}

order::Tick Callbacks::first_after(order::Tick tick) const noexcept {
  const auto first = waiting_.upper_bound(tick);
  return first == waiting_.end() ? order::never : first->first;
}

bool Callbacks::will_report(const Failure& failure) const noexcept {
  return std::ranges::any_of(waiting_, [&](const auto& one) {
    return one.second.marker && one.second.marker->failure == failure;
  });
}

bool Callbacks::any_due() const noexcept {
  OARLOCK_ASSERT(stream_.monitor.held());
  return !empty() && waiting_.begin()->first <= stream_.completed();
}

std::size_t Callbacks::unfinished() const noexcept {
  const auto is_programs = [](const auto& one) { return one.second.marker != nullptr; };
  return std::ranges::count_if(waiting_, is_programs) + (running_ != order::never ? 1 : 0);
}

void Callbacks::start_due() {
  if (busy() || !any_due()) return;
  posted_ = true;
  stream_.scheduler.expect_callbacks();
  post([stream = share(stream_)] {
    StreamLock lock = stream->monitor.lock();
    stream->callbacks.posted_ = false;
    stream->callbacks.run_due(order::never, lock);
  });
}

// Returns without the lock in a child that a callback forked.
bool Callbacks::run_due(order::Tick last, StreamLock& lock) noexcept {
  if (running_ != order::never) return false;
  const std::uint64_t before = finished_;
  while (any_due() && waiting_.begin()->first <= last &&
         !(last == order::never && base::exiting())) {
    auto node = waiting_.extract(waiting_.begin());
    running_ = node.key();
    stream_.scheduler.enter_callback();
    Callback& callback = node.mapped();
    const Failure failure = callback.marker ? callback.marker->failure : nullptr;
    if (failure) failure->seen = true;
    lock.unlock();
    {
      const TaskFrame frame(stream_, node.key(), TaskFrame::Kind::callback,
                            callback.marker ? callback.marker->moment : nullptr);
      run_and_log("an event's callback",
                  [&] { callback.function(failure ? &failure->error : nullptr); });
      node = {};
    }
    if (stream_.session().inherited()) return true;
    lock.lock();
    running_ = order::never;
    ++finished_;
    stream_.retirement.leave_session_if_done();
    stream_.monitor.wake_all();
  }
  if (!base::exiting()) start_due();
  stream_.monitor.wake_all();
  return finished_ != before;
}

}  // namespace oarlock::detail
