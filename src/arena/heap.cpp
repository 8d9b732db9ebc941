#include "arena/heap.hpp"

namespace oarlock::arena {

void Heap::remove_lane(Lane& lane, const Stop& /*stop*/) {
  sweep(lane, unbounded, false);
  roster_.remove(lane);
}

void Heap::sweep(Lane& lane, Tick completed, bool busy) {
  lane.settle();
  for (const SizeClass size_class : {SizeClass::small, SizeClass::large}) {
    Arena& from = lane.arena(size_class);
    Arena& to = unowned_.arena(size_class);
    std::vector<Block*> idle;
    from.for_each_free([&](Block* block) {
      if (block->tick <= completed) idle.push_back(block);
    });
    for (Block* block : idle) {
      const Range range = block->range();
      to.prepare(Arena::blocks_to_add);
      from.remove(block, range);
      to.add(range, 0, 0);
    }
  }
  roster_.put_away(lane, busy || lane.has_free());
}

std::uint64_t Heap::largest_free(const Stop& stop) {
  const auto for_each_arena = [&](auto visit) {
    std::ranges::for_each(unowned_.arenas, visit);
    stop.for_each_lane([&](Lane& lane) { std::ranges::for_each(lane.arenas, visit); });
  };
  std::uint64_t largest = 0;
  for_each_arena([&](const Arena& arena) { largest = std::max(largest, arena.largest_free()); });
  const bool classes_mix = policy_.shape().initial_bytes != 0 || policy_.shape().growth_bytes != 0;
  const bool all_owned = std::ranges::all_of(unowned_.arenas, &Arena::empty);
  if (stop.lane_count() + (all_owned ? 0 : 1) < 2 && !classes_mix) return largest;

  std::vector<Part> parts;
  for_each_arena([&](Arena& arena) {
    arena.for_each_candidate(size_bound - unit, [&](Block* block) {
      parts.push_back({block->range(), &arena, block});
    });
  });
  return std::max(largest, Survey(regions_, 0, std::move(parts)).longest_run());
}

template <class Visit>
void Heap::for_each_lane(const Stop& stop, const Viewpoint& viewpoint, Visit&& visit) {
  visit(unowned_, Horizon{});
  stop.for_each_lane([&](Lane& lane) { visit(lane, viewpoint.horizon(lane)); });
}

/// Where `request` goes in a run of free memory.
Range Heap::place_in(Range run, Request request) const {
  const std::uint64_t begin = align_up(run.begin, request.alignment);
  const bool alone = run.size() > max_shared_ && run == regions_.at(begin).range &&
                     nearly_fills(request.size, run.size());
  return {begin, alone ? run.end : begin + request.size};
}

/// The piece that is too large to pin, and that `request` would be the first to pin a part of.
std::optional<Range> Heap::piece_cut_in(Range run, Request request) const {
  if (!policy_.minds_cuts()) return std::nullopt;
  const std::uint64_t end = align_up(run.begin, request.alignment) + request.size;
  const auto next = regions_.pieces().lower_bound(end);
  if (next == regions_.pieces().begin()) return std::nullopt;
  const Range piece{std::prev(next)->first, std::prev(next)->second};
  const std::uint64_t largest = policy_.largest_piece();
  const bool cut = piece.size() > largest && piece.end >= end + policy_.shape().page_bytes;
  return cut && piece.within(run) == piece ? std::optional(piece) : std::nullopt;
}

void Heap::publish_policy() {
  max_shared_ = policy_.max_shared();
  largest_in_lane_ = policy_.minds_cuts() ? Request::smallest_large - unit : unbounded;
}

Survey Heap::survey(std::uint64_t size, const Viewpoint& viewpoint, const Stop& stop) {
  std::vector<Part> parts;
  for_each_lane(stop, viewpoint, [&](Lane& lane, Horizon horizon) {
    for (Arena& arena : lane.arenas) {
      arena.for_each_candidate(
          size, [&](Block* block) { add_usable_parts(arena, block, horizon, parts); });
    }
  });
  return {regions_, policy_.shape().page_bytes, std::move(parts)};
}

Taken Heap::borrow(Lane& lane, Request request, const Viewpoint& viewpoint) {
  const Stop stop(*this, Stop::Reach::near, &lane);
  if (policy_.minds_cuts()) {
    policy_.count_request();
    publish_policy();
  }
  if (const Taken taken = borrow_block(lane, request, viewpoint, stop); taken.block) return taken;
  return borrow_run(lane, request, viewpoint, survey(request.size, viewpoint, stop), false);
}

/// Looks at one block of each lane, which spares most borrowings a survey of all free memory.
Taken Heap::borrow_block(Lane& lane, Request request, const Viewpoint& viewpoint,
                         const Stop& stop) {
  std::vector<Part> parts;
  for_each_lane(stop, viewpoint, [&](Lane& other, Horizon horizon) {
    Arena& arena = other.arena(request.size_class());
    Block* block = arena.find(request.size, request.alignment);
    if (block != nullptr) add_usable_parts(arena, block, horizon, parts);
  });
  return borrow_run(lane, request, viewpoint, Survey(regions_, 0, std::move(parts)), false);
}

Taken Heap::borrow_run(Lane& lane, Request request, const Viewpoint& viewpoint, const Survey& found,
                       bool any_region) {
  const auto run = found.best_run(request, max_shared_.load(), any_region);
  if (!run || (!any_region && piece_cut_in(*run, request))) return {};
  const Range place = place_in(*run, request);
  // The rest of a step comes along, so that the next small requests stay within the lane.
  const Region& region = regions_.at(run->begin);
  const std::vector<Part> share =
      found.parts_in({pages_around(region, place, Policy::least_step).within(*run)});
  Arena& arena = lane.arena(request.size_class());
  {
    const Arena::Spares spares(arena, blocks_for(share.size()));
    remove_parts(share);
  }
  return allocate_from(arena, share, place, viewpoint.horizon(lane).completed);
}

}  // namespace oarlock::arena
