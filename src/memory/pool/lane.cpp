#include "memory/pool/lane.hpp"

#include "memory/pool/pool.hpp"
#include "memory/pool/recorder.hpp"

namespace oarlock::detail {
namespace {

arena::Block* block_of(const BufferRecord& record) {
  return static_cast<arena::Block*>(record.block);
}

}  // namespace

void delete_lanes(Progress& stream) noexcept {
  for (PoolLane* lane = stream.lanes; lane != nullptr;) delete std::exchange(lane, lane->next);
}

PoolLane& PoolLane::claim(Progress& stream) {
  std::atomic<PoolLane*>& first = stream.lanes;
  for (PoolLane* lane = first; lane != nullptr; lane = lane->next) {
    if (!lane->claimed.exchange(true)) return *lane;
  }
  auto* lane = new PoolLane;
  lane->next = first;
  while (!first.compare_exchange_weak(lane->next, lane)) {
  }
  return *lane;
}

/// The tick of this lane's stream from which it may use a freed buffer's memory, if there is one.
std::optional<order::Tick> PoolLane::reusable_from(const BufferRecord& freed) const noexcept {
  // The host writes to host memory at once, so no order among streams makes that safe.
  const bool by_order = pool->options.kind == MemoryKind::device;
  order::Tick from = 0;
  const auto follows = [&](const order::Point& point) {
    if (point.complete()) return true;
    if (!by_order) return false;
    const auto since = point.timeline == stream ? point.tick : stream->follows(point);
    from = std::max(from, since.value_or(0));
    return since.has_value();
  };
  if (freed.stream->completed() < freed.fence) {
    if (freed.stream != stream.get() && freed.stream->adopted()) return std::nullopt;
    // The point borrows the stream, which the buffer's lane keeps alive.
    if (!follows({{std::shared_ptr<void>(), freed.stream}, freed.fence})) return std::nullopt;
  }
  if (!std::all_of(freed.uses.begin(), freed.uses.end(), follows)) return std::nullopt;
  return from;
}

inline void PoolLane::free_block(const BufferRecord& freed, order::Tick tick) noexcept {
  free(block_of(freed), tick, stream->completed(), live);
}

void PoolLane::release(BufferRecord& record, order::Tick tick) noexcept {
  if (pool->recorder != nullptr) [[unlikely]] {
    pool->recorder->freed(record);
  }
  if (tracing()) [[unlikely]] {
    pool->trace_use(record.size);
  }
  std::optional<order::Tick> from = tick;
  if (!record.uses.empty() || pool->options.kind != MemoryKind::device) {
    record.fence = tick;
    from = reusable_from(record);
  }
  const bool waits = !from && record.block != nullptr;
  if (!waits) record.clear();

  lock.lock();
  pool->meter.remove(share, record.size);
  if (waits) {
    block_of(record)->owner = nullptr;
    waiting_.push(record);
  } else if (record.block != nullptr) {
    free_block(record, *from);
  }
  BufferRecord* const surplus = waits ? nullptr : std::exchange(spare, &record);
  const bool was_last = --live == 0 && serves(0);
  if (was_last) ++pool->departures;
  lock.unlock();

  if (surplus != nullptr) surplus->recycle();
  if (was_last) depart();
}

void PoolLane::collect(RecordQueue& done, PoolLane* asker) {
  if (waiting_.empty()) return;
  for (std::size_t left = waiting_.size(); left != 0; --left) {
    BufferRecord& freed = waiting_.pop();
    if (const auto own_tick = reusable_from(freed)) {
      free_block(freed, *own_tick);
    } else if (const auto tick = asker != nullptr ? asker->reusable_from(freed) : std::nullopt) {
      const arena::SizeClass size_class = arena::Request{block_of(freed)->size}.size_class();
      asker->arena(size_class)
          .add(arena(size_class).remove(block_of(freed)), *tick, asker->stream->completed());
    } else {
      waiting_.push(freed);
      continue;
    }
    done.push(freed);
  }
  settle();
}

void PoolLane::add_pending(std::vector<order::Point>& points) {
  settle();
  const auto add = [&](const order::Point& point) {
    if (point.complete()) return;
    order::note_use(points, *point.timeline, point.tick, [&] { return point.timeline; });
  };
  for (const arena::Arena& each : arenas) add({stream, each.last_tick()});
  waiting_.for_each([&](const BufferRecord& freed) {
    add({stream, freed.fence});
    std::for_each(freed.uses.begin(), freed.uses.end(), add);
  });
}

bool PoolLane::close() noexcept {
  if (open_in.exchange(0) == 0 || live != 0) return false;
  ++pool->departures;
  return true;
}

void PoolLane::depart() noexcept {
  std::vector<order::Point> pending;
  {
    const std::lock_guard held(lock);
    add_pending(pending);
  }
  // The copies keep the pool, this lane and the reaper alive, however soon the lane is detached.
  const std::shared_ptr<PoolState> leaving = pool;
  leaving->session->reaper.add(std::move(pending),
                               [this, leaving, owner = stream] { leaving->detach(*this); });
  if (--leaving->departures == 0) leaving->departures.notify_all();
}

void close_lanes(Progress& stream) noexcept {
  for (PoolLane* lane = stream.lanes; lane != nullptr; lane = lane->next) {
    std::unique_lock lock(lane->lock);
    const bool departs = lane->close();
    lock.unlock();
    if (departs) lane->depart();
  }
}

}  // namespace oarlock::detail
