// Markers, and waits between streams.
#include "base/free_list.hpp"
#include "runtime/stranded.hpp"
#include "runtime/stream_state.hpp"
#include "runtime/work.hpp"

namespace oarlock::detail {

class StreamState::Record final : public Operation {
 public:
  explicit Record(MarkerPtr marker) : Operation(Role::control), marker_(std::move(marker)) {}

  std::string_view name() const noexcept override { return "record"; }
  Markers markers() const noexcept override { return {marker_, nullptr}; }

  Step issue(Work& work) override {
    if (auto event = record_in_queue(work)) {
      stamp(std::move(event));
      work.stream.bound_markers();
      return Step::queued;
    }
    if (!work.drained()) return Step::needs_host;
    stamp(nullptr);
    return Step::finished;
  }

  void run(Work& /*work*/) override { stamp(nullptr); }

 private:
  // Null if there is no need of a vendor event, or none to be had.
  std::shared_ptr<VendorEvent> record_in_queue(Work& work) const {
    StreamState& stream = work.stream;
    Session& session = stream.session();
    if (stream.queue_ == nullptr) return nullptr;
    try {
      const bool timing = marker_->timing != nullptr;
      if (timing ? !session.device.has(Feature::event_timing) : work.drained()) return nullptr;
      auto event = session.events.take(timing);
      const bool recorded = event && session.driver.try_call(&OarlockBackend::record_event,
                                                             event->handle, stream.queue_);
      return recorded ? event : nullptr;
    } catch (...) {
      stream.fail(tick, current_failure());
      return nullptr;
    }
  }

  void stamp(std::shared_ptr<VendorEvent> event) const {
    StreamState& stream = *marker_->stream;
    if (marker_->timing && !event) marker_->host_time = std::chrono::steady_clock::now();
    const std::lock_guard lock(stream.mutex_);
    marker_->event = std::move(event);
    if (!marker_->failure) marker_->failure = stream.failure_;
  }

  MarkerPtr marker_;
};

/// Holds back the FIFO until the point is complete, or until the vendor can wait for it instead.
class StreamState::Wait final : public Operation {
 public:
  enum class Way {
    already_ordered,  // only the marker's failure is still to be taken
    in_queue,
    on_host,
  };

  Wait(order::Point point, MarkerPtr marker, bool carries_failure, Way way)
      : Operation(Role::control),
        point_(std::move(point)),
        marker_(std::move(marker)),
        carries_failure_(carries_failure),
        way_(way) {}

  std::string_view name() const noexcept override {
    return carries_failure_ ? "wait" : "wait for reused memory";
  }
  Markers markers() const noexcept override { return {nullptr, marker_}; }

  Step issue(Work& work) override {
    StreamState& stream = work.stream;
    StreamState& source = of(point_);
    Lock lock(source.mutex_);
    const bool complete = point_.complete();
    const bool issued = way_ != Way::on_host && source.issued() >= marker_->tick;
    if (!complete && !issued) return park(stream, lock);

    const Failure failure = carries_failure_ ? marker_->failure : nullptr;
    const bool needs_vendor = !complete && way_ == Way::in_queue;
    const auto event = needs_vendor ? marker_->event : nullptr;
    lock.unlock();
    if (needs_vendor && !(event && wait_in_queue(stream, event))) {
      way_ = Way::on_host;
      return issue(work);
    }
    if (failure) stream.fail(tick, failure);
    return needs_vendor ? Step::queued : Step::finished;
  }

 private:
  bool wait_in_queue(StreamState& stream, const std::shared_ptr<VendorEvent>& event) const {
    try {
      Session& owner = *of(point_).session_;
      // Holding another device's event would make that device's reset wait for this stream.
      if (&owner == stream.session_.get()) {
        const std::lock_guard lock(stream.mutex_);
        stream.resources.awaited.push({tick, event});
      }
      return stream.session_->driver.try_call(&OarlockBackend::wait_event, stream.queue_,
                                              owner.driver.handle(), event->handle);
    } catch (...) {  // the clocks count on the wait even so
      stream.fail(tick, current_failure());
      return false;
    }
  }

  Step park(StreamState& stream, Lock& source_lock) {
    StreamState& source = of(point_);
    const auto self = stream.shared_from_this();
    if (way_ != Way::on_host) want(source.on_issue_, marker_->tick, self);
    if (way_ == Way::on_host || point_.tick < marker_->tick) {
      want(source.on_completion_, point_.tick, self);
      source.watch(point_.tick);
    }
    source_lock.unlock();
    if (!source.seeded_) return Step::parked;
    if (stream.seeded_) {
      const std::lock_guard lock(stream.mutex_);
      stream.parked_on_ = source.weak_from_this();
    } else {  // this stream runs by itself, so it drives the other's scheduler
      post([point = point_] { of(point).wait(point.tick); });
    }
    return Step::parked;
  }

