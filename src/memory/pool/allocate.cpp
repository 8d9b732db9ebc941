// Allocation. What a stream's own lane cannot serve at once goes to a Search.

#include "memory/pool/pool.hpp"
#include "memory/pool/recorder.hpp"
#include "memory/pool/search.hpp"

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

}  // namespace

inline arena::Request PoolState::request_for(const Wish& wish) const {
  return {arena::align_up(wish.bytes + geometry_.padding, geometry_.alignment),
          std::max<std::uint64_t>(wish.options.alignment, geometry_.alignment)};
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
  if (wish.options.shareable) return nullptr;
  const std::lock_guard lock(lane->lock);
  if (!lane->serves(pool_id)) return nullptr;
  PoolState& pool = *lane->pool;
  const bool ordinary_size = wish.bytes - 1 < pool.geometry_.max_bytes;
  if (!ordinary_size || pool.recorder != nullptr || !pool.memory_->at_ease()) return nullptr;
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
  if (wish.options.shareable) shareables.check_possible();
  if (wish.bytes > geometry_.max_bytes) return refuse();
  if (recorder != nullptr) recorder->open();
  if (memory_->overdrawn()) memory_->repay();

  PoolLane& lane = lane_for(wish.stream);
  FreshRecord record(&BufferRecord::take());
  describe_wish(*record, wish);
  arena::Taken taken;
  Shareables::Taken shareable;
  if (wish.options.shareable) {
    shareable = shareables.take(wish, *record);
    if (!shareable) return refuse();
  } else if (wish.bytes != 0) {
    taken = Search(*this, lane, request_for(wish), wish).run();
    if (taken.block == nullptr) return refuse();
  }
  std::unique_lock lock(lane.lock);
  hand_out(lane, *record, taken);
  const bool counted = meter.can_add(lane.share, wish.bytes);
  if (counted) meter.add(lane.share, wish.bytes);
  lock.unlock();
  if (shareable) shareables.attach(std::move(shareable), *record);
  if (!counted) {
    const Stop stop(heap_);
    meter.add_and_review(lane.share, wish.bytes);
  }
  try {
    if (recorder != nullptr) recorder->allocated(*record);
  } catch (...) {
    const Buffer dropped = record.release()->own();
    throw;
  }
  if (tracing()) trace_use();
  return record.release();
}

BufferRecord* PoolState::refuse() noexcept {
  ++refusals_;
  return nullptr;
}

/// Whether the limits leave room for `bytes` beside the buffers that are live now.
bool PoolState::could_ever_fit(std::uint64_t bytes) {
  std::uint64_t same_kind = demand().live;
  if (bytes > minus_or_zero(source_.budget.cap(), same_kind)) return false;
  std::uint64_t other_kind = 0;
  for (const auto& sibling : siblings()) {
    if (sibling->is_staging) continue;
    (sibling->options.kind == options.kind ? same_kind : other_kind) += sibling->claimed_bytes();
  }
  return bytes <= minus_or_zero(source_.device_cap(), same_kind) &&
         bytes <= minus_or_zero(source_.machine_cap(), same_kind + other_kind);
}

Buffer allocate_or_throw(PoolState& pool, const Wish& wish) {
  BufferRecord* record = pool.allocate(wish);
  if (record == nullptr) pool.throw_out_of_memory(wish.bytes, wish.options);
  return record->own();
}

Buffer allocate_workspace(Progress& stream, std::size_t bytes, order::Tick running) {
  Buffer buffer = allocate_from_default(MemoryKind::device,
                                        {stream, bytes, {.label = "workspace"}, running, true});
  raise_to(DeviceMemory::of(stream.session()).largest_workspace, bytes);
  return buffer;
}

Buffer allocate_staging(Progress& stream, std::size_t bytes) {
  return allocate_from_default(DeviceMemory::staging, {stream, bytes, {.label = "staging"}});
}

}  // namespace oarlock::detail
