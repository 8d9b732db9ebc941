// A pool's lanes: their coming and going, and looks at all of them.

#include <bit>

#include "memory/pool/pool.hpp"

namespace oarlock::detail {

PoolLane& PoolState::lane_for(Progress& stream) {
  if (PoolLane* lane = PoolLane::find(stream, id)) return *lane;
  const std::lock_guard attaching(attach_mutex_);
  const auto [known, is_new] = lanes_.try_emplace(stream.id());
  PoolLane*& lane = known->second;
  if (!is_new) {
    lane->move_to_front(stream);
    return *lane;
  }
  try {
    lane = &PoolLane::claim(stream);
    const Stop stop(heap_, Stop::Reach::one, lane);
    meter.join(lane->share);
    try {
      heap_.add_lane(*lane, stop);
    } catch (...) {
      meter.leave(lane->share);
      throw;
    }
    lane->pool = shared_from_this();
    lane->stream = stream.shared_from_this();
    lane->open_in = id;
  } catch (...) {
    if (lane != nullptr) lane->vacate(stream);
    lanes_.erase(known);
    throw;
  }
  return *lane;
}

void PoolState::drop() noexcept {
  if (session->inherited()) return;
  raw.clear();
  dropped_ = true;
  source_.set_floor(0);
  PoolLane* departing = nullptr;
  for_each_lane(Stop(heap_), [&](PoolLane& lane) {
    if (lane.close()) lane.next_departing = std::exchange(departing, &lane);
  });
  while (departing != nullptr) std::exchange(departing, departing->next_departing)->depart();
  session->reaper.add({}, [self = shared_from_this()] { self->give_back_after_drop(); });
}

void PoolState::give_back_after_drop() noexcept try {
  give_back_idle(0);
} catch (const std::bad_alloc&) {
  put_off(nullptr);
}

void PoolState::detach(PoolLane& lane) noexcept {
  std::shared_ptr<Progress> stream;
  bool may_give_back = false;
  try {
    RecordQueue done;
    const std::lock_guard attaching(attach_mutex_);
    const Stop stop(heap_, Stop::Reach::one, &lane);
    lane.collect(done, Look::thorough);
    heap_.remove_lane(lane, stop);
    meter.leave(lane.share);
    lanes_.erase(lane.stream->id());
    stream = std::move(lane.stream);
    lane.pool = nullptr;  // the caller has a copy
    // Giving back looks at every lane, so with many it is done as their number halves.
    const std::size_t left = stop.lane_count();
    may_give_back = left <= arena::Roster::most_near || std::has_single_bit(left);
  } catch (const std::bad_alloc&) {
    return put_off(&lane);
  }
  lane.vacate(*stream);
  if (dropped_ && may_give_back) give_back_after_drop();
}

void PoolState::put_off(PoolLane* lane) noexcept {
  const std::lock_guard attaching(attach_mutex_);
  if (lane != nullptr) lane->next_departing = std::exchange(put_off_, lane);
  kept_ = shared_from_this();
  memory_->has_put_off = true;
}

void PoolState::resume_departures() noexcept {
  std::unique_lock attaching(attach_mutex_);
  PoolLane* departing = std::exchange(put_off_, nullptr);
  const std::shared_ptr<PoolState> kept = std::move(kept_);
  attaching.unlock();
  while (departing != nullptr) {
    ++departures;
    std::exchange(departing, departing->next_departing)->depart();
  }
  if (kept && dropped_) give_back_after_drop();
}

void PoolState::sweep(PoolLane& lane, RecordQueue& done) {
  lane.collect(done, Look::quick);
  heap_.sweep(lane, lane.stream->completed(), lane.has_waiting());
  if (!lane.serves(0)) return;
  for (arena::Arena& each : lane.arenas) each.shed();
}

void PoolState::put_away(PoolLane& lane) noexcept try {
  RecordQueue done;
  const Stop stop(heap_, Stop::Reach::one, &lane);
  if (lane.pool.get() == this) sweep(lane, done);  // its last buffer may have gone meanwhile
} catch (const std::bad_alloc&) {                  // it keeps what it has until a later sweep
}

void PoolState::collect(Look look, PoolLane* asker) {
  RecordQueue done;
  for_each_lane(Stop(heap_, look == Look::quick ? Stop::Reach::near : Stop::Reach::all, asker),
                [&](PoolLane& lane) { lane.collect(done, look, asker); });
}

bool PoolState::refresh() {
  RecordQueue done;
  Backlog backlog;
  bool swept = shareables.collect();
  heap_.for_each_due([&](arena::Lane& due) {
    auto& lane = static_cast<PoolLane&>(due);
    sweep(lane, done);
    if (lane.has_waiting() || lane.has_free()) lane.add_to(backlog, Look::quick);
    swept = true;
  });
  for_each_lane(Stop(heap_, Stop::Reach::near),
                [&](PoolLane& lane) { lane.add_to(backlog, Look::quick); });
  backlog.poll();
  return swept || !backlog.empty();
}

void PoolState::add_to(Backlog& backlog) {
  reservations.add_to(backlog);
  shareables.add_to(backlog);
  RecordQueue done;
  for_each_lane(Stop(heap_), [&](PoolLane& lane) {
    lane.collect(done, Look::thorough);
    lane.add_to(backlog, Look::thorough);
  });
}

Backlog PoolState::measure_backlog() {
  Backlog backlog;
  add_to(backlog);
  return backlog;
}

Backlog PoolState::whole_backlog() {
  Backlog backlog;
  reservations.add_to(backlog);
  shareables.add_to(backlog);
  for_each_lane(Stop(heap_), [&](PoolLane& lane) { lane.add_all_to(backlog); });
  return backlog;
}

}  // namespace oarlock::detail
