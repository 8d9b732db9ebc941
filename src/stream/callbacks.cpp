#include "stream/live_stream.hpp"

namespace oarlock::detail {

void Callbacks::add(order::Tick tick, MarkerPtr marker, Function<void(const Error*)> function) {
  decltype(waiting_) one;  // moving user code is user code too, so not under the lock
  one.emplace(tick, Callback{std::move(marker), std::move(function)});
  const StreamLock lock = stream_.monitor.lock();
  waiting_.merge(one);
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

void Callbacks::start_due() {
  if (busy_ || !any_due()) return;
  busy_ = true;
  stream_.scheduler.expect_callbacks();
  post([stream = share(stream_)] { stream->callbacks.run_due(); });
}

void Callbacks::run_due() noexcept {
  StreamLock lock = stream_.monitor.lock();
  while (any_due() && !base::exiting()) {
    OARLOCK_ASSERT(busy_ && running_ == order::never);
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
    if (stream_.session().inherited()) return;
    lock.lock();
    running_ = order::never;
    stream_.retirement.leave_session_if_done();
    stream_.monitor.wake_all();
  }
  busy_ = false;
  stream_.monitor.wake_all();
}

}  // namespace oarlock::detail
