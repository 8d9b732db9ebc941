#include "arena/regions.hpp"

namespace oarlock::arena {

Regions::Stock::Stock(std::size_t count) {
  for (std::size_t key = 0; key < count; ++key) entries_.emplace_hint(entries_.end(), key, 0);
}

void Regions::Stock::put(Ranges& ranges, Range range) noexcept {
  auto entry = entries_.extract(entries_.begin());
  entry.key() = range.begin;
  entry.mapped() = range.end;
  ranges.insert(std::move(entry));
}

std::size_t Regions::claim_slot() {
  if (vacant_.empty()) {
    if (slots_ % chunk_slots == 0) {
      vacant_.reserve(slots_ + chunk_slots);
      chunks_.at(slots_ / chunk_slots) = std::make_unique<Chunk>();
    }
    return slots_++;
  }
  const std::size_t slot = vacant_.back();
  vacant_.pop_back();
  return slot;
}

const Region& Regions::add(std::size_t slot, Region region, std::uint64_t bytes,
                           Stock& stock) noexcept {
  // A driver's address that is not a multiple of the unit must not misalign our own.
  const std::uint64_t skew = region.origin.address % max_alignment / unit * unit;
  region.range = {slot * size_bound + skew, slot * size_bound + skew + bytes};
  if (region.paged) stock.put(gaps_, region.range);
  return in_slot(slot) = region;
}

void Regions::remove(const Region& region) noexcept {
  const std::size_t slot = region.range.begin / size_bound;
  gaps_.erase(gaps_.lower_bound(region.range.begin), gaps_.lower_bound(region.range.end));
  in_slot(slot) = {};
  vacate(slot);
}

std::vector<Region> Regions::unused() const {
  std::vector<Region> found;
  for (std::size_t slot = 0; slot < slots_; ++slot) {
    if (in_slot(slot).paged && in_slot(slot).mapped_bytes == 0) found.push_back(in_slot(slot));
  }
  return found;
}

void Regions::close_gap(Range range, Stock& stock) noexcept {
  in_slot(range.begin / size_bound).mapped_bytes += range.size();
  const auto gap = std::prev(gaps_.upper_bound(range.begin));
  if (range.end < gap->second) stock.put(gaps_, {range.end, gap->second});
  if (gap->first < range.begin) {
    gap->second = range.begin;
  } else {
    gaps_.erase(gap);
  }
}

void Regions::open_gap(Range range, Stock& stock, bool usable) noexcept {
  in_slot(range.begin / size_bound).mapped_bytes -= range.size();
  pieces_.erase(pieces_.lower_bound(range.begin), pieces_.lower_bound(range.end));
  if (!usable) return;
  if (const auto next = gaps_.find(range.end); next != gaps_.end()) {
    range.end = next->second;
    gaps_.erase(next);
  }
  const auto next = gaps_.upper_bound(range.begin);
  if (next != gaps_.begin() && std::prev(next)->second == range.begin) {
    std::prev(next)->second = range.end;
  } else {
    stock.put(gaps_, range);
  }
}

}  // namespace oarlock::arena
