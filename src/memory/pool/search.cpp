#include "memory/pool/search.hpp"

#include <array>

#include "base/log.hpp"
#include "base/sizes.hpp"

namespace oarlock::detail {
namespace {

/// Other threads may take what a request waited for, so it tries often, but not for ever.
constexpr int most_rounds = 64;

/// For a request that may not wait: whether some of the work has ended after all.
bool has_moved(const Backlog& backlog) {
  backlog.poll();
  return std::ranges::any_of(backlog.items,
                             [](const auto& item) { return item.second.first.complete(); });
}

}  // namespace

int PoolState::Search::Rounds::after_look(const Backlog& backlog) {
  while (!left_.empty() && left_.back().complete()) left_.pop_back();
  if (!left_.empty()) return count_;
  left_ = backlog.last_points();
  return ++count_;
}

PoolState::Search::Search(PoolState& pool, PoolLane& lane, arena::Request request, const Wish& wish)
    : pool_(pool),
      lane_(lane),
      request_(request),
      wish_(wish),
      place_(pool.memory_->line, pool.id, pool.source_.shared_budget()) {
  if (has_floor_) ++pool_.searches_;
}

PoolState::Search::~Search() {
  if (has_floor_ && --pool_.searches_ == 0) pool_.restore_floor();
}

arena::Taken PoolState::Search::run() {
  DriverSource& source = pool_.source_;
  // With nothing left to wait for, a failure is final unless another thread came between.
  std::optional<std::array<std::uint64_t, 3>> last_seen;
  const auto activity = [&] {
    const Stop stop(pool_.heap_);
    return std::array{pool_.meter.in_use(), pool_.meter.additions(), source.reserved.load()};
  };
  for (int rounds_left = most_rounds;;) {
    if (!take_turn()) return {};
    const std::uint64_t refusals = source.device_refusals;
    const bool last_resort = last_seen.has_value();
    arena::Taken taken = find_or_grow(last_resort);
    if (taken.block != nullptr || declined_) return taken;
    if (!pool_.could_ever_fit(wish_.bytes)) {
      if (widen_effort()) continue;
      return {};
    }
    const bool device_is_short =
        source.device_refusals != refusals || source.shared_room() < source.budget.room();
    if (device_is_short) taken = at_others_expense(last_resort);
    if (taken.block != nullptr || declined_) return taken;

    const bool others_were_moving = await_other_threads();
    const auto now = activity();
    if (last_resort && ((now == last_seen && !others_were_moving) || --rounds_left == 0)) return {};
    last_seen = await_frees(device_is_short) || widen_effort() ? std::nullopt : std::optional(now);
  }
}

bool PoolState::Search::run(Function<bool()> map) {
  DriverSource& source = pool_.source_;
  utmost_ = arena::Effort::exact;
  // With nothing left to wait for, it tries once more, since work may have ended meanwhile.
  bool last_resort = false;
  for (int rounds_left = most_rounds;;) {
    if (!take_turn()) return false;
    while (may_hold_back_ && (leave_room_for_workspaces() || keep_within_bound())) {
      if (declined_) return false;
      pool_.reservations.give_back();
    }
    // What is guaranteed is for the pages too, so they take its place before anyone else's.
    if (has_floor_) pool_.shrink(request_.size, /*below_floor=*/true);
    const std::uint64_t refusals = source.device_refusals;
    if (map()) return true;
    if (!pool_.could_ever_fit(wish_.bytes)) return false;
    if (map_in_place_of_caches(map)) return true;

    const bool others_were_moving = await_other_threads();
    if (await_frees(source.device_refusals != refusals || source.shared_room() < request_.size)) {
      last_resort = false;
    } else if ((std::exchange(last_resort, true) && !others_were_moving) || --rounds_left == 0) {
      return false;
    }
  }
}

bool PoolState::Search::map_in_place_of_caches(Function<bool()>& map) {
  pool_.reservations.give_back();
  if (map()) return true;
  for (const std::uint64_t bytes : {request_.size, arena::unbounded}) {
    pool_.shrink(bytes, /*below_floor=*/true);
    if (map()) return true;
    if (pool_.source_.budget.room() < request_.size) continue;  // no other pool could help
    for (const auto& sibling : pool_.siblings()) sibling->shrink(bytes);
    if (bytes == arena::unbounded) pool_.session->reaper.drain_finished();
    if (map()) return true;
  }
  return false;
}

/// False if others are ahead of a request that may not wait.
bool PoolState::Search::take_turn() {
  if (!may_block_) return true;
  if (!wish_.options.wait) return place_.has_turn();
  place_.await_turn();
  return true;
}

/// Memory that they are mapping or giving back, or that waits for their work to get its tick, is
/// not to be had for a moment. False if there was none.
bool PoolState::Search::await_other_threads() {
  const bool held = may_block_ && wish_.options.wait && pool_.reservations.await_holds();
  return pool_.heap_.await_moves() || held;
}

/// False if it was the widest already.
bool PoolState::Search::widen_effort() {
  return std::exchange(utmost_, arena::Effort::exact) != arena::Effort::exact;
}

arena::Taken PoolState::Search::from_own_lane() {
  RecordQueue done;
  const std::lock_guard lock(lane_.lock);
  lane_.collect(done, Look::quick);
  return pool_.take_cached(lane_, request_, wish_.fence_bound);
}

arena::Taken PoolState::Search::from_other_lanes() {
  const auto borrow = [&] {
    pool_.collect(Look::quick, &lane_);
    return pool_.heap_.borrow(lane_, request_, Outlook(wish_));
  };
  const arena::Taken taken = borrow();
  return taken.block == nullptr && pool_.refresh() ? borrow() : taken;
}

/// Everything that neither waits for want of memory nor touches another pool.
arena::Taken PoolState::Search::find_or_grow(bool last_resort) {
  while (true) {
    if (const arena::Taken taken = from_own_lane(); taken.block != nullptr) return taken;
    if (declined_) return {};
    if (may_hold_back_ && leave_room_for_workspaces()) continue;
    if (const arena::Taken taken = from_other_lanes(); taken.block != nullptr) return taken;
    if (request_.size > pool_.source_.tightest_cap()) return {};
    pool_.reservations.give_back();
    if (!may_hold_back_ || !keep_within_bound()) break;
  }
  if (!std::exchange(observed_, true)) {
    const arena::Demand before = pool_.demand();
    const std::uint64_t outside = pool_.reservations.committed_bytes;
    const std::uint64_t live = minus_or_zero(before.live, outside) + wish_.bytes;
    pool_.heap_.observe(request_, {live, std::max(live, minus_or_zero(before.peak_live, outside))});
  }
  const base::HeldLog held_log;
  return pool_.heap_.grow(lane_, request_, Outlook(wish_), utmost_, last_resort);
}

arena::Taken PoolState::Search::at_others_expense(bool last_resort) {
  pool_.session->reaper.drain_finished();
  const std::uint64_t enough = request_.size + request_.alignment + 2 * arena::Policy::least_step;
  for (const std::uint64_t bytes : {enough, arena::unbounded}) {
    for (const auto& sibling : pool_.siblings()) sibling->shrink(bytes);
    if (const auto taken = find_or_grow(last_resort); taken.block != nullptr) return taken;
  }
  return {};
}

// ---- A host that runs ahead of its device. These return true if they have waited. ----

/// A queued task asks for its workspace only when it runs, and cannot wait for the memory of the
/// work behind it. So that work must not take the last of the room first.
bool PoolState::Search::leave_room_for_workspaces() {
  if (pool_.options.kind != MemoryKind::device) return false;
  const DeviceMemory& memory = *pool_.memory_;
  const DriverSource& source = pool_.source_;
  std::uint64_t room = std::min(source.shared_room(), arena::size_bound);
  if (memory.default_id(MemoryKind::device) == pool_.id)
    room = std::min(room, source.budget.room());
  const std::uint64_t capacity = room + source.reserved;
  const std::uint64_t margin = std::max({64 * base::mib, memory.largest_workspace.load(),
                                         minus_or_zero(capacity, pool_.meter.peak()) / 2});
  const std::uint64_t needed = request_.size + margin;
  if (needed <= room || !pool_.could_ever_fit(wish_.bytes)) return false;

  Backlog backlog = pool_.measure_backlog();
  if (pool_.demand().live + backlog.bytes() + needed <= capacity) return false;
  pool_.stalls_.discount(backlog);
  std::erase_if(backlog.items,
                [](const auto& item) { return !item.second.stream().may_ask_for_workspace(); });
  return hold_back(backlog);
}

bool PoolState::Search::keep_within_bound() {
  const arena::Demand demand = pool_.demand();
  std::uint64_t bound = std::max(demand.peak_live, 256 * base::mib);
  bound += bound / 16;  // freeing the peak's own bytes, as they are rounded, stays within it
  if (minus_or_zero(pool_.source_.reserved, demand.live) <= bound) return false;
  Backlog backlog = pool_.measure_backlog();
  pool_.stalls_.discount(backlog);
  return backlog.bytes() > bound && hold_back(backlog);
}

bool PoolState::Search::hold_back(Backlog& backlog) {
  forget_hopeless(backlog);
  if (backlog.empty()) return false;
  may_hold_back_ = holding_back_.after_look(backlog) < 2;
  if (!may_hold_back_) return false;
  if (!wish_.options.wait) {
    declined_ = !has_moved(backlog);
    return true;
  }
  const Backlog::Outcome outcome = backlog.await(stall_time, [] {});
  if (outcome.hopeless) hopeless_.insert(*outcome.hopeless);
  if (outcome.stalled) {
    pool_.stalls_.note(backlog);
    may_hold_back_ = false;
  }
  return true;
}

// ---- Waiting for want of memory ----

void PoolState::Search::forget_hopeless(Backlog& backlog) const {
  for (const std::uint64_t id : hopeless_) backlog.items.erase(id);
}

/// False if there is nothing to wait for.
bool PoolState::Search::await_frees(bool device_is_short) {
  may_hold_back_ = false;
  if (gave_up_ || (!may_block_ && !is_workspace_)) return false;
  Backlog backlog = pool_.measure_backlog();
  if (device_is_short) {
    for (const auto& sibling : pool_.siblings()) sibling->add_to(backlog);
  }
  const bool has_more_to_try = utmost_ != arena::Effort::exact;
  if (has_more_to_try) pool_.stalls_.discount(backlog);
  forget_hopeless(backlog);
  if (backlog.empty()) return false;
  if (!wish_.options.wait) return awaiting_.after_look(backlog) < most_rounds && has_moved(backlog);

  Progress& stream = wish_.stream;
  if (is_workspace_ && !task_.timeline) task_ = {stream.shared_from_this(), wish_.fence_bound};
  const auto claim = [&] { place_.claim(device_is_short, is_workspace_ ? &task_ : nullptr); };
  claim();
  Timeout patience;
  if (has_more_to_try) patience = stall_time;
  if (is_workspace_) {
    // No marker can follow the earlier work while this operation holds up the FIFO, so a wait in
    // turns would never see it end.
    const order::Tick earlier = task_.tick - 1;
    if (stream.completed() < earlier && stream.wait_if_possible({.tick = earlier})) return true;
    patience = keep_independent(backlog);
  }
  if (backlog.empty() || awaiting_.after_look(backlog) >= most_rounds) return false;
  const Backlog::Outcome outcome = backlog.await(patience, claim);
  if (outcome.hopeless) hopeless_.insert(*outcome.hopeless);
  if (outcome.stalled && has_more_to_try) pool_.stalls_.note(backlog);
  gave_up_ = outcome.stalled && !widen_effort();
  return true;
}

/// Drops the work that follows the workspace's own operation. The clocks do not show every way in
/// which the rest may depend on it, so this returns how long that may stand still.
Timeout PoolState::Search::keep_independent(Backlog& backlog) {
  const std::vector<order::Point> other_tasks = place_.other_tasks();
  bool some_are_clear = false;
  std::erase_if(backlog.items, [&](const auto& entry) {
    const Backlog::Item& item = entry.second;
    const auto since = item.stream().follows(task_);
    if (since && *since <= item.first.tick) return true;
    // A clock keeps only the latest wait for each stream, which says nothing of earlier ones.
    const auto may_follow = [&](const order::Point& task) {
      return !task.complete() && item.stream().follows(task).has_value();
    };
    some_are_clear |= !since && std::ranges::none_of(other_tasks, may_follow);
    return false;
  });
  return some_are_clear ? 10 * stall_time : stall_time;
}

}  // namespace oarlock::detail
