#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "memory/pool/budget.hpp"

namespace oarlock::detail {

/// Counts a pool's bytes in use, and their exact peak, mostly without a write that lanes share.
///
/// The room between the bytes in use and the peak is *divided* among the lanes. While each stays
/// within its part there can be no new peak, so it counts on its own. When one runs out, the parts
/// are gathered; if that happens often, all lanes use one atomic count for a while.
class UseMeter {
 public:
  /// One lane's part, guarded by that lane's lock.
  struct Share {
    std::uint64_t room = 0;       // while divided
    std::uint64_t additions = 0;  // ever
    std::uint64_t review_at = 0;  // while not divided: the addition that asks for a review
    std::size_t index = 0;        // in the meter's list
  };

  // Hold the lane's lock for these three.

  /// If not, the addition needs add_and_review().
  bool can_add(const Share& share, std::uint64_t bytes) const noexcept {
    return divided_ ? bytes <= share.room : share.additions < share.review_at;
  }
  void add(Share& share, std::uint64_t bytes) noexcept {
    ++share.additions;
    if (divided_) {
      share.room -= bytes;
    } else {
      raise_to(peak_, claimed_.fetch_add(bytes, std::memory_order_relaxed) + bytes);
    }
  }
  void remove(Share& share, std::uint64_t bytes) noexcept {
    if (divided_) {
      share.room += bytes;
    } else {
      claimed_.fetch_sub(bytes, std::memory_order_relaxed);
    }
  }

  std::uint64_t peak() const noexcept { return peak_; }

  // Hold the heap's lock for the rest, and that of a share's lane.

  void join(Share& share);
  void leave(Share& share) noexcept;
  bool divided() const noexcept { return divided_; }

  // These need every lane's lock too, but in_use() only while the room is divided.

  void gather() noexcept;
  void add_and_review(Share& share, std::uint64_t bytes) noexcept;
  void reset_peak() noexcept;
  std::uint64_t in_use() const noexcept;
  std::uint64_t additions() const noexcept;

 private:
  /// A review stops every lane, so it must be paid for by many additions to each.
  std::uint64_t worthwhile() const noexcept { return 64 * shares_.size(); }

  bool divided_ = false;
  std::vector<Share*> shares_;
  std::uint64_t departed_additions_ = 0, reviewed_at_ = 0;
  alignas(64) std::atomic<std::uint64_t> claimed_{0};  // in use, or in some share's room
  std::atomic<std::uint64_t> peak_{0};
};

}  // namespace oarlock::detail