  order::Point point_;
  MarkerPtr marker_;  // at or after the point; may be null on the host's way
  bool carries_failure_;
  Way way_;
};

StreamState::MarkerPtr StreamState::append_marker(Lock& lock, Lease timing, Claims* claims,
                                                  bool may_block) {
  auto marker = std::allocate_shared<Marker>(base::CachingAllocator<Marker>());
  marker->stream = shared_from_this();
  marker->clock = clock_;
  if (checking()) marker->moment = RaceChecker::now(*this);
  marker->timing = std::move(timing);
  auto operation = std::make_unique<Record>(marker);
  if (queue_ != nullptr) markers_.push(marker);
  marked_ = marker->tick = operation->tick = next_tick();
  if (!marker->timing) last_marker_ = marker;
  append(std::move(operation), lock, claims, may_block);
  return marker;
}

StreamState::MarkerPtr StreamState::record(bool timing) {
  check_not_capturing();
  Lease lease = timing ? session_->device.open() : nullptr;
  Lock lock(mutex_);
  MarkerPtr marker = append_marker(lock, std::move(lease));
  block_if_adopted(marker->tick);
  return marker;
}

StreamState::MarkerPtr StreamState::latest_marker() {
  if (!exposed_ && !failed_ && !checking() && !tracing()) {
    const std::lock_guard lock(mutex_);
    if (last_marker_ && last_marker_->tick == enqueued()) return last_marker_;
  }
  return record();
}

StreamState::MarkerPtr StreamState::first_marker_from(Tick tick) {
  std::size_t low = 0;
  for (std::size_t high = markers_.size(); low < high;) {
    const std::size_t middle = (low + high) / 2;
    if (markers_[middle]->tick < tick) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low < markers_.size() ? markers_[low] : nullptr;
}

StreamState::MarkerPtr StreamState::marker_covering(Tick tick) {
  const auto keeps_queue = adopted_ ? handle() : nullptr;
  const bool may_record = !adopted_ || (keeps_queue && !capturing());
  Lock lock(mutex_);
  if (completed() >= tick) return nullptr;
  if (MarkerPtr marker = first_marker_from(tick)) return marker;
  return may_record && retired_at_ == order::never ? append_marker(lock) : nullptr;
}

void StreamState::append_wait(const order::Point& point, MarkerPtr marker, bool carries_failure) {
  check_not_capturing();
  const StreamState& source = of(point);
  // The schedulers of two seeded devices meet only on the host.
  const bool one_vendor = &source.session_->device.backend == &session_->device.backend &&
                          (source.session_ == session_ || (!seeded_ && !source.seeded_));
  Wait::Way way = Wait::Way::on_host;
  if (follows(point)) {
    way = Wait::Way::already_ordered;
  } else if (one_vendor && queue_ != nullptr && source.queue_ != nullptr) {
    if (!marker) marker = of(point).marker_covering(point.tick);
    if (marker) way = Wait::Way::in_queue;
  }
  if (way == Wait::Way::already_ordered && !carries_failure) return;
  const order::Clock::Shared theirs = carries_failure ? marker->clock : nullptr;
  auto operation = std::make_unique<Wait>(point, std::move(marker), carries_failure, way);

  Lock lock(mutex_);
  // A marker placed later would cover this wait too, and whoever needed it could deadlock.
  if (queue_ != nullptr && way != Wait::Way::already_ordered &&
      std::max(marked_, completed()) < enqueued()) {
    append_marker(lock);
    lock.lock();
  }
  const Tick tick = enqueued() + (exposed_ ? 2 : 1);
  auto clock = order::Clock::after_wait(clock_, *this, tick, point, theirs, carries_failure);
  while (enqueued() < tick) take_tick();
  {
    const std::lock_guard clock_lock(clock_lock_);
    clock_.swap(clock);
  }
  stranded::note_wait(*this, tick, point);
  operation->tick = tick;
  append(std::move(operation), lock);
  block_if_adopted(tick);
}

void StreamState::wait_for(const MarkerPtr& marker) {
  const StreamState& source = *marker->stream;
  source.session_->check_process();
  const auto adds_nothing = [&] {
    if (source.completed() >= marker->tick && !marker->failure) return true;
    const order::Clock::Shared mine = clock();
    const auto* entry = order::Clock::find(mine, source);
    return entry != nullptr && entry->asked == marker->tick;
  };
  // The trace shows every wait that the program asked for.
  if (tracing() || !adds_nothing()) {
    append_wait({marker->stream, marker->tick}, marker, /*carries_failure=*/true);
  }
  if (checking()) RaceChecker::stream_waited(*this, marker->moment);
}

Moment StreamState::moment() {
  if (!checking()) return nullptr;
  const std::lock_guard lock(mutex_);
  return RaceChecker::now(*this);
}

void StreamState::wait_for_reuse(StreamState& owner, Tick tick) {
  append_wait({owner.shared_from_this(), tick}, nullptr, /*carries_failure=*/false);
}

std::optional<order::Tick> StreamState::follows(const order::Point& point) noexcept {
  if (point.complete()) return 0;
  if (point.timeline.get() == this) return point.tick;
  const std::lock_guard lock(clock_lock_);
  const auto* entry = order::Clock::find(clock_, *point.timeline);
  if (entry == nullptr || entry->point.tick < point.tick) return std::nullopt;
  return entry->since;
}

order::Clock::Shared StreamState::clock() noexcept {
  const std::lock_guard lock(clock_lock_);
  return clock_;
}

}  // namespace oarlock::detail
