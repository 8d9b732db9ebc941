#include "base/log.hpp"
#include "stream/live_stream.hpp"

namespace oarlock::detail {

HiddenFaults::HiddenFaults(LiveStream& stream) noexcept
    : stream_(stream),
      possible_((stream.session().driver.table().flags & OARLOCK_BACKEND_EVENTS_HIDE_FAULTS) != 0) {
}

bool HiddenFaults::holds_work_back() const noexcept { return possible_ && !stream_.exposed(); }

void HiddenFaults::note_marker(order::Tick tick) noexcept {
  if (possible_ && stream_.completed() + 1 < tick) last_marker_ = tick;
}

bool HiddenFaults::could_miss_failure_of(const Marker& marker) const noexcept {
  if (marker.unwatched) return true;
  LiveStream& source = LiveStream::of(*marker.stream);
  if (&source == &stream_) return false;
  return possible_ || &source.session() != &stream_.session() || source.hidden_faults.has_waited_;
}

void HiddenFaults::note_wait(order::Tick tick, const MarkerPtr& marker) {
  const StreamLock lock = stream_.monitor.lock();
  const base::MustNotFail the_wait_is_queued;
  waits_.push({tick, marker});
  has_waited_ = true;
}

bool HiddenFaults::admit(const Entry& entry, bool may_block) noexcept {
  if (holds_work_back() && stream_.completed() < last_marker_) {
    if (!may_block) return false;
    settle(last_marker_);
  }
  const MarkerPtr marker = entry.command->markers().records;
  if (!marker || marker->purpose == Marker::Purpose::event) last_program_entry_ = entry.run.tick;
  return true;
}

void HiddenFaults::let_queue_end() noexcept {
  if (!possible_ || stream_.queue() == nullptr) return;
  StreamLock lock = stream_.monitor.lock();
  while ((turn_taken_ || checks_ > 0) && !base::exiting()) stream_.monitor.sleep({}, lock);
  lock.unlock();
  // Another queue's fault has lost the device, but need not have stopped this one.
  driver::OpenDevice& driver = stream_.session().driver;
  if (driver.lost() != nullptr && !stream_.adopted()) {
    driver.call_if_possible(&OarlockBackend::synchronize_queue, stream_.queue());
  }
}

bool HiddenFaults::may_precede(order::Tick tick) const noexcept {
  if (!possible_) return false;
  const order::Tick completed = stream_.completed();
  const bool is_only_theirs =
      stream_.exposed() && last_program_entry_ <= completed && inquiries_ == 0;
  return completed + 1 < tick && !is_only_theirs;
}

void HiddenFaults::settle(order::Tick tick) noexcept {
  settle(tick, Need::unless_complete, /*may_block=*/true);
}

bool HiddenFaults::try_settle(order::Tick tick) noexcept {
  if (holds_work_back()) return settle(tick, Need::unless_complete, /*may_block=*/false);
  return may_check() && inherit(tick, /*may_block=*/false) && check(tick);
}

bool HiddenFaults::may_check() const noexcept {
  return stream_.exposed() && stream_.session().driver.table().check_queue != nullptr;
}

bool HiddenFaults::check(order::Tick tick) noexcept {
  const base::HeldLog held_log;
  StreamLock lock = stream_.monitor.lock();
  if (stream_.completed() >= tick) return true;
  ++checks_;
  lock.unlock();
  bool succeeded = false;
  try {
    succeeded = !stream_.foreign.capturing() &&
                stream_.session().driver.try_call(&OarlockBackend::check_queue, stream_.queue());
  } catch (...) {
    stream_.failures.fail_in_queue(tick);
  }
  lock.lock();
  --checks_;
  stream_.monitor.wake_all();
  lock.unlock();
  if (succeeded) stream_.completion.complete(tick);
  return succeeded;
}

void HiddenFaults::settle_queue(order::Tick tick) noexcept {
  const TaskFrame* frame = TaskFrame::current();
  const bool is_issuer =
      frame != nullptr && &frame->stream == &stream_ && frame->kind == TaskFrame::Kind::command;
  settle(tick, is_issuer ? Need::always : Need::unless_complete, /*may_block=*/true);
}

bool HiddenFaults::settle(order::Tick tick, Need need, bool may_block) noexcept {
  if (!inherit(tick, may_block)) return false;
  const base::HeldLog held_log;  // a handler that waited for this stream would never get its turn
  StreamLock lock = stream_.monitor.lock();
  for (;;) {
    if (need == Need::unless_complete && stream_.completed() >= tick) return true;
    if (!turn_taken_) break;
    if (!may_block || base::exiting()) return false;
    stream_.monitor.sleep({}, lock, tick);
  }
  turn_taken_ = true;
  lock.unlock();
  stream_.completion.drain_queue(tick);
  lock.lock();
  turn_taken_ = false;
  stream_.monitor.wake_all();
  return true;
}

// The earliest first, so that two streams that wait for each other in turn do not recurse deeply.
bool HiddenFaults::inherit_up_to(order::Tick tick, bool may_block) noexcept {
  for (Wait wait; (wait = first_wait_between(0, tick)).marker;) {
    const Marker& marker = *wait.marker;
    LiveStream& source = LiveStream::of(*marker.stream);
    StreamLock source_lock = source.monitor.lock();
    auto event = source.markers.queued_event(marker);
    source_lock.unlock();
    if (event) {
      may_block ? source.completion.await_event(marker.tick, *event)
                : source.completion.query(marker);
      event.reset();
    }
    source_lock.lock();
    if (source.completed() < marker.tick) return false;
    const Failure failure = marker.failure;
    source_lock.unlock();
    if (failure) stream_.failures.fail_issued(wait.tick, wait.tick, failure);
    const StreamLock lock = stream_.monitor.lock();
    forget_up_to(wait.tick);
  }
  return true;
}

HiddenFaults::Wait HiddenFaults::first_wait_between(order::Tick after, order::Tick last) noexcept {
  const StreamLock lock = stream_.monitor.lock();
  const std::size_t first =
      waits_.partition_point([&](const Wait& wait) { return wait.tick <= after; });
  return first < waits_.size() && waits_[first].tick <= last ? waits_[first] : Wait();
}

// Each wait drains a stream that holds work back, so those add one step each to the search.
std::shared_ptr<LiveStream> HiddenFaults::captured_before(order::Tick tick) noexcept {
  if (!possible_) return nullptr;
  const auto is_captured = [](LiveStream& stream, order::Tick wanted) {
    const bool needs_queue = stream.exposed() && stream.hidden_faults.may_precede(wanted);
    return needs_queue && stream.foreign.capturing_if_held();
  };
  if (is_captured(stream_, tick)) return share(stream_);
  for (Wait wait; (wait = first_wait_between(wait.tick, tick)).marker;) {
    LiveStream& source = LiveStream::of(*wait.marker->stream);
    if (is_captured(source, wait.marker->tick)) return share(source);
    if (!source.hidden_faults.holds_work_back()) continue;
    if (auto captured = source.hidden_faults.captured_before(wait.marker->tick)) return captured;
  }
  return nullptr;
}

}  // namespace oarlock::detail
