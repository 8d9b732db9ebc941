// The part of Heap that calls its source.

#include <chrono>

#include "arena/errand.hpp"
#include "arena/heap.hpp"
#include "base/deadline.hpp"
#include "base/sizes.hpp"

namespace oarlock::arena {

void Heap::observe(Request request, Demand demand) {
  const std::lock_guard lock(mutex_);
  policy_.observe(request, demand);
}

Taken Heap::grow(Lane& lane, Request request, const Viewpoint& viewpoint, Effort utmost,
                 bool last_resort) {
  for (const Effort effort : {Effort::preferred, Effort::least, Effort::exact}) {
    const Taken taken = try_growth(lane, request, viewpoint, effort, last_resort);
    if (taken.block != nullptr || effort == utmost) return taken;
  }
  return {};
}

Taken Heap::try_growth(Lane& lane, Request request, const Viewpoint& viewpoint, Effort effort,
                       bool last_resort) {
  const Shape& shape = policy_.shape();
  const Headroom headroom = source_.headroom();
  const bool preferred = effort == Effort::preferred;
  while (true) {
    Stop stop(*this, preferred ? Stop::Reach::near : Stop::Reach::all, &lane);
    policy_.set_headroom(headroom);
    publish_policy();
    const std::uint64_t least_idle = preferred ? policy_.least_idle_run(request) : shape.page_bytes;
    Survey found = survey(shape.page_bytes != 0 ? std::min(request.size, least_idle) : request.size,
                          viewpoint, stop);
    found.overlook_pages_below(least_idle);
    if (const auto piece =
            effort != Effort::exact ? steer_clear_of_cuts(found, request) : std::nullopt) {
      const Tick completed = viewpoint.horizon(lane).completed;
      if (!split_piece(*piece, found, lane.arena(request.size_class()), completed, stop)) return {};
      continue;
    }
    const Taken taken = borrow_run(lane, request, viewpoint, found, effort == Effort::exact);
    if (taken.block != nullptr || regions_.full()) return taken;

    const Planner planner{policy_, regions_, found, request, effort, headroom.bytes, last_resort};
    if (const auto plan = policy_.paging() && effort != Effort::exact ? planner.with_pages()
                                                                      : planner.with_segment()) {
      Arena& arena = lane.arena(request.size_class());
      Errand errand(*plan, found, regions_, arena);
      carry_out(errand, stop);
      const Tick completed = viewpoint.horizon(lane).completed;
      if (!errand.gained.empty()) {
        return allocate_from(arena, errand.parts, place_in(errand.gained, request), completed);
      }
      add_parts(arena, errand.parts, completed);
      if (errand.failure) std::rethrow_exception(errand.failure);
      return {};
    }
    stop.unlock();
    // Idle pieces keep their reservations, whose addresses may be what the process lacks.
    if (!preferred && last_resort) give_back(unbounded, 0, viewpoint);
    release_unused_reservations();
    const std::uint64_t shared_bytes = shape.growth_bytes != 0 ? unbounded : 0;
    const std::uint64_t slack = request.alignment > shape.page_bytes ? request.alignment : 0;
    if (!add_reservation(request.size_class(), request.size + slack, shared_bytes)) {
      stop.lock();
      if (has_reserved_) return {};
      policy_.stop_paging();  // the driver does not offer it after all
    }
  }
}

/// Returns an idle piece that must be split first. One that queued work still uses is left out of
/// the survey instead.
std::optional<Range> Heap::steer_clear_of_cuts(Survey& found, Request request) const {
  while (policy_.minds_cuts()) {
    auto run = found.best_run(request, unbounded, false);
    if (const auto window = run ? std::nullopt : found.best_window(request)) run = window->run;
    const auto piece = run ? piece_cut_in(*run, request) : std::nullopt;
    if (!piece || found.is_idle(*piece)) return piece;
    found.leave_out(*piece);
  }
  return std::nullopt;
}

/// Puts small pieces in the place of an idle one. False if the source refused.
bool Heap::split_piece(Range piece, const Survey& found, Arena& arena, Tick completed, Stop& stop) {
  const std::uint64_t piece_bytes =
      base::round_down(policy_.largest_piece(), policy_.shape().page_bytes);
  const Plan removal{.give_back = {piece}};
  Errand out(removal, found, regions_, arena);
  carry_out(out, stop);
  const auto gap = regions_.gaps().upper_bound(piece.begin);
  if (gap == regions_.gaps().begin() || std::prev(gap)->second < piece.end) return true;  // stuck

  const Plan refill{.window = piece, .fills = {{piece}}, .piece_bytes = piece_bytes};
  Errand in(refill, Survey(regions_, policy_.shape().page_bytes, {}), regions_, arena);
  carry_out(in, stop);
  add_parts(arena, in.parts, completed);
  if (in.failure) std::rethrow_exception(in.failure);
  return !in.gained.empty();
}

void Heap::carry_out(Errand& errand, Stop& stop) noexcept {
  ++moves_under_way_;
  stop.unlock();
  errand.call(source_);
  stop.lock();
  errand.record(policy_);
  --moves_under_way_;
  move_ended_.notify_all();
}

bool Heap::add_reservation(SizeClass size_class, std::uint64_t at_least,
                           std::uint64_t shared_bytes) {
  const std::uint64_t page_bytes = policy_.shape().page_bytes;
  const std::uint64_t least = base::round_up(at_least, page_bytes);
  Regions::Stock stock(1);
  std::unique_lock lock(mutex_);
  std::uint64_t extra =
      std::min(policy_.spare_addresses(size_class, least), Regions::max_bytes / 4);
  const std::size_t slot = regions_.claim_slot();
  lock.unlock();
  std::optional<Origin> origin;
  try {
    for (;; extra /= 4) {  // address space may be limited too
      extra = base::round_down(extra, page_bytes);
      origin = source_.reserve(least + extra);
      if (origin || extra == 0) break;
    }
  } catch (...) {
    lock.lock();
    regions_.vacate(slot);
    throw;
  }
  lock.lock();
  if (!origin) {
    regions_.vacate(slot);
    return false;
  }
  has_reserved_ = true;
  regions_.add(
      slot,
      {.origin = *origin, .paged = true, .size_class = size_class, .shared_bytes = shared_bytes},
      least + extra, stock);
  return true;
}

void Heap::release_unused_reservations() {
  std::unique_lock lock(mutex_);
  const std::vector<Region> unused = regions_.unused();
  for (const Region& region : unused) regions_.remove(region);
  lock.unlock();
  for (const Region& region : unused) source_.release(region);
}

bool Heap::gain_idle(const Plan& plan, Stop& stop) {
  Arena& arena = unowned_.arena(SizeClass::large);
  Errand errand(plan, Survey(regions_, policy_.shape().page_bytes, {}), regions_, arena);
  carry_out(errand, stop);
  add_parts(arena, errand.parts, 0);
  if (errand.failure) std::rethrow_exception(errand.failure);
  return !errand.gained.empty();
}

bool Heap::stock_up(std::uint64_t bytes) {
  const Shape& shape = policy_.shape();
  Stop stop(*this, Stop::Reach::one);
  if (regions_.full()) return false;
  if (!policy_.paging()) {
    bytes = std::min(base::round_up(bytes, shape.base_alignment), shape.max_segment_bytes);
    return gain_idle({.segment_bytes = bytes, .segment = {.shared_bytes = unbounded}}, stop);
  }
  bytes = base::round_up(bytes, shape.page_bytes);
  for (const bool may_reserve : {true, false}) {
    for (const auto& [begin, end] : regions_.gaps()) {
      if (end - begin < bytes || regions_.at(begin).size_class != SizeClass::large) continue;
      const Range all{begin, begin + bytes};
      return gain_idle(
          {.window = all, .fills = {{all}}, .piece_bytes = policy_.piece_bytes({bytes})}, stop);
    }
    stop.unlock();
    if (!may_reserve || !add_reservation(SizeClass::large, bytes, bytes)) break;
    stop.lock();
  }
  return false;
}

bool Heap::reserve_initial() {
  const Shape& shape = policy_.shape();
  const Headroom headroom = source_.headroom();
  const std::uint64_t shared_bytes = shape.growth_bytes != 0 ? unbounded : shape.initial_bytes;
  const auto gain = [&](const Plan& plan) {
    Stop stop(*this);
    return gain_idle(plan, stop);
  };
  policy_.set_headroom(headroom);
  if (shape.page_bytes != 0) {
    const std::uint64_t bytes = base::round_up(shape.initial_bytes, shape.page_bytes);
    if (bytes <= headroom.bytes && add_reservation(SizeClass::large, bytes, shared_bytes)) {
      const std::uint64_t begin = regions_.gaps().begin()->first;
      const Range all{begin, begin + bytes};
      if (gain({.window = all, .fills = {{all}}, .piece_bytes = policy_.piece_bytes({bytes})})) {
        return true;
      }
    }
  }
  while (policy_.reserved() < shape.initial_bytes) {
    const auto bytes = std::min(shape.initial_bytes - policy_.reserved(), shape.max_segment_bytes);
    if (!gain({.segment_bytes = bytes, .segment = {.shared_bytes = unbounded}})) return false;
  }
  return true;
}

void Heap::give_back(std::uint64_t bytes, std::uint64_t keep_bytes, const Viewpoint& viewpoint,
                     std::uint64_t most) {
  Stop stop(*this);
  const std::uint64_t page_bytes = policy_.shape().page_bytes;
  const Survey found = survey(page_bytes != 0 ? page_bytes : size_bound - unit, viewpoint, stop);
  std::vector<Range> idle;
  std::optional<Range> too_large;
  std::uint64_t total = 0;
  for (const Range range : found.idle_ranges()) {
    total += range.size();
    if (range.size() <= most) {
      most -= range.size();
      idle.push_back(range);
    } else if (!too_large || range.size() < too_large->size()) {
      too_large = range;
    }
  }
  if (too_large && most >= std::max(page_bytes, Policy::least_step)) idle.push_back(*too_large);
  const Plan plan{.give_back = first_bytes(std::move(idle),
                                           std::min(bytes, total - std::min(total, keep_bytes)))};
  if (plan.give_back.empty()) return;
  Errand errand(plan, found, regions_, unowned_.arena(SizeClass::large));
  carry_out(errand, stop);
}

void Heap::shrink(std::uint64_t bytes, const Viewpoint& viewpoint, std::uint64_t most) {
  give_back(bytes, 0, viewpoint, most);
  release_unused_reservations();
}

void Heap::trim(std::uint64_t keep_bytes, const Viewpoint& viewpoint, std::uint64_t most) {
  give_back(unbounded, keep_bytes, viewpoint, most);
  release_unused_reservations();
  const std::lock_guard lock(mutex_);
  policy_.start_over();
}

bool Heap::await_moves() {
  std::unique_lock lock(mutex_);
  const bool others_were_moving = moves_under_way_ != 0;
  // Bounded, since a driver that runs callbacks could bring the mover itself here.
  base::Deadline(std::chrono::seconds(1)).wait(move_ended_, lock, [&] {
    return moves_under_way_ == 0;
  });
  return others_were_moving;
}

}  // namespace oarlock::arena
