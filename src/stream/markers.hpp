#pragma once

#include "base/ring.hpp"
#include "device/marker.hpp"
#include "memory/claims.hpp"
#include "stream/monitor.hpp"

namespace oarlock::detail {

/// A stream's markers. A vendor's queue cannot say how far it has got, only whether an event has
/// been passed; events cost time, so one is placed only when somebody needs to know.
class Markers {
 public:
  explicit Markers(LiveStream& stream) noexcept : stream_(stream) {}

  /// A new marker, for the program.
  MarkerPtr record(bool timed = false);
  /// The last marker if nothing has been enqueued since, else a new one.
  MarkerPtr latest();
  /// The first marker at or after `tick`, placed now if there is none. Null if the tick is
  /// complete, or the stream is retiring or being captured.
  MarkerPtr covering(order::Tick tick) noexcept;
  /// Learns which of the pending markers have been passed, without placing one.
  void query_oldest() noexcept;

  // Hold the lock for the rest.

  /// Makes a marker, and links it into the FIFO.
  MarkerPtr link(bool timed = false, Moment moment = nullptr);
  /// The first pending marker at or after `tick`, or null.
  MarkerPtr first_from(order::Tick tick) noexcept;
  /// Whether the queue may get work up to `tick` that no marker stands for.
  [[nodiscard]] bool is_uncovered(order::Tick tick) const noexcept;
  /// The host waits for `tick`, so a marker must come between it and any later work.
  void keep_apart(order::Tick tick) noexcept { awaited_ = std::max(awaited_, tick); }
  /// Places that marker, before another entry. May release the lock meanwhile.
  void cover_awaited(StreamLock& lock) {
    if (awaited_ > marked_) cover(awaited_, lock);
  }
  /// The marker's vendor event if it is in the queue and not known to be complete.
  [[nodiscard]] std::shared_ptr<VendorEvent> queued_event(const Marker& marker) const;
  /// Keeps another stream's event from reuse while the wait at `tick` is in the vendor's queue.
  void keep(order::Tick tick, std::shared_ptr<VendorEvent> event);
  /// Gives the failure to the pending markers from `first` to `last` that have none.
  void blame(order::Tick first, order::Tick last, const Failure& failure) noexcept;
  void forget_up_to(order::Tick completed) noexcept;
  /// A stream and its last marker hold each other, so a retiring stream takes it away.
  MarkerPtr take_last() noexcept { return std::move(last_); }

 private:
  class Record;
  struct Kept {
    order::Tick tick = 0;
    std::shared_ptr<VendorEvent> event;
  };

  void cover(order::Tick tick, StreamLock& lock);
  void query_some() noexcept;

  LiveStream& stream_;
  base::Ring<MarkerPtr> pending_;  // in order; empty where there is no queue
  base::Ring<Kept> kept_;
  MarkerPtr last_;          // that is not timed
  order::Tick marked_ = 0;  // the last one's tick, timed or not
  order::Tick awaited_ = 0;
  std::uint64_t recorded_ = 0;
};

}  // namespace oarlock::detail
