// The part of Heap that calls its source.

#include <chrono>
#include <exception>

#include "arena/heap.hpp"
#include "base/deadline.hpp"
#include "base/sizes.hpp"

namespace oarlock::arena {

/// Calls to make to the source: first give back, then map a window or take a segment, or neither.
struct Heap::Plan {
  std::vector<Range> give_back{};
  Range window{};
  std::uint64_t segment_bytes = 0;
  Region segment{};
};

struct Heap::Outcome {
  std::uint64_t given_back = 0;
  std::vector<Piece> pieces{};  // of the window or segment, which the caller must put in an arena
  Range gained{};               // what they cover; empty after a refusal
  std::exception_ptr failure{};
};

Taken Heap::grow(Lane& lane, Request request, const Viewpoint& viewpoint, Demand demand) {
  {
    const std::lock_guard lock(mutex_);
    policy_.observe(request, demand);
  }
  for (const Effort effort : {Effort::preferred, Effort::least, Effort::exact}) {
    const Taken taken = try_growth(lane, request, viewpoint, effort);
    if (taken.block != nullptr) return taken;
  }
  return {};
}

Taken Heap::try_growth(Lane& lane, Request request, const Viewpoint& viewpoint, Effort effort) {
  const Shape& shape = policy_.shape();
  const Headroom headroom = source_.headroom();
  while (true) {
    Stop stop(*this);
    policy_.set_headroom(headroom);
    max_shared_ = policy_.max_shared();
    const std::uint64_t least_idle =
        effort == Effort::preferred ? policy_.least_idle_run(request) : shape.page_bytes;
    Survey found = survey(shape.page_bytes != 0 ? std::min(request.size, least_idle) : request.size,
                          viewpoint);
    found.overlook_pages_below(least_idle);
    const Taken taken = borrow_run(lane, request, viewpoint, found, effort == Effort::exact);
    if (taken.block != nullptr) return taken;

    if (regions_.nearly_full()) return {};
    const auto plan = policy_.paging() && effort != Effort::exact
                          ? plan_pages(found, request, effort, headroom.bytes)
                          : plan_segment(found, request, effort, headroom.bytes);
    if (plan) {
      const Outcome outcome = carry_out(*plan, found, stop);
      Arena& arena = lane.arena(request.size_class());
      const Tick completed = viewpoint.horizon(lane).completed;
      if (!outcome.gained.empty()) {
        return allocate_from(arena, outcome.pieces, place_in(outcome.gained, request), completed);
      }
      add_pieces(arena, outcome.pieces, completed);
      if (outcome.failure) std::rethrow_exception(outcome.failure);
      return {};
    }
    stop.unlock();
    const std::uint64_t shared_bytes = shape.growth_bytes != 0 ? unbounded : 0;
    if (!add_reservation(request.size_class(), request.size + request.alignment, shared_bytes)) {
      stop.lock();
      if (has_reserved_) return {};
      policy_.stop_paging();  // the driver does not offer it after all
    }
  }
}

/// How much to give back before growing by `bytes`.
std::uint64_t Heap::room_to_make(std::uint64_t bytes, Effort effort, std::uint64_t headroom) {
  if (effort != Effort::preferred) return unbounded;
  return std::max(bytes - std::min(bytes, headroom), policy_.surplus(bytes));
}

std::optional<Heap::Plan> Heap::plan_pages(const Survey& found, Request request, Effort effort,
                                           std::uint64_t headroom) {
  const auto window = found.best_window(request);
  if (!window) return std::nullopt;
  const std::uint64_t page_bytes = policy_.shape().page_bytes;
  std::uint64_t bytes = window->unmapped;
  if (effort == Effort::preferred) {
    const std::uint64_t step = base::round_up(policy_.step(request.size_class()), page_bytes);
    bytes = std::max(bytes, std::min(step, base::round_down(headroom, page_bytes)));
  }
  Range pages = pages_around(regions_.at(window->run.begin),
                             {window->run.begin, place_in(window->run, request).end}, page_bytes);
  pages.end += bytes - window->unmapped;
  Plan plan{.window = pages.within(window->run)};
  plan.give_back = found.idle_ranges(room_to_make(bytes, effort, headroom), plan.window);
  return plan;
}

Heap::Plan Heap::plan_segment(const Survey& found, Request request, Effort effort,
                              std::uint64_t headroom) {
  const Shape& shape = policy_.shape();
  const std::uint64_t exact = policy_.exact_segment(request);
  const std::uint64_t least = effort == Effort::exact ? exact : policy_.whole_granules(exact);
  const std::uint64_t most =
      effort == Effort::preferred ? policy_.preferred_segment(request) : least;
  Plan plan{.give_back = found.idle_ranges(room_to_make(most, effort, headroom), {}),
            .segment = {.size_class = request.size_class(),
                        .shared_bytes = shape.growth_bytes != 0 ? unbounded : 0}};
  const std::uint64_t room = std::min(headroom, most) + total_size(plan.give_back);
  plan.segment_bytes = std::clamp(base::round_down(room, shape.granule_bytes), least, most);
  return plan;
}

/// Takes the plan's ranges out of the lanes, lifts `stop` for the calls to the source, and then
/// records what came of them.
Heap::Outcome Heap::carry_out(const Plan& plan, Survey& found, Stop& stop) {
  std::vector<Range> ranges = plan.give_back;
  if (!plan.window.empty()) ranges.push_back(plan.window);
  std::vector<Piece> held, gaps;
  for (const Piece& piece : found.take(std::move(ranges))) {
    if (piece.range.within(plan.window).empty()) continue;
    (piece.is_gap() ? gaps : held).push_back(piece);
    if (piece.is_gap()) regions_.close_gap(piece.range);
  }
  std::vector<bool> gone(plan.give_back.size());
  ++moves_under_way_;
  stop.unlock();

  for (std::size_t i = 0; i < gone.size(); ++i) {
    const Region& region = regions_.at(plan.give_back[i].begin);
    if (!region.paged) source_.release(region);
    gone[i] = !region.paged || source_.unmap(region, plan.give_back[i]);
  }
  std::size_t mapped = 0;
  std::optional<Origin> segment;
  Outcome outcome;
  try {
    while (mapped < gaps.size() &&
           source_.map(regions_.at(plan.window.begin), gaps[mapped].range)) {
      ++mapped;
    }
    if (plan.segment_bytes != 0) segment = source_.take_segment(plan.segment_bytes);
  } catch (...) {
    outcome.failure = std::current_exception();
  }

  stop.lock();
  --moves_under_way_;
  if (!gone.empty() || !held.empty() || mapped != 0 || segment) ++moves_;
  move_ended_.notify_all();
  for (std::size_t i = 0; i < gone.size(); ++i) {
    const Range range = plan.give_back[i];
    const Region& region = regions_.at(range.begin);
    if (!gone[i]) {
      unowned_.arena(region.size_class).add(range, 0, 0);
      continue;
    }
    outcome.given_back += range.size();
    policy_.lost(region.size_class, range.size());
    region.paged ? regions_.open_gap(range) : regions_.remove(region);
  }
  for (std::size_t i = 0; i < gaps.size(); ++i) {
    if (i < mapped) {
      policy_.gained(regions_.at(plan.window.begin).size_class, gaps[i].range.size());
      held.push_back(gaps[i]);
    } else {
      regions_.open_gap(gaps[i].range);
    }
  }
  if (mapped == gaps.size()) outcome.gained = plan.window;
  if (segment) {
    Region region = plan.segment;
    region.origin = *segment;
    outcome.gained = regions_.add(region, plan.segment_bytes).range;
    policy_.gained(region.size_class, plan.segment_bytes);
    held.push_back({.range = outcome.gained});
  }
  outcome.pieces = std::move(held);
  return outcome;
}

bool Heap::add_reservation(SizeClass size_class, std::uint64_t at_least,
                           std::uint64_t shared_bytes) {
  std::unique_lock lock(mutex_);
  const std::uint64_t least = base::round_up(at_least, policy_.shape().page_bytes);
  std::uint64_t bytes = std::max(least, policy_.reservation(size_class));
  lock.unlock();
  std::optional<Origin> origin;
  while (!(origin = source_.reserve(bytes))) {  // address space may be limited too
    if (bytes == least) return false;
    bytes = std::max(least, base::round_down(bytes / 4, policy_.shape().page_bytes));
  }
  lock.lock();
  has_reserved_ = true;
  regions_.add(
      {.origin = *origin, .paged = true, .size_class = size_class, .shared_bytes = shared_bytes},
      bytes);
  return true;
}

bool Heap::reserve_initial() {
  const Shape& shape = policy_.shape();
  const Headroom headroom = source_.headroom();
  const std::uint64_t shared_bytes = shape.growth_bytes != 0 ? unbounded : shape.initial_bytes;
  const auto gain = [&](const Plan& plan) {
    Stop stop(*this);
    Survey found(regions_, shape.page_bytes, {});
    const Outcome outcome = carry_out(plan, found, stop);
    add_pieces(unowned_.arena(SizeClass::large), outcome.pieces, 0);
    if (outcome.failure) std::rethrow_exception(outcome.failure);
    return !outcome.gained.empty();
  };
  policy_.set_headroom(headroom);
  if (shape.page_bytes != 0) {
    const std::uint64_t bytes = base::round_up(shape.initial_bytes, shape.page_bytes);
    if (bytes <= headroom.bytes && add_reservation(SizeClass::large, bytes, shared_bytes)) {
      const std::uint64_t begin = regions_.gaps().begin()->first;
      if (gain({.window = {begin, begin + bytes}})) return true;
    }
  }
  while (policy_.reserved() < shape.initial_bytes) {
    const auto bytes = std::min(shape.initial_bytes - policy_.reserved(), shape.max_segment_bytes);
    if (!gain({.segment_bytes = bytes, .segment = {.shared_bytes = unbounded}})) return false;
  }
  return true;
}

std::uint64_t Heap::give_back(std::uint64_t bytes, std::uint64_t keep_bytes,
                              const Viewpoint& viewpoint) {
  Stop stop(*this);
  const std::uint64_t page_bytes = policy_.shape().page_bytes;
  Survey found = survey(page_bytes != 0 ? page_bytes : size_bound - unit, viewpoint);
  const std::uint64_t idle = total_size(found.idle_ranges(unbounded, {}));
  const Plan plan{.give_back =
                      found.idle_ranges(std::min(bytes, idle - std::min(idle, keep_bytes)), {})};
  if (plan.give_back.empty()) return 0;
  return carry_out(plan, found, stop).given_back;
}

std::uint64_t Heap::shrink(std::uint64_t bytes, const Viewpoint& viewpoint) {
  return give_back(bytes, 0, viewpoint);
}

void Heap::trim(std::uint64_t keep_bytes, const Viewpoint& viewpoint) {
  give_back(unbounded, keep_bytes, viewpoint);
  std::unique_lock lock(mutex_);
  policy_.start_over();
  std::vector<Region> unused;
  for (const auto& [begin, end] : regions_.gaps()) {
    if (regions_.at(begin).range == Range{begin, end}) unused.push_back(regions_.at(begin));
  }
  for (const Region& region : unused) regions_.remove(region);
  lock.unlock();
  for (const Region& region : unused) source_.release(region);
}

bool Heap::await_moves(std::uint64_t moves_seen) {
  std::unique_lock lock(mutex_);
  const bool others_were_moving = moves_under_way_ != 0;
  // Bounded, since a driver that runs callbacks could bring the mover itself here.
  base::Deadline(std::chrono::seconds(1)).wait(move_ended_, lock, [&] {
    return moves_under_way_ == 0;
  });
  return others_were_moving || moves_ != moves_seen;
}

}  // namespace oarlock::arena
