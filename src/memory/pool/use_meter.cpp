#include "memory/pool/use_meter.hpp"

#include <utility>

namespace oarlock::detail {

void UseMeter::join(Share& share) {
  shares_.push_back(&share);
  share = {.review_at = 4 * worthwhile(), .index = shares_.size() - 1};
}

void UseMeter::leave(Share& share) noexcept {
  claimed_ -= share.room;
  departed_additions_ += share.additions;
  shares_.back()->index = share.index;
  shares_[share.index] = shares_.back();
  shares_.pop_back();
}

void UseMeter::gather() noexcept {
  for (Share* share : shares_) claimed_ -= std::exchange(share->room, 0);
  divided_ = false;
}

void UseMeter::add_and_review(Share& share, std::uint64_t bytes) noexcept {
  gather();
  add(share, bytes);
  const std::uint64_t now = additions();
  divided_ = now - std::exchange(reviewed_at_, now) >= worthwhile();
  const std::uint64_t part = divided_ ? (peak_ - claimed_) / shares_.size() : 0;
  for (Share* each : shares_) {
    each->room = part;
    each->review_at = each->additions + 4 * worthwhile();
  }
  claimed_ += part * shares_.size();
}

void UseMeter::reset_peak() noexcept {
  gather();
  peak_ = claimed_.load();
}

std::uint64_t UseMeter::in_use() const noexcept {
  std::uint64_t bytes = claimed_;
  if (!divided_) return bytes;
  for (const Share* share : shares_) bytes -= share->room;
  return bytes;
}

std::uint64_t UseMeter::additions() const noexcept {
  std::uint64_t count = departed_additions_;
  for (const Share* share : shares_) count += share->additions;
  return count;
}

}  // namespace oarlock::detail
