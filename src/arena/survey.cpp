#include "arena/survey.hpp"

#include "base/sizes.hpp"

namespace oarlock::arena {

void add_usable_parts(Arena& arena, Block* block, Horizon horizon, std::vector<Part>& parts) {
  const auto add = [&](Range range, Tick fence) {
    if (!range.empty()) parts.push_back({range, &arena, block, fence});
  };
  if (block->tick <= horizon.completed) {
    add(block->range(), 0);
    return;
  }
  const Range busy = block->busy();
  add({block->address, busy.begin}, 0);
  if (block->tick <= horizon.followed) add(busy, horizon.fence != 0 ? horizon.fence : block->tick);
  add({busy.end, block->end()}, 0);
}

Taken allocate_from(Arena& arena, const std::vector<Part>& parts, Range place, Tick completed) {
  Taken taken{arena.carve(add_parts(arena, parts, completed), place).block};
  for (const Part& part : parts) {
    if (!part.range.within(place).empty()) taken.fence = std::max(taken.fence, part.fence);
  }
  return taken;
}

Block* add_parts(Arena& arena, const std::vector<Part>& parts, Tick completed) {
  Block* block = nullptr;
  for (const Part& part : parts) block = arena.add(part.range, part.fence, completed);
  return block;
}

std::uint64_t total_size(const std::vector<Range>& ranges) {
  std::uint64_t total = 0;
  for (const Range range : ranges) total += range.size();
  return total;
}

Range pages_around(const Region& region, Range range, std::uint64_t page_bytes) {
  return {region.range.begin + base::round_down(region.offset_of(range.begin), page_bytes),
          region.range.begin + base::round_up(region.offset_of(range.end), page_bytes)};
}

std::vector<Range> joined(std::vector<Range> ranges) {
  std::sort(ranges.begin(), ranges.end(), [](Range a, Range b) { return a.begin < b.begin; });
  std::vector<Range> result;
  for (const Range range : ranges) {
    if (!result.empty() && result.back().end == range.begin) {
      result.back().end = range.end;
    } else if (!range.empty()) {
      result.push_back(range);
    }
  }
  return result;
}

std::vector<Range> first_bytes(std::vector<Range> ranges, std::uint64_t bytes) {
  auto end = ranges.begin();
  for (; end != ranges.end() && bytes != 0; ++end) bytes -= std::min(bytes, end->size());
  ranges.erase(end, ranges.end());
  return ranges;
}

void remove_parts(const std::vector<Part>& parts) {
  std::vector<Arena::Spares> spares;
  spares.reserve(parts.size());
  for (const Part& part : parts) {
    if (!part.is_gap()) spares.emplace_back(*part.arena, Arena::blocks_to_remove);
  }
  spares.clear();
  // From the top down, because the front of a free block is what keeps its Block.
  for (const Part& part : parts) {
    if (!part.is_gap()) part.arena->remove(part.block, part.range);
  }
}

Survey::Survey(const Regions& regions, std::uint64_t page_bytes, std::vector<Part> parts)
    : regions_(regions), page_bytes_(page_bytes), parts_(std::move(parts)) {
  if (page_bytes != 0) {
    for (const auto& [begin, end] : regions.gaps()) parts_.push_back({.range = {begin, end}});
  }
  std::sort(parts_.begin(), parts_.end(),
            [](const Part& a, const Part& b) { return a.range.begin < b.range.begin; });
}

/// Calls visit(range, first, last) for each longest run of adjacent admitted parts.
template <class Admit, class Visit>
void Survey::for_each_run(Admit&& admit, Visit&& visit) const {
  for (auto first = parts_.begin(); first != parts_.end();) {
    auto last = first;
    Range run{first->range.begin, first->range.begin};
    for (; last != parts_.end() && last->range.begin == run.end && admit(*last); ++last) {
      run.end = last->range.end;
    }
    if (first == last) {
      ++first;
      continue;
    }
    visit(run, first, last);
    first = last;
  }
}

std::optional<Range> Survey::best_run(Request request, std::uint64_t max_shared,
                                      bool any_region) const {
  std::optional<Range> best;
  for_each_run([](const Part& part) { return !part.is_gap(); },
               [&](Range run, Iterator, Iterator) {
                 if (align_up(run.begin, request.alignment) + request.size > run.end) return;
                 const Region& region = regions_.at(run.begin);
                 const bool pins_too_much = run == region.range && run.size() > max_shared &&
                                            !nearly_fills(request.size, run.size());
                 const bool suits =
                     region.admits(request.size_class(), run.begin) && !pins_too_much;
                 if ((suits || any_region) && (!best || run.size() < best->size())) best = run;
               });
  return best;
}

std::uint64_t Survey::longest_run() const {
  std::uint64_t longest = 0;
  for_each_run([](const Part& part) { return !part.is_gap(); },
               [&](Range run, Iterator, Iterator) { longest = std::max(longest, run.size()); });
  return longest;
}

std::optional<Survey::Window> Survey::best_window(Request request) const {
  std::optional<Window> best;
  for_each_run([](const Part&) { return true; },
               [&](Range run, Iterator first, Iterator last) {
                 const Region& region = regions_.at(run.begin);
                 const std::uint64_t end = align_up(run.begin, request.alignment) + request.size;
                 if (!region.paged || !region.admits(request.size_class(), run.begin)) return;
                 if (end > run.end) return;
                 const Range pages = pages_around(region, {run.begin, end}, page_bytes_);
                 Window window{.run = run};
                 for (; first != last && first->range.begin < pages.end; ++first) {
                   if (first->is_gap()) window.unmapped += first->range.within(pages).size();
                 }
                 if (!best || window.unmapped < best->unmapped ||
                     (window.unmapped == best->unmapped && run.size() < best->run.size())) {
                   best = window;
                 }
               });
  return best;
}

bool Survey::is_idle(Range range) const {
  return std::ranges::all_of(parts_in({range}), [](const Part& part) { return part.fence == 0; });
}

void Survey::leave_out(Range range) {
  std::vector<Part> rest;
  for (const Part& part : parts_) {
    for (const Range side : {Range{0, range.begin}, Range{range.end, unbounded}}) {
      const Range kept = part.range.within(side);
      if (!kept.empty()) rest.emplace_back(part).range = kept;
    }
  }
  parts_ = std::move(rest);
}

std::vector<Range> Survey::idle_ranges(Range keep) const {
  struct Idle {
    Range range;
    std::uint64_t age;
  };
  std::vector<Idle> idle;
  const auto add_pieces_inside = [&](Range run) {
    if (run.empty() || run.size() < least_idle_run_) return;
    const Regions::Ranges& pieces = regions_.pieces();
    // From the end, since requests are cut from the front.
    for (auto piece = std::reverse_iterator(pieces.lower_bound(run.end));
         piece != pieces.rend() && piece->first >= run.begin; ++piece) {
      if (piece->second <= run.end) idle.push_back({{piece->first, piece->second}, 0});
    }
  };
  for_each_run([](const Part& part) { return !part.is_gap() && part.fence == 0; },
               [&](Range run, Iterator first, Iterator) {
                 const Region& region = regions_.at(run.begin);
                 if (region.paged) {
                   add_pieces_inside(run.within({0, keep.begin}));
                   add_pieces_inside(run.within({keep.end, unbounded}));
                 } else if (run == region.range) {
                   idle.push_back({run, first->arena->age_of(*first->block)});
                 }
               });
  std::stable_sort(idle.begin(), idle.end(),
                   [](const Idle& a, const Idle& b) { return a.age > b.age; });
  std::vector<Range> ranges(idle.size());
  std::ranges::transform(idle, ranges.begin(), &Idle::range);
  return ranges;
}

std::vector<Part> Survey::parts_in(std::vector<Range> ranges) const {
  std::vector<Part> found;
  ranges = joined(std::move(ranges));
  std::ranges::reverse(ranges);
  for (const Range range : ranges) {
    auto next = std::partition_point(parts_.begin(), parts_.end(), [&](const Part& part) {
      return part.range.begin < range.end;
    });
    while (next != parts_.begin() && (--next)->range.end > range.begin) {
      found.emplace_back(*next).range = next->range.within(range);
    }
  }
  return found;
}

}  // namespace oarlock::arena
