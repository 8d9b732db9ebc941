#include "memory/pool/use_meter.hpp"

#include <utility>

namespace oarlock::detail {

void UseMeter::leave(Share& share) noexcept {
  claimed_ -= share.room;
  departed_additions_ += share.additions;
  share = {};
  std::erase(shares_, &share);
}

void UseMeter::gather() noexcept {
  for (Share* share : shares_) claimed_ -= std::exchange(share->room, 0);
  divided_ = false;
}

void UseMeter::add_and_review(Share& share, std::uint64_t bytes) noexcept {
  gather();
  add(share, bytes);
  // A review stops every lane, so it must be paid for by many additions to each.
  const std::uint64_t worthwhile = 64 * shares_.size();
  const std::uint64_t now = additions();
  divided_ = now - std::exchange(reviewed_at_, now) >= worthwhile;
  const std::uint64_t part = divided_ ? (peak_ - claimed_) / shares_.size() : 0;
  for (Share* each : shares_) {
    each->room = part;
    each->review_at = each->additions + 4 * worthwhile;
  }
  claimed_ += part * shares_.size();
}

void UseMeter::reset_peak() noexcept {
  gather();
  peak_ = claimed_.load();
}

std::uint64_t UseMeter::in_use() const noexcept {
  std::uint64_t bytes = claimed_;
  for (const Share* share : shares_) bytes -= share->room;
  return bytes;
}

std::uint64_t UseMeter::additions() const noexcept {
  std::uint64_t count = departed_additions_;
  for (const Share* share : shares_) count += share->additions;
  return count;
}

}  // namespace oarlock::detail
