// Allocation, from the cached case to the last resort.

#include <bit>
#include <chrono>

#include "base/log.hpp"
#include "memory/pool/pool.hpp"
#include "memory/pool/recorder.hpp"

namespace oarlock::detail {
namespace {

struct Recycle {
  void operator()(BufferRecord* record) const noexcept { record->recycle(); }
};
using FreshRecord = std::unique_ptr<BufferRecord, Recycle>;

inline void describe_wish(BufferRecord& record, const Wish& wish) {
  record.size = wish.bytes;
  record.stream = &wish.stream;
  if (!wish.options.label.empty()) {
    record.label = wish.options.label;
  } else if (!record.label.empty()) {
    record.label.clear();
  }
}

bool valid_alignment(std::uint64_t alignment) {
  return (alignment & (alignment - 1)) == 0 && alignment <= arena::Regions::max_alignment;
}

/// Waits until any of the streams comes further, and drops the points that need no more waiting
/// for. It takes them in turn, since one may be held up by the very thread that is waiting.
void await_progress(std::vector<order::Point>& pending) {
  using namespace std::chrono_literals;
  const auto progress = [&] {
    order::Tick sum = 0;
    for (const order::Point& point : pending) sum += point.timeline->completed();
    return sum;
  };
  const auto complete = &order::Point::complete;
  const order::Tick before = progress();
  for (std::chrono::nanoseconds turn = 1ms;
       progress() == before && std::ranges::none_of(pending, complete);
       turn = std::min<std::chrono::nanoseconds>(2 * turn, 16ms)) {
    for (order::Point& point : pending) {
      Progress& stream = Progress::of(point);
      const WaitResult result = stream.wait({.tick = point.tick,
                                             .deadline = base::Deadline(turn),
                                             .ends_on_loss = true,
                                             .interruptible = true});
      if (result == WaitResult::timed_out) continue;
      if (result == WaitResult::interrupted) base::throw_interrupted(stream.describe());
      point.tick = 0;  // it is reached, or no amount of waiting here will reach it
      break;
    }
  }
  std::erase_if(pending, std::mem_fn(complete));
}

}  // namespace

inline arena::Request PoolState::request_for(const Wish& wish) const {
  return {arena::align_up(wish.bytes + geometry_.padding, geometry_.alignment),
          std::max<std::uint64_t>(wish.options.alignment, geometry_.alignment)};
}

/// Hold the lane's lock.
[[gnu::always_inline]] inline arena::Taken PoolState::take_cached(PoolLane& lane,
                                                                  arena::Request request,
                                                                  order::Tick fence_bound) {
  const arena::Taken taken = heap_.allocate(lane, request);
  if (taken.fence < fence_bound) [[likely]] {
    return taken;
  }
  lane.free(taken.block, taken.fence, lane.stream->completed(), 0);
  return {};
}

/// Hold the lane's lock.
inline void PoolState::hand_out(PoolLane& lane, BufferRecord& record,
                                arena::Taken taken) const noexcept {
  record.source = &lane;
  record.block = taken.block;
  record.fence = taken.fence;
  if (taken.block != nullptr) {
    record.location = DriverSource::locate(heap_.region_of(*taken.block), taken.block->address);
    taken.block->owner = &record;
  } else {
    record.location = source_.nowhere();
  }
  ++lane.live;
}

BufferRecord* PoolState::allocate_cached(std::uint64_t pool_id, const Wish& wish) {
  PoolLane* lane = PoolLane::find(wish.stream, pool_id);
  if (lane == nullptr || !valid_alignment(wish.options.alignment)) return nullptr;
  const std::lock_guard lock(lane->lock);
  if (!lane->serves(pool_id)) return nullptr;
  PoolState& pool = *lane->pool;
  const bool ordinary_size = wish.bytes - 1 < pool.geometry_.max_bytes;
  if (!ordinary_size || pool.recorder != nullptr || pool.memory_->overdrawn()) return nullptr;
  if (tracing() || !pool.meter.can_add(lane->share, wish.bytes)) return nullptr;
  if (lane->spare == nullptr) lane->spare = &BufferRecord::take();
  describe_wish(*lane->spare, wish);
  const arena::Taken taken = pool.take_cached(*lane, pool.request_for(wish), wish.fence_bound);
  if (taken.block == nullptr) return nullptr;
  pool.hand_out(*lane, *lane->spare, taken);
  pool.meter.add(lane->share, wish.bytes);
  return std::exchange(lane->spare, nullptr);
}

BufferRecord* PoolState::allocate(const Wish& wish) {
  session->check_process();
  if (options.kind == MemoryKind::device && &wish.stream.session() != session.get()) {
    base::fail(ErrorCode::invalid_argument,
               "{}: {} cannot allocate for {}; use a stream of the pool's own device",
               session->device.id, describe(), wish.stream.describe());
  }
  if (!valid_alignment(wish.options.alignment)) {
    base::fail(ErrorCode::invalid_argument,
               "{}: the alignment must be a power of two, at most {}, and {} is not",
               session->device.id, format_bytes(arena::Regions::max_alignment),
               wish.options.alignment);
  }
  if (const Error* fault = session->driver.lost()) throw Error(*fault);
  if (wish.bytes > geometry_.max_bytes) return nullptr;
  if (recorder != nullptr) recorder->open();
  if (memory_->overdrawn()) memory_->repay();

  PoolLane& lane = lane_for(wish.stream);
  FreshRecord record(&BufferRecord::take());
  describe_wish(*record, wish);
  arena::Taken taken;
  if (wish.bytes != 0) {
    taken = find_by_any_means(lane, request_for(wish), wish);
    if (taken.block == nullptr) return nullptr;
  }
  std::unique_lock lock(lane.lock);
  hand_out(lane, *record, taken);
  const bool counted = meter.can_add(lane.share, wish.bytes);
  if (counted) meter.add(lane.share, wish.bytes);
  lock.unlock();
  if (!counted) {
    const arena::Heap::Stop stop(heap_);
    meter.add_and_review(lane.share, wish.bytes);
  }
  if (recorder != nullptr) recorder->allocated(*record);
  if (tracing()) trace_use();
  return record.release();
}

/// Everything that neither waits nor touches another pool.
arena::Taken PoolState::find_or_grow(PoolLane& lane, arena::Request request, const Wish& wish) {
  arena::Taken taken;
  const auto from_own_lane = [&] {
    RecordQueue done;
    const std::lock_guard lock(lane.lock);
    lane.collect(done);
    taken = take_cached(lane, request, wish.fence_bound);
    return taken.block != nullptr;
  };
  if (from_own_lane()) return taken;

  const Outlook outlook(wish);
  const auto from_any_lane = [&] {
    collect(&lane);
    taken = heap_.borrow(lane, request, outlook);
    return taken.block != nullptr;
  };
  if (from_any_lane() || (poll_pending() && from_any_lane())) return taken;
  if (request.size > std::min(source_.budget.cap(), device_cap())) return {};
  const arena::Demand before = demand();
  const std::uint64_t live = before.live + wish.bytes;
  const base::HeldLog held_log;
  return heap_.grow(lane, request, outlook, {live, std::max(live, before.peak_live)});
}

arena::Taken PoolState::grow_at_others_expense(PoolLane& lane, arena::Request request,
                                               const Wish& wish) {
  session->reaper.drain_finished();
  const std::uint64_t enough = request.size + request.alignment + 2 * arena::Policy::least_step;
  for (const std::uint64_t bytes : {enough, arena::unbounded}) {
    for (const auto& sibling : siblings()) sibling->shrink(bytes);
    if (const auto taken = find_or_grow(lane, request, wish); taken.block != nullptr) return taken;
  }
  return {};
}

std::uint64_t PoolState::device_cap() const {
  return options.kind == MemoryKind::device ? memory_->budget.cap() : arena::unbounded;
}

/// Whether the limits leave room for `bytes` beside the buffers that are live now.
bool PoolState::could_ever_fit(std::uint64_t bytes) {
  std::uint64_t held = demand().live;
  if (bytes > minus_or_zero(source_.budget.cap(), held)) return false;
  for (const auto& sibling : siblings()) held += sibling->demand().live;
  return bytes <= minus_or_zero(device_cap(), held);
}

arena::Taken PoolState::find_by_any_means(PoolLane& lane, arena::Request request,
                                          const Wish& wish) {
  const bool may_wait = !inside_task() && wish.fence_bound == order::never;
  std::vector<order::Point> pending;
  // Other threads may take what this one waited for, so it tries a few times, but not for ever.
  for (int rounds_left = 8;;) {
    const std::uint64_t refusals = source_.device_refusals;
    const std::uint64_t moves = heap_.moves();
    arena::Taken taken = find_or_grow(lane, request, wish);
    if (taken.block != nullptr || !could_ever_fit(wish.bytes)) return taken;
    const bool device_is_short = source_.device_refusals != refusals;
    if (device_is_short) taken = grow_at_others_expense(lane, request, wish);
    if (taken.block != nullptr) return taken;

    if (pending.empty()) {
      if (rounds_left-- == 0) return {};
      if (may_wait) add_pending(pending);
      if (may_wait && device_is_short) {
        for (const auto& sibling : siblings()) sibling->add_pending(pending);
      }
    }
    if (!pending.empty()) {
      await_progress(pending);
    } else if (!heap_.await_moves(moves)) {
      rounds_left = 0;  // one more look, for what completed since the last
    }
  }
}

Buffer allocate_or_throw(PoolState& pool, const Wish& wish) {
  BufferRecord* record = pool.allocate(wish);
  if (record == nullptr) pool.throw_out_of_memory(wish.bytes, wish.options.label);
  return record->own();
}

Buffer allocate_workspace(Progress& stream, std::size_t bytes, order::Tick running) {
  return allocate_from_default(MemoryKind::device,
                               {stream, bytes, {.label = "workspace"}, running});
}

Buffer allocate_staging(Progress& stream, std::size_t bytes) {
  return allocate_from_default(MemoryKind::host, {stream, bytes, {.label = "staging"}});
}

}  // namespace oarlock::detail
