#include "command/work.hpp"
#include "stream/live_stream.hpp"

namespace oarlock::detail {

class Markers::Record : public Command {
 public:
  explicit Record(MarkerPtr marker) : Command(Role::control), marker_(std::move(marker)) {}

  std::string_view name() const noexcept override { return "record"; }
  Command::Markers markers() const noexcept override { return {marker_, nullptr}; }

  Step issue(Work& work) const override {
    if (auto event = record_in_queue(work)) {
      LiveStream::of(work.stream).hidden_faults.note_marker(work.tick);
      stamp(std::move(event));
      LiveStream::of(work.stream).markers.query_some();
      return Step::queued;
    }
    if (!work.drained()) return Step::needs_host;
    stamp(nullptr);
    return Step::finished;
  }

  void run(Work& /*work*/) const override { stamp(nullptr); }

 private:
  // Null if there is no need of a vendor event, or none to be had.
  std::shared_ptr<VendorEvent> record_in_queue(Work& work) const {
    Session& session = work.stream.session();
    if (work.queue() == nullptr) return nullptr;
    // The wait behind it would be held back at once, so an event would tell nobody sooner.
    if (marker_->purpose == Marker::Purpose::before_wait &&
        LiveStream::of(work.stream).hidden_faults.holds_work_back()) {
      return nullptr;
    }
    try {
      if (marker_->timed ? !session.device.has(Feature::event_timing) : work.drained()) return {};
      auto event = session.events.take(marker_->timed);
      const bool recorded = event && session.driver.try_call(&OarlockBackend::record_event,
                                                             event->handle, work.queue());
      return recorded ? event : nullptr;
    } catch (...) {
      LiveStream::of(work.stream).failures.fail(work.tick, current_failure());
      return nullptr;
    }
  }

  void stamp(std::shared_ptr<VendorEvent> event) const {
    LiveStream& stream = LiveStream::of(*marker_->stream);
    if (marker_->timed && !event) marker_->host_time = std::chrono::steady_clock::now();
    const StreamLock lock = stream.monitor.lock();
    marker_->event = std::move(event);
    if (!marker_->failure) marker_->failure = stream.failures.current();
  }

  MarkerPtr marker_;
};

MarkerPtr Markers::link(bool timed, Moment moment) {
  auto marker = std::allocate_shared<Marker>(base::CachingAllocator<Marker>());
  marker->stream = stream_.shared_from_this();
  marker->clock = stream_.clock();
  marker->moment = std::move(moment);
  marker->timed = marker->keeps_event = timed;
  auto entry = one_shot<Record>(marker);
  if (stream_.queue() != nullptr) pending_.push(marker);
  marked_ = marker->tick = entry->run.tick = stream_.foreign.next_tick();
  if (timed) {
    marker->self = marker;
  } else {
    last_ = marker;
  }
  stream_.fifo.link(std::move(entry));
  return marker;
}

MarkerPtr Markers::record(bool timed) {
  stream_.foreign.check_not_capturing();
  StreamLock lock = stream_.monitor.lock();
  MarkerPtr marker = link(timed, checking() ? RaceChecker::now(stream_) : nullptr);
  stream_.fifo.issue_linked(lock);
  stream_.foreign.hand_over(marker->tick);
  return marker;
}

MarkerPtr Markers::latest() {
  if (!stream_.exposed() && !stream_.failures.any() && !checking() && !tracing()) {
    const StreamLock lock = stream_.monitor.lock();
    if (last_ && last_->tick == stream_.enqueued()) return last_;
  }
  return record();
}

MarkerPtr Markers::first_from(order::Tick tick) noexcept {
  const std::size_t first =
      pending_.partition_point([&](const MarkerPtr& marker) { return marker->tick < tick; });
  return first < pending_.size() ? pending_[first] : nullptr;
}

MarkerPtr Markers::covering(order::Tick tick) noexcept {
  std::optional<Progress::Loan> loan;  // an exposed queue is ours only while a handle lasts
  bool may_record = true;
  StreamLock lock = stream_.monitor.lock();
  if (stream_.exposed() && is_uncovered(tick)) {
    lock.unlock();
    may_record = loan.emplace(stream_) && !stream_.foreign.capturing();
    lock.lock();
  }
  if (stream_.completed() >= tick) return nullptr;
  if (MarkerPtr marker = first_from(tick)) return marker;
  if (!may_record || stream_.retirement.begun()) return nullptr;
  const base::MustNotFail in_a_poll_or_a_wait;
  MarkerPtr marker = link();
  marker->purpose = Marker::Purpose::progress;
  stream_.fifo.issue_linked(lock);
  return marker;
}

bool Markers::is_uncovered(order::Tick tick) const noexcept {
  return stream_.queue() != nullptr && std::max(marked_, stream_.completed()) < tick;
}

// Whoever takes the lock meanwhile finds the marker there already.
void Markers::cover(order::Tick tick, StreamLock& lock) {
  while (is_uncovered(tick)) {
    link()->purpose = Marker::Purpose::progress;
    stream_.fifo.issue_linked(lock);
    lock.lock();
    tick = awaited_;
  }
  awaited_ = 0;
}

void Markers::query_oldest() noexcept {
  for (;;) {
    StreamLock lock = stream_.monitor.lock();
    const MarkerPtr oldest = first_from(0);
    lock.unlock();
    if (!oldest) return;
    stream_.completion.query(*oldest);
    if (stream_.completed() < oldest->tick) return;
  }
}

std::shared_ptr<VendorEvent> Markers::queued_event(const Marker& marker) const {
  const bool queued = stream_.completed() < marker.tick && stream_.fifo.issued() >= marker.tick;
  return queued ? marker.event : nullptr;
}

void Markers::keep(order::Tick tick, std::shared_ptr<VendorEvent> event) {
  const base::MustNotFail the_clocks_count_on_it;
  kept_.push({tick, std::move(event)});
}

void Markers::blame(order::Tick first, order::Tick last, const Failure& failure) noexcept {
  for (std::size_t index = 0; index < pending_.size(); ++index) {
    Marker& marker = *pending_[index];
    if (marker.tick >= first && marker.tick <= last && !marker.failure) marker.failure = failure;
  }
}

void Markers::forget_up_to(order::Tick completed) noexcept {
  while (!pending_.empty() && pending_.front()->tick <= completed) {
    const MarkerPtr marker = pending_.pop();
    if (!marker->keeps_event) marker->event.reset();
  }
  while (!kept_.empty() && kept_.front().tick <= completed) kept_.pop();
}

// Now and then, so that a program that never waits does not hold ever more vendor events.
void Markers::query_some() noexcept {
  constexpr std::size_t period = 32;
  StreamLock lock = stream_.monitor.lock();
  const std::size_t count = pending_.size();
  if (++recorded_ % period != 0 || count < period) return;
  const std::array some{pending_[count - period / 2], pending_[count / 2], pending_[period / 2]};
  lock.unlock();
  for (const MarkerPtr& marker : some) stream_.completion.query(*marker);
}

}  // namespace oarlock::detail
