#include "memory/pool/lane.hpp"

#include "memory/pool/pool.hpp"
#include "memory/pool/recorder.hpp"

namespace oarlock::detail {
namespace {

arena::Block* block_of(const BufferRecord& record) {
  return static_cast<arena::Block*>(record.block);
}

std::size_t most_streams(Look look) { return look == Look::quick ? 32 : SIZE_MAX; }

}  // namespace

void delete_lanes(Progress& stream) noexcept {
  for (PoolLane* lane = stream.lanes; lane != nullptr;) delete std::exchange(lane, lane->next_);
}

PoolLane& PoolLane::claim(Progress& stream) {
  std::unique_lock held(stream.lanes_lock);
  PoolLane* lane = stream.vacant_lanes;
  if (lane != nullptr) stream.vacant_lanes = lane->next_vacant_;
  held.unlock();
  if (lane == nullptr) lane = new PoolLane;
  lane->move_to_front(stream);
  return *lane;
}

void PoolLane::vacate(Progress& owner) noexcept {
  const std::lock_guard held(owner.lanes_lock);
  next_vacant_ = std::exchange(owner.vacant_lanes, this);
}

void PoolLane::move_to_front(Progress& owner) noexcept {
  const std::lock_guard held(owner.lanes_lock);
  PoolLane* const first = owner.lanes;
  if (first == this) return;
  PoolLane* const next = next_;
  if (previous_ != nullptr) previous_->next_ = next;
  if (next != nullptr) next->previous_ = previous_;
  if (first != nullptr) first->previous_ = this;
  previous_ = nullptr;
  next_ = first;
  owner.lanes = this;
}

/// The tick from which this lane's stream comes after that one of `other`.
std::optional<order::Tick> PoolLane::follows(Progress& other, order::Tick tick) const noexcept {
  if (other.completed() >= tick) return 0;
  // The host writes to host memory at once, so no order among streams makes that safe.
  if (pool->options.kind != MemoryKind::device) return std::nullopt;
  // The point borrows the stream, which the caller keeps alive.
  return stream->follows({{std::shared_ptr<void>(), &other}, tick});
}

PoolLane::Verdict PoolLane::judge(const BufferRecord& freed) const noexcept {
  std::optional<order::Tick> from = follows(*freed.stream, freed.fence);
  // The clocks know nothing of what an adopted stream's owner puts in its queue.
  const bool foreign = freed.stream != stream.get() && freed.stream->adopted();
  if (!from || (foreign && *from != 0)) return {freed.fence, freed.stream};
  for (const order::Point& use : freed.uses) {
    const auto since = follows(Progress::of(use), use.tick);
    if (!since) return {use.tick, &Progress::of(use)};
    from = std::max(*from, *since);
  }
  return {*from};
}

/// The end of each free. It lets go of the lock.
inline void PoolLane::count_out(std::unique_lock<decltype(lock)>& held,
                                BufferRecord* surplus) noexcept {
  const bool was_last = --live == 0 && serves(0);
  if (was_last) ++pool->departures;
  held.unlock();
  if (surplus != nullptr) surplus->recycle();
  if (was_last) depart();
}

void PoolLane::count_out() noexcept {
  std::unique_lock held(lock);
  count_out(held, nullptr);
}

void PoolLane::release(BufferRecord& record, order::Tick tick) noexcept {
  if (!record.uses.empty() || !pool->frees_are_plain || tracing()) [[unlikely]] {
    return release_with_care(record, tick);
  }
  std::unique_lock held(lock);
  if (serves(0) || record.block == nullptr) [[unlikely]] {
    held.unlock();
    return release_with_care(record, tick);
  }
  record.clear();
  pool->meter.remove(share, record.size);
  free(block_of(record), tick, stream->completed(), live);
  count_out(held, std::exchange(spare, &record));
}

void PoolLane::release_with_care(BufferRecord& record, order::Tick tick) noexcept {
  if (pool->recorder != nullptr) pool->recorder->freed(record);
  if (tracing()) pool->trace_use(record.size);
  record.fence = tick;
  const Verdict verdict = judge(record);
  if (verdict.awaited == nullptr || record.block == nullptr) {
    record.clear();
    record.fence = verdict.tick;
  }

  std::unique_lock held(lock);
  pool->meter.remove(share, record.size);
  if (record.block != nullptr && (verdict.awaited != nullptr || serves(0))) {
    block_of(record)->owner = nullptr;
    unfiled_.push(record);
    stir();
    return count_out(held, nullptr);
  }
  if (record.block != nullptr) free(block_of(record), verdict.tick, stream->completed(), live);
  count_out(held, std::exchange(spare, &record));
}

/// Frees a waiting block into `destination`, if that lane's stream may reuse it.
bool PoolLane::place(BufferRecord& freed, PoolLane& destination, RecordQueue& done) {
  const Verdict verdict = destination.judge(freed);
  if (verdict.awaited != nullptr) return false;
  const arena::SizeClass size_class = arena::Request{block_of(freed)->size}.size_class();
  arena::Arena& to = destination.arena(size_class);
  const order::Tick completed = destination.stream->completed();
  if (&destination == this) {
    to.prepare(0);
    to.free(block_of(freed), verdict.tick, completed);
  } else {
    to.prepare(arena::Arena::blocks_to_add);
    to.add(arena(size_class).remove(block_of(freed)), verdict.tick, completed);
  }
  done.push(freed);
  return true;
}

void PoolLane::collect(RecordQueue& done, Look look, PoolLane* asker) {
  if (!has_waiting()) return;
  settle();
  const auto file_all = [&] {
    while (!unfiled_.empty()) {
      BufferRecord& freed = unfiled_.front();
      const Verdict verdict = judge(freed);
      if (verdict.awaited != nullptr) {
        filed_.file(*verdict.awaited, {verdict.tick, &freed, block_of(freed)->size});
        unfiled_.pop();
      } else {
        arena(arena::Request{block_of(freed)->size}.size_class()).prepare(0);
        place(unfiled_.pop(), *this, done);
      }
    }
  };
  file_all();
  filed_.offer(most_streams(look), [&](Progress& awaited, const PendingFrees::Free& free) {
    if (!follows(awaited, free.tick)) {
      return asker != nullptr && asker != this && place(*free.record, *asker, done);
    }
    unfiled_.push(*free.record);  // it may still wait for another stream
    return true;
  });
  file_all();
}

void PoolLane::add_to(Backlog& backlog, Look look) {
  filed_.add_to(backlog, most_streams(look));
  const order::Tick completed = stream->completed();
  for (const arena::Arena& each : arenas) {
    if (each.last_tick() <= completed) continue;
    if (look == Look::quick) {
      backlog.add(*stream, each.last_tick(), each.last_tick());
      continue;
    }
    order::Tick first = order::never, last = 0;
    std::uint64_t bytes = 0;
    each.for_each_free([&](const arena::Block* block) {
      if (block->tick <= completed) return;
      first = std::min(first, block->tick);
      last = std::max(last, block->tick);
      bytes += block->busy().size();
    });
    if (bytes != 0) backlog.add(*stream, first, last, bytes);
  }
}

void PoolLane::add_all_to(Backlog& backlog) {
  settle();
  const auto add = [&](Progress& awaited, order::Tick tick) {
    if (awaited.completed() < tick) backlog.add(awaited, tick, tick);
  };
  for (const arena::Arena& each : arenas) add(*stream, each.last_tick());
  const auto add_record = [&](const BufferRecord& freed) {
    add(*stream, freed.fence);
    for (const order::Point& use : freed.uses) add(Progress::of(use), use.tick);
  };
  unfiled_.for_each(add_record);
  filed_.for_each(add_record);
}

bool PoolLane::close() noexcept {
  if (open_in.exchange(0) == 0 || live != 0) return false;
  ++pool->departures;
  return true;
}

void PoolLane::depart() noexcept {
  // The copies keep the pool, this lane and the reaper alive, however soon the lane is detached.
  const std::shared_ptr<PoolState> leaving = pool;
  try {
    Backlog backlog;
    {
      const std::lock_guard held(lock);
      add_all_to(backlog);
    }
    leaving->session->reaper.add(backlog.last_points(),
                                 [this, leaving, owner = stream] { leaving->detach(*this); });
  } catch (const std::bad_alloc&) {
    leaving->put_off(this);
  }
  if (--leaving->departures == 0) leaving->departures.notify_all();
}

void close_lanes(Progress& stream) noexcept {
  for (PoolLane* lane = stream.lanes; lane != nullptr; lane = lane->next_) {
    std::unique_lock lock(lane->lock);
    const std::shared_ptr<PoolState> pool = lane->serves(0) ? nullptr : lane->pool;
    const bool departs = lane->close();
    lock.unlock();
    if (departs) {
      lane->depart();
    } else if (pool) {
      pool->put_away(*lane);
    }
  }
}

}  // namespace oarlock::detail
