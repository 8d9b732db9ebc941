#include <oarlock/event.hpp>

#include "base/format.hpp"
#include "stream/remote_event.hpp"

namespace oarlock {

using namespace detail;

bool Event::done() const {
  if (!state_) return true;
  LiveStream& stream = LiveStream::of(*state_, "Event::done");
  if (RemoteEvent* remote = RemoteEvent::of(*state_); remote != nullptr && !remote->look())
    return false;
  if (stream.completed() < state_->tick) {
    stream.session().check_process();
    if (!stream.done(state_->tick)) return false;
  }
  RaceChecker::host_waited(state_->moment);
  return true;
}

void Event::synchronize(Timeout timeout) const {
  if (!state_) return;
  LiveStream& stream = LiveStream::of(*state_, "Event::synchronize");
  if (RemoteEvent* remote = RemoteEvent::of(*state_)) remote->await(base::Deadline(timeout));
  if (stream.completed() < state_->tick) {
    stream.session().check_process();
    const Goal goal{
        .tick = state_->tick, .deadline = base::Deadline(timeout), .ends_on_loss = true};
    stream.synchronize(goal, state_->clock);
  }
  RaceChecker::host_waited(state_->moment);
  if (state_->failure) state_->failure->raise();
}

void Event::then(Function<void(const Error*)> callback) const {
  if (!callback) base::fail(ErrorCode::invalid_argument, "Event::then: the callback is empty");
  if (!state_) {
    return post([callback = std::move(callback)]() mutable {
      run_and_log("an event's callback", [&] { callback(nullptr); });
    });
  }
  state_->stream->session().check_process();
  if (RemoteEvent* remote = RemoteEvent::of(*state_)) remote->watch();
  LiveStream::of(*state_, "Event::then")
      .callbacks.add(state_->tick, Marker::ours(state_), std::move(callback));
}

std::chrono::nanoseconds Event::since(const Event& start) const {
  if (!state_ || !state_->timed || !start.state_ || !start.state_->timed) {
    base::fail(ErrorCode::invalid_argument,
               "Event::since: the {} event has no timing; record it with {{.timing = true}}",
               state_ && state_->timed ? "start" : "end");
  }
  const Marker& first = *start.state_;
  const Marker& last = *state_;
  Session& session = last.stream->session();
  if (&first.stream->session() != &session) {
    base::fail(ErrorCode::invalid_argument,
               "Event::since: the events are of {} and {}, which share no clock",
               first.stream->session().device.id, session.device.id);
  }
  start.synchronize();
  synchronize();
  session.check_process();
  session.device.backend.check_callable(session.device.id);
  if (!first.event && !last.event) return last.host_time - first.host_time;
  if (!first.event || !last.event) {
    base::fail(ErrorCode::unsupported,
               "{} could time only one of the two events; drop other timed events and record again",
               session.device.id);
  }
  std::int64_t nanoseconds = 0;
  session.driver.call(&OarlockBackend::elapsed_time, first.event->handle, last.event->handle,
                      &nanoseconds);
  return std::chrono::nanoseconds(nanoseconds);
}

}  // namespace oarlock
