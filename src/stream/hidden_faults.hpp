#pragma once

#include "base/ring.hpp"
#include "command/entry.hpp"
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
///   others add theirs regardless, and expect ours to be in the queue already. There the marker's
///   event and the backend's `check_queue` settle it, if the backend can tell that way.
/// - A queue that waited for another's event learns nothing of that one's faults. So the other's
///   marker is settled first, and its failure passed on. That goes for any backend if the other is
///   of another device, whose loss does not reach this one, or has itself waited for such a one.
///
/// Settling an exposed stream can use up a fault that another library would have been told of. So
/// where only the pools ask, and only about the others' work, an event is enough.
class HiddenFaults {
 public:
  /// Held by a wait for the outcome of all of a stream's work, from before it chooses its tick.
  class Inquiry {
   public:
    explicit Inquiry(HiddenFaults& faults) noexcept : faults_(faults) {
      if (faults_.possible_) ++faults_.inquiries_;
    }
    Inquiry(const Inquiry&) = delete;
    Inquiry& operator=(const Inquiry&) = delete;
    ~Inquiry() {
      if (faults_.possible_) --faults_.inquiries_;
    }

   private:
    HiddenFaults& faults_;
  };

  explicit HiddenFaults(LiveStream& stream) noexcept;

  /// Whether the backend has the flag. Without it, only waits across devices matter here.
  [[nodiscard]] bool possible() const noexcept { return possible_; }
  /// Whether work waits in the FIFO for the markers before it.
  [[nodiscard]] bool holds_work_back() const noexcept;

  // For the issuer, without the lock.

  /// The marker at `tick` has put its event in the queue.
  void note_marker(order::Tick tick) noexcept;
  /// Whether the issued `marker` could yet fail without the vendor's failing this stream too.
  [[nodiscard]] bool could_miss_failure_of(const Marker& marker) const noexcept;
  /// The vendor's queue follows such a marker from `tick` on.
  void note_wait(order::Tick tick, const MarkerPtr& marker);
  /// Whether the entry may be issued. With `may_block`, waits until it may.
  [[nodiscard]] bool lets_pass(const Entry& entry, bool may_block) noexcept {
    return !possible_ || admit(entry, may_block);
  }
  /// Once all is complete, and before the queue and its library handles are destroyed.
  void let_queue_end() noexcept;

  // These call the vendor, so hold no lock.

  /// Takes on the failures of the markers that the queue has waited for up to `tick`. False if one
  /// has not been seen to end.
  [[nodiscard]] bool inherit(order::Tick tick, bool may_block) noexcept {
    return !has_waited_.load(std::memory_order_acquire) || inherit_up_to(tick, may_block);
  }
  /// Whether the issued marker at `tick` has work before it that its event cannot vouch for.
  [[nodiscard]] bool may_precede(order::Tick tick) const noexcept;
  /// Blocks until such a marker is complete.
  void settle(order::Tick tick) noexcept;
  /// The same for one whose event has completed. False if that could block.
  [[nodiscard]] bool try_settle(order::Tick tick) noexcept;
  /// Whether try_settle is worth a wait for the event, since settle would cover later work.
  [[nodiscard]] bool may_check() const noexcept;
  /// For a tick with no marker. The issuer waits for the queue even if the tick is complete, since
  /// a part of its command may be there.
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

  bool admit(const Entry& entry, bool may_block) noexcept;
  bool settle(order::Tick tick, Need need, bool may_block) noexcept;
  bool check(order::Tick tick) noexcept;
  bool inherit_up_to(order::Tick tick, bool may_block) noexcept;
  /// Its marker is null if there is none.
  Wait first_wait_between(order::Tick after, order::Tick last) noexcept;

  LiveStream& stream_;
  const bool possible_;
  bool turn_taken_ = false;
  int checks_ = 0;               // under way; they need the queue, but no turn
  order::Tick last_marker_ = 0;  // that had unsettled work before it; the issuer's
  std::atomic<order::Tick> last_program_entry_{0};  // that was issued, the pools' markers apart
  std::atomic<int> inquiries_{0};
  std::atomic<bool> has_waited_{false};
  base::Ring<Wait> waits_;  // whose outcome has not been passed on, in order
};

}  // namespace oarlock::detail
