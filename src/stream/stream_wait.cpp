// One stream waiting for another.
#include "command/work.hpp"
#include "device/stranded.hpp"
#include "stream/remote_event.hpp"

namespace oarlock::detail {
namespace {

/// Holds back the FIFO until the point is complete, or until the vendor can wait for it instead.
class WaitCommand : public Command {
 public:
  enum class Way {
    already_ordered,  // only the marker's failure is still to be taken
    in_queue,
    on_host,
  };

  WaitCommand(order::Point point, MarkerPtr marker, bool carries_failure, Way way)
      : Command(Role::control),
        point_(std::move(point)),
        marker_(std::move(marker)),
        carries_failure_(carries_failure),
        way_(way) {}

  std::string_view name() const noexcept override {
    return carries_failure_ ? "wait" : "wait for reused memory";
  }
  Command::Markers markers() const noexcept override { return {nullptr, marker_}; }
  const order::Point* awaited() const noexcept override { return &point_; }

  Step issue(Work& work) const override {
    LiveStream& stream = LiveStream::of(work.stream);
    const Way way = work.run.stage == vendor_declined ? Way::on_host : way_;
    StreamLock lock = source().monitor.lock();
    const bool complete = point_.complete();
    const bool issued = way != Way::on_host && source().fifo.issued() >= marker_->tick;
    if (!complete && !issued) return park(stream, way, lock);

    const Failure failure = carries_failure_ ? marker_->failure : nullptr;
    const bool needs_vendor = !complete && way == Way::in_queue;
    const auto event = needs_vendor ? marker_->event : nullptr;
    lock.unlock();
    const bool fails_later =
        !complete && carries_failure_ && stream.hidden_faults.could_miss_failure_of(*marker_);
    if (needs_vendor ? !(event && wait_in_queue(stream, work.tick, event))
                     : fails_later && stream.queue() == nullptr) {
      work.run.stage = vendor_declined;
      return issue(work);
    }
    if (fails_later) stream.hidden_faults.note_wait(work.tick, marker_);
    if (failure) stream.failures.fail(work.tick, failure);
    return needs_vendor || fails_later ? Step::queued : Step::finished;
  }

 private:
  static constexpr int vendor_declined = 1;

  [[nodiscard]] LiveStream& source() const noexcept { return LiveStream::of(point_); }

  bool wait_in_queue(LiveStream& stream, order::Tick tick,
                     const std::shared_ptr<VendorEvent>& event) const {
    try {
      Session& owner = source().session();
      // Holding another device's event would make that device's reset wait for this stream.
      if (&owner == &stream.session()) {
        const StreamLock lock = stream.monitor.lock();
        stream.markers.keep(tick, event);
      }
      return stream.session().driver.try_call(&OarlockBackend::wait_event, stream.queue(),
                                              owner.driver.handle(), event->handle);
    } catch (...) {  // the clocks count on the wait even so
      stream.failures.fail(tick, current_failure());
      return false;
    }
  }

  Step park(LiveStream& stream, Way way, StreamLock& source_lock) const {
    const std::shared_ptr<Listener> fifo(stream.shared_from_this(), &stream.fifo);
    Completion& theirs = source().completion;
    if (way != Way::on_host) theirs.wake_when_issued(marker_->tick, fifo);
    if (way == Way::on_host || point_.tick < marker_->tick) {
      theirs.wake_when_complete(point_.tick, fifo);
    }
    source_lock.unlock();
    stream.scheduler.depend_on(source(), point_.tick);
    return Step::parked;
  }

  order::Point point_;
  MarkerPtr marker_;  // at or after the point; may be null on the host's way
  bool carries_failure_;
  Way way_;
};

}  // namespace

void LiveStream::append_wait(const order::Point& point, MarkerPtr marker, bool carries_failure,
                             bool on_host) {
  using Way = WaitCommand::Way;
  foreign.check_not_capturing();
  LiveStream& source = of(point);
  // The schedulers of two seeded devices meet only on the host.
  const bool one_vendor = &source.session().device.backend == &session().device.backend &&
                          (source.session_ == session_ || (!seeded() && !source.seeded()));
  Way way = Way::on_host;
  // A wait for reused memory gives the order, but brings no word of a hidden fault.
  if (!on_host && follows(point) && !(carries_failure && source.hidden_faults.possible())) {
    way = Way::already_ordered;
  } else if (!on_host && one_vendor && queue() != nullptr && source.queue() != nullptr) {
    if (!marker) marker = source.markers.covering(point.tick);
    if (marker) way = Way::in_queue;
  }
  if (way == Way::already_ordered && !carries_failure) return;
  const order::Clock::Shared theirs = carries_failure ? marker->clock : nullptr;
  auto entry = one_shot<WaitCommand>(point, std::move(marker), carries_failure, way);

  StreamLock lock = monitor.lock();
  // A marker placed later would cover this wait too, and whoever needed it could deadlock. The
  // lock is held throughout, or another thread's work could come between the two.
  const bool marks = way != Way::already_ordered && markers.is_uncovered(enqueued());
  if (marks) markers.link()->purpose = Marker::Purpose::before_wait;
  // The tick is taken only once nothing can throw, so the clock is made for the one that is next.
  const order::Tick tick = entry->run.tick = foreign.upcoming_tick();
  order::Clock::Shared after;
  try {
    after = order::Clock::after_wait(clock(), *this, tick, point, theirs, carries_failure);
  } catch (const std::bad_alloc&) {
    if (marks) fifo.issue_linked(lock);
    throw;
  }
  foreign.take_up_to(tick);
  const auto old_clock = exchange_clock(std::move(after));
  stranded::note_wait(*this, tick, point);
  fifo.append(std::move(entry), lock);
  foreign.hand_over(tick);
}

void LiveStream::wait_for(const MarkerPtr& marker) {
  const Progress& source = of(*marker, "a live stream's wait");
  source.session().check_process();
  if (RemoteEvent* remote = RemoteEvent::of(*marker)) remote->watch();
  const auto adds_nothing = [&] {
    if (source.completed() >= marker->tick && !marker->failure) return true;
    const order::Clock::Shared mine = clock();
    const auto entry = order::Clock::find(mine, source);
    return entry && entry->asked == marker->tick;
  };
  // The trace shows every wait that the program asked for.
  if (tracing() || !adds_nothing()) {
    append_wait({marker->stream, marker->tick}, marker, /*carries_failure=*/true);
  }
  if (checking()) RaceChecker::stream_waited(*this, marker->moment);
}

void LiveStream::wait_for_reuse(Progress& owner, order::Tick tick) {
  append_wait({owner.shared_from_this(), tick}, nullptr, /*carries_failure=*/false);
}

void LiveStream::wait_for_end(const order::Point& point) {
  // Now, because a marker that a worker placed later would cover later work too.
  if (of(point).queue() != nullptr) static_cast<void>(of(point).markers.covering(point.tick));
  append_wait(point, nullptr, /*carries_failure=*/false, /*on_host=*/true);
}

}  // namespace oarlock::detail
