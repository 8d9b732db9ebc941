#pragma once

#include "base/ring.hpp"
#include "device/marker.hpp"
#include "stream/monitor.hpp"

namespace oarlock::detail {

/// All that follows from OARLOCK_BACKEND_EVENTS_HIDE_FAULTS: only a wait for the vendor's whole
/// queue says whether its work succeeded, and says it once.
///
/// So a tick is complete only after such a wait, which we call *settling* it. Three things keep
/// that sound:
///
/// - Threads take turns. Of two waits at once, one would get the fault and the other success.
/// - What follows a marker stays in the FIFO until the marker is settled. Otherwise the wait would
///   cover later work, which may depend on the waiter. An exposed stream cannot hold work back:
///   others add theirs regardless, and expect ours to be in the queue already.
/// - A queue that waited for another's event learns nothing of that one's faults. So the other's
///   marker is settled first, and its failure passed on.
class HiddenFaults {
 public:
  explicit HiddenFaults(LiveStream& stream) noexcept;

  /// Whether the backend has the flag. Without it, nothing here has any effect.
  [[nodiscard]] bool possible() const noexcept { return possible_; }
  /// Whether work waits in the FIFO for the markers before it.
  [[nodiscard]] bool holds_work_back() const noexcept;

  // For the issuer, without the lock.

  /// The marker at `tick` has put its event in the queue.
  void note_marker(order::Tick tick) noexcept;
  /// The vendor's queue is about to wait for `marker`, at `tick`.
  void note_wait(order::Tick tick, const MarkerPtr& marker);
  /// Whether the next entry may be issued. With `may_block`, waits until it may.
  [[nodiscard]] bool lets_pass(bool may_block) noexcept {
    return !possible_ || settle_last_marker(may_block);
  }

  // These call the vendor, so hold no lock.

  /// Whether the issued marker at `tick` has work before it that its event cannot vouch for.
  [[nodiscard]] bool may_precede(order::Tick tick) const noexcept;
  /// Blocks until such a marker is complete.
  void settle(order::Tick tick) noexcept;
  /// The same for one whose event has completed. False if that could block.
  [[nodiscard]] bool try_settle(order::Tick tick) noexcept;
  /// Waits for the queue even if `tick` is complete. The caller keeps the queue from its end.
  void settle_queue(order::Tick tick) noexcept;
  /// A stream that must be settled before `tick` is, but that its owner is capturing; else null.
  [[nodiscard]] std::shared_ptr<LiveStream> captured_before(order::Tick tick) noexcept;

  /// Hold the lock.
  void forget_up_to(order::Tick completed) noexcept {
    while (!waits_.empty() && waits_.front().tick <= completed) waits_.pop();
  }

 private:
  struct Wait {
    order::Tick tick = 0;
    MarkerPtr marker;
  };
  enum class Need { unless_complete, always };

  bool settle_last_marker(bool may_block) noexcept;
  bool settle(order::Tick tick, Need need, bool may_block) noexcept;
  bool inherit_up_to(order::Tick tick, bool may_block) noexcept;
  /// Its marker is null if there is none.
  Wait first_wait_between(order::Tick after, order::Tick last) noexcept;

  LiveStream& stream_;
  const bool possible_;
  bool turn_taken_ = false;
  std::atomic<order::Tick> last_marker_{0};  // that had unsettled work before it
  base::Ring<Wait> waits_;                   // whose outcome has not been passed on, in order
};

}  // namespace oarlock::detail
