#include "arena/policy.hpp"

#include <bit>

#include "arena/arena.hpp"
#include "base/sizes.hpp"

namespace oarlock::arena {

using base::mib;
using base::round_down;
using base::round_up;

void Policy::observe(Request request, Demand demand) {
  if (demand.peak_live > peak_live_) {
    peak_live_ = demand.peak_live;
    repeats_ = 0;
    requests_to_mind_ = largest_made_ > largest_piece() ? 1024 : 0;
  }
  const std::uint64_t unused_by_rounding = 2 * step(SizeClass::large) + 8 * mib;
  if (reserved() + request.size > demand.live + unused_by_rounding) loading_ = false;
  if (situations_.size() == 1U << 14) situations_.clear();
  const std::uint64_t situation = request.size * 0x9E3779B97F4A7C15 + demand.live;
  if (!situations_.insert(situation).second) ++repeats_;
}

void Policy::set_headroom(Headroom headroom) {
  capacity_ = reserved() + std::min(headroom.bytes, size_bound);
  limited_ = headroom.set_by_user;
  address_limit_ = headroom.address_limit;
}

void Policy::gained(SizeClass size_class, std::uint64_t bytes) {
  reserved_[static_cast<int>(size_class)] += bytes;
  high_water_ = std::max(high_water_, reserved());
}

void Policy::lost(SizeClass size_class, std::uint64_t bytes) {
  reserved_[static_cast<int>(size_class)] -= bytes;
}

void Policy::made_piece(std::uint64_t bytes) {
  ++pieces_made_;
  largest_made_ = std::max(largest_made_, bytes);
}

void Policy::start_over() {
  high_water_ = reserved();
  situations_.clear();
  repeats_ = 0;
}

std::uint64_t Policy::step(SizeClass size_class) const {
  if (shape_.growth_bytes != 0) return shape_.growth_bytes;
  const std::uint64_t held = reserved_[static_cast<int>(size_class)];
  return std::max(
      {least_step, round_down(held / 256, least_step), paging_ ? 0 : shape_.min_segment_bytes});
}

std::uint64_t Policy::exact_segment(Request request) const {
  return request.size + request.alignment - std::min(request.alignment, shape_.base_alignment);
}

std::uint64_t Policy::preferred_segment(Request request) const {
  const std::uint64_t exact = exact_segment(request);
  std::uint64_t bytes = step(request.size_class());
  if (shape_.growth_bytes == 0 && request.size_class() == SizeClass::large) {
    // Blocks of one size tend to come together, so a shared segment holds a whole number of them.
    bytes = std::max(bytes, 20 * mib);
    // Rounding lets a slightly larger block reuse it, but must stay a small share of the size.
    const std::uint64_t grain = std::min(std::bit_floor(std::max(bytes, exact)) / 64, least_step);
    bytes = round_up(exact < bytes / 4 ? round_down(bytes, exact) : exact, grain);
    bytes = std::max(bytes, shape_.min_segment_bytes);
    if (bytes > max_shared() && !nearly_fills(exact, bytes)) bytes = round_down(max_shared(), unit);
  }
  return whole_granules(std::max(exact, std::min(bytes, shape_.max_segment_bytes)));
}

std::uint64_t Policy::whole_granules(std::uint64_t bytes) const {
  return std::max(bytes, std::min(round_up(bytes, shape_.granule_bytes), shape_.max_segment_bytes));
}

std::uint64_t Policy::spare_addresses(SizeClass size_class, std::uint64_t bytes) const {
  if (address_limit_ != unbounded) return address_limit_ / 64;
  const std::uint64_t held = reserved_[static_cast<int>(size_class)];
  return std::max({32 * mib, shape_.growth_bytes, 3 * held + 4 * bytes});
}

std::uint64_t Policy::largest_piece() const {
  if (!paging_ || peak_live_ < capacity_ - capacity_ / 6) return unbounded;
  const std::uint64_t margin = capacity_ - std::min(capacity_, peak_live_);
  return std::max(shape_.page_bytes, std::bit_floor(margin / 2048));
}

std::uint64_t Policy::piece_bytes(Request request) const {
  if (request.size_class() == SizeClass::small) return shape_.page_bytes;
  const std::uint64_t grown = reserved() + request.size;
  std::uint64_t bytes = grown / 32;
  if (!loading_) {
    // Memory that is reused gets cut up, so its pieces are as small as the heap can afford if it
    // goes on growing: a fixed allowance, and one more piece for each so many bytes.
    constexpr std::uint64_t allowance = 190, bytes_for_each = 10445 * base::kib;
    const std::uint64_t horizon = std::max(grown, std::min(capacity_, 4 * grown));
    const std::uint64_t affordable = allowance + horizon / bytes_for_each;
    bytes = (horizon - reserved()) / (affordable - std::min(pieces_made_, affordable - 1));
  }
  bytes = std::min({bytes, 16 * mib, largest_piece()});
  return std::max(round_up(bytes, shape_.page_bytes), shape_.page_bytes);
}

std::uint64_t Policy::surplus(std::uint64_t bytes) const {
  if (repeats_ != 0) return 0;
  // Moving pages scatters blocks, and so leaves more pages partly used when room gets short.
  if (paging_ && capacity_ < peak_live_ + peak_live_ / (limited_ ? 1 : 4)) return 0;
  const std::uint64_t slack = std::max(64 * mib, peak_live_ / 100);
  // A segment that is kept gets pinned, but under a limit replacing it would never end.
  const std::uint64_t usual = paging_ || limited_ ? high_water_ : 0;
  const std::uint64_t ceiling = std::max({usual, shape_.initial_bytes, peak_live_ + slack});
  return std::max(reserved() + bytes, ceiling) - ceiling;
}

std::uint64_t Policy::least_idle_run(Request request) const {
  const std::uint64_t most_growth = request.size + request.alignment + step(request.size_class());
  const bool roomy = capacity_ > reserved() + most_growth + 2 * shape_.page_bytes;
  return std::max(shape_.page_bytes, roomy ? std::min(reserved() / 1024, 256 * mib) : 0);
}

std::uint64_t Policy::max_shared() const {
  if (paging_) return unbounded;
  // Given a fair margin, caution that keeps a repeating workload from settling is dropped.
  // Whoever set a limit cares more about fitting, so that takes more evidence.
  if (repeats_ > (limited_ ? 512U : 32U) && capacity_ > peak_live_ + peak_live_ / 3)
    return unbounded;
  const std::uint64_t spare = capacity_ - std::min(capacity_, 2 * peak_live_);
  return std::max({capacity_ / 64, spare / 8, least_step, shape_.granule_bytes,
                   shape_.min_segment_bytes, shape_.initial_bytes, shape_.growth_bytes});
}

}  // namespace oarlock::arena
