#pragma once

#include "device/marker.hpp"
#include "stream/monitor.hpp"

namespace oarlock::detail {

/// Learns that a stream's work has ended, and tells those who asked.
class Completion {
 public:
  explicit Completion(LiveStream& stream) noexcept : stream_(stream) {}

  // Hold the lock for these.

  /// The FIFO may have issued more, and all up to `completed` has ended. Only this raises the
  /// stream's completed tick.
  void advance(order::Tick completed, StreamLock& lock);
  void wake_when_issued(order::Tick tick, std::shared_ptr<Listener> listener);
  void wake_when_complete(order::Tick tick, std::shared_ptr<Listener> listener);
  /// The first tick whose completion a listener or a callback waits for.
  [[nodiscard]] order::Tick first_wanted() const noexcept;
  /// Has a worker wait for a tick in the vendor's queue, since vendors tell only those who ask.
  void watch(order::Tick tick);

  // These call the vendor, so hold no lock. A failure of the call is a failure of the stream.

  /// Asks about the marker without waiting.
  void query(const Marker& marker) noexcept;
  /// Blocks until the event or the whole queue has ended, and so has `tick`.
  void await_event(order::Tick tick, const VendorEvent& event) noexcept;
  void await_queue(order::Tick tick) noexcept;
  /// For HiddenFaults: the vendor's part of await_queue, and what follows it.
  void drain_queue(order::Tick tick) noexcept;
  void complete(order::Tick tick) noexcept;

 private:
  struct Wanted {
    order::Tick tick;
    std::shared_ptr<Listener> listener;
    bool operator<(const Wanted& other) const noexcept { return tick > other.tick; }  // a min-heap
  };

  static void wake_due(base::Vector<Wanted>& heap, order::Tick reached, StreamLock& lock);
  void await_vendor(order::Tick tick, driver::OpenDevice::Entry<OarlockStatus, void*> entry,
                    void* object) noexcept;

  LiveStream& stream_;
  base::Vector<Wanted> on_issue_, on_completion_;
  base::Vector<order::Tick> watched_;  // each has a worker waiting for it
};

}  // namespace oarlock::detail
