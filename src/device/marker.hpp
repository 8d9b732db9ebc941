#pragma once

#include "device/task_frame.hpp"
#include "device/vendor_event.hpp"

namespace oarlock::detail {

/// A point of a stream whose completion can be observed. An Event is one.
struct Marker {
  /// The copy of an Event's marker that the library may keep. A timed Event has a count of its own.
  static std::shared_ptr<Marker> ours(const std::shared_ptr<Marker>& marker) noexcept {
    return marker->timed ? marker->self.lock() : marker;
  }

  /// Why it was placed: for the program, to learn how far the stream has got, or ahead of a wait.
  enum class Purpose { event, progress, before_wait };

  std::shared_ptr<Progress> stream;
  order::Tick tick = 0;
  order::Clock::Shared clock;
  Moment moment;
  Purpose purpose = Purpose::event;
  bool timed = false;
  bool remote = false;  ///< It is a RemoteEvent.
  /// Nobody else watches its stream, so a waiter must also take a fault that the vendor tells late.
  bool unwatched = false;
  std::weak_ptr<Marker> self;  ///< Set if it is timed.

  // Guarded by the stream's mutex until it completes the tick. The program then reads them freely.
  Failure failure;
  std::shared_ptr<VendorEvent> event;
  bool keeps_event = false;  ///< Past completion, for as long as the program can ask its time.
  std::chrono::steady_clock::time_point host_time;  ///< Where the vendor cannot time it.

  static constexpr std::int64_t trace_pending = -1;
  std::int64_t traced_at = 0;  ///< Guarded by the trace's lock.
};
using MarkerPtr = std::shared_ptr<Marker>;

}  // namespace oarlock::detail
