#include "arena/errand.hpp"

namespace oarlock::arena {
namespace {

std::size_t entries_for(const Plan& plan) {
  std::size_t count = plan.give_back.size();
  for (const Plan::Fill& fill : plan.fills) {  // two gaps, and the pieces
    count += 3 + (fill.from ? 0 : fill.range.size() / plan.piece_bytes);
  }
  return count;
}

}  // namespace

Errand::Errand(const Plan& plan, const Survey& found, Regions& regions, Arena& destination)
    : plan_(plan), regions_(regions), stock_(entries_for(plan)) {
  std::vector<Range> ranges = joined(plan.give_back);
  first_move_ = ranges.size();
  for (const Plan::Fill& fill : plan.fills) {
    if (fill.from) ranges.push_back({*fill.from, *fill.from + fill.range.size()});
  }
  departures_.reserve(ranges.size());
  for (const Range range : ranges) departures_.push_back({range});
  ranges.push_back(plan.window);
  const std::vector<Part> leaving = found.parts_in(std::move(ranges));
  parts = found.parts_in({plan.window});
  parts.reserve(parts.size() + 1);
  if (!plan.window.empty() || plan.segment_bytes != 0) {
    spares_.emplace(destination, blocks_for(parts.size() + 1));
  }
  if (plan.segment_bytes != 0) slot_ = regions.claim_slot();
  try {
    remove_parts(leaving);
  } catch (...) {
    if (slot_) regions.vacate(*slot_);
    throw;
  }
  for (const Plan::Fill& fill : plan.fills) regions.close_gap(fill.range, stock_);
}

void Errand::give_back(Source& source, Departure& departure) noexcept {
  const Region& region = regions_.at(departure.range.begin);
  if (!region.paged) source.release(region);
  const bool gone = !region.paged || source.unmap(region, departure.range);
  departure.state = gone ? Departure::State::gone : Departure::State::stuck;
}

bool Errand::move(Source& source, Departure& donor, std::uint64_t address) try {
  return source.move(regions_.at(address), address, regions_.at(donor.range.begin), donor.range);
} catch (...) {
  give_back(source, donor);
  donor.state = Departure::State::stuck;  // it may be its unmapping that failed
  throw;
}

void Errand::fill_window(Source& source) {
  auto donor = departures_.begin() + static_cast<std::ptrdiff_t>(first_move_);
  for (const Plan::Fill& fill : plan_.fills) {
    const Region& region = regions_.at(fill.range.begin);
    if (!fill.from) {
      if (!source.map(region, fill.range, plan_.piece_bytes)) return;
    } else if (move(source, *donor, fill.range.begin)) {
      donor++->state = Departure::State::gone;
    } else {
      give_back(source, *donor++);
      if (!source.map(region, fill.range, fill.range.size())) return;
    }
    ++filled_;
  }
}

void Errand::call(Source& source) noexcept {
  for (std::size_t i = 0; i < first_move_; ++i) give_back(source, departures_[i]);
  try {
    fill_window(source);
    if (slot_) segment_ = source.take_segment(plan_.segment_bytes);
  } catch (...) {
    failure = std::current_exception();
  }
  for (Departure& departure : departures_) {
    if (departure.state == Departure::State::present) give_back(source, departure);
  }
}

void Errand::record(Policy& policy) noexcept {
  spares_.reset();
  for (const auto& [range, state] : departures_) {
    const Region& region = regions_.at(range.begin);
    policy.lost(region.size_class, range.size());
    region.paged ? regions_.open_gap(range, stock_, state == Departure::State::gone)
                 : regions_.remove(region);
  }
  for (std::size_t i = 0; i < plan_.fills.size(); ++i) {
    const auto& [range, from] = plan_.fills[i];
    if (i >= filled_) {
      regions_.open_gap(range, stock_);
      continue;
    }
    policy.gained(regions_.at(range.begin).size_class, range.size());
    const std::uint64_t size = from ? range.size() : plan_.piece_bytes;
    for (std::uint64_t at = range.begin; at < range.end; at += size) {
      if (!from) policy.made_piece(std::min(size, range.end - at));
      regions_.add_piece(range.within({at, at + size}), stock_);
    }
  }
  if (filled_ == plan_.fills.size()) {
    gained = plan_.window;
  } else {
    const Range mapped{0, plan_.fills[filled_].range.begin};
    for (Part& part : parts) {
      if (part.is_gap()) part.range = part.range.within(mapped);
    }
    std::erase_if(parts, [](const Part& part) { return part.range.empty(); });
  }
  if (segment_) {
    Region region = plan_.segment;
    region.origin = *segment_;
    gained = regions_.add(*slot_, region, plan_.segment_bytes, stock_).range;
    policy.gained(region.size_class, plan_.segment_bytes);
    parts.push_back({.range = gained});
  } else if (slot_) {
    regions_.vacate(*slot_);
  }
}

}  // namespace oarlock::arena
