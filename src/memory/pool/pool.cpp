// A pool's life, its statistics, and giving memory back.

#include "memory/pool/pool.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "device/stranded.hpp"

namespace oarlock::detail {
namespace {

std::atomic<std::uint64_t> last_pool_id{0};

template <class Visit>
void for_each_lane(const arena::Heap::Stop& stop, Visit&& visit) {
  for (arena::Lane* lane : stop.lanes()) visit(static_cast<PoolLane&>(*lane));
}

}  // namespace

void check_kind(MemoryKind kind) {
  if (kind == MemoryKind::device || kind == MemoryKind::host) return;
  base::fail(ErrorCode::invalid_argument, "{} is not a MemoryKind; use device or host",
             static_cast<int>(kind));
}

arena::Horizon PoolState::Outlook::horizon(const arena::Lane& lane) const {
  const Progress& owner = *static_cast<const PoolLane&>(lane).stream;
  arena::Horizon horizon{.completed = owner.completed()};
  if (&owner == asker_) {
    horizon.followed = fence_bound_ - 1;
  } else if (const auto entry = order::Clock::find(clock_, owner)) {
    // The clocks know nothing of what an adopted stream's owner puts in its queue.
    if (!owner.adopted() && entry->since < fence_bound_) {
      horizon.followed = entry->point.tick;
      horizon.fence = entry->since;
    }
  }
  return horizon;
}

PoolState::PoolState(Session& owner, PoolOptions given)
    : id(++last_pool_id),
      recorder(given.kind == MemoryKind::device ? DeviceMemory::of(owner).recorder : nullptr),
      session(owner.shared_from_this()),
      options(std::move(given)),
      memory_(std::static_pointer_cast<DeviceMemory>(owner.memory)),
      geometry_(Geometry::of(owner, options)),
      source_(owner, *memory_, options, geometry_),
      heap_(source_, geometry_.shape) {}

std::shared_ptr<PoolState> PoolState::create(Session& session, PoolOptions options,
                                             CreationLock* held) {
  check_kind(options.kind);
  const std::uint64_t initial = options.initial_bytes;
  if (options.limit_bytes && initial > *options.limit_bytes) {
    base::fail(ErrorCode::invalid_argument,
               "{}: a pool's initial size, {} ({} bytes), is above its limit, {} ({} bytes)",
               session.device.id, format_bytes(initial), initial,
               format_bytes(*options.limit_bytes), *options.limit_bytes);
  }
  const auto pool = std::make_shared<PoolState>(session, std::move(options));
  std::shared_ptr<PoolState> handle(
      pool.get(), [kept = pool](PoolState* /*same*/) mutable { std::exchange(kept, {})->drop(); });
  pool->handles_ = handle;
  if (initial != 0 && !pool->reserve_initial(held)) pool->throw_out_of_memory(initial, {});
  pool->memory_->add_pool(pool);
  return handle;
}

bool PoolState::reserve_initial(CreationLock* held) {
  if (!could_ever_fit(options.initial_bytes)) return false;
  try {
    if (heap_.reserve_initial()) return true;
    give_back_idle(0);
    if (held != nullptr) held->unlock();
    for (const auto& sibling : siblings()) sibling->trim(0);
    if (held != nullptr) held->lock();
    if (heap_.reserve_initial()) return true;
  } catch (...) {
    give_back_idle(0);
    throw;
  }
  give_back_idle(0);
  return false;
}

void PoolState::drop() noexcept {
  if (session->inherited()) return;
  raw.clear();
  dropped_ = true;
  std::vector<PoolLane*> departing;
  for_each_lane(arena::Heap::Stop(heap_), [&](PoolLane& lane) {
    if (lane.close()) departing.push_back(&lane);
  });
  for (PoolLane* lane : departing) lane->depart();
  session->reaper.add({}, [self = shared_from_this()] { self->give_back_idle(0); });
}

PoolLane& PoolState::lane_for(Progress& stream) {
  if (PoolLane* lane = PoolLane::find(stream, id)) return *lane;
  const std::lock_guard attaching(attach_mutex_);
  if (PoolLane* lane = PoolLane::find(stream, id)) return *lane;
  PoolLane& lane = PoolLane::claim(stream);
  lane.pool = shared_from_this();
  lane.stream = stream.shared_from_this();
  {
    const arena::Heap::Stop stop(heap_);
    meter.join(lane.share);
    heap_.add_lane(lane, stop);
  }
  lane.open_in = id;
  return lane;
}

void PoolState::detach(PoolLane& lane) {
  {
    RecordQueue done;
    const arena::Heap::Stop stop(heap_);
    lane.collect(done);
    meter.leave(lane.share);
    heap_.remove_lane(lane, stop);
  }
  lane.pool = nullptr;
  lane.stream = nullptr;
  lane.claimed = false;
  if (dropped_) give_back_idle(0);
}

std::string PoolState::describe() const {
  return options.name.empty() ? "an unnamed pool" : "pool " + base::quoted(options.name);
}

std::vector<std::shared_ptr<PoolState>> PoolState::siblings() {
  auto pools = memory_->pools();
  std::erase_if(pools, [&](const auto& pool) {
    return pool.get() == this || pool->options.kind != options.kind;
  });
  return pools;
}

std::uint64_t PoolState::live_buffers() {
  std::uint64_t count = 0;
  for_each_lane(arena::Heap::Stop(heap_), [&](const PoolLane& lane) { count += lane.live; });
  return count;
}

arena::Demand PoolState::demand() {
  const arena::Heap::Stop stop(heap_);
  return {meter.in_use(), meter.peak()};
}

bool PoolState::has_lanes() { return !arena::Heap::Stop(heap_).lanes().empty(); }

PoolStats PoolState::stats() {
  RecordQueue done;
  const arena::Heap::Stop stop(heap_);
  PoolStats stats{.in_use_bytes = meter.in_use(),
                  .peak_in_use_bytes = meter.peak(),
                  .reserved_bytes = source_.reserved,
                  .allocations = meter.additions(),
                  .driver_allocations = source_.driver_allocations};
  stats.peak_reserved_bytes = std::max(stats.reserved_bytes, source_.peak_reserved.load());
  for_each_lane(stop, [&](PoolLane& lane) { lane.collect(done); });
  stats.largest_free_bytes = heap_.largest_free(stop);
  return stats;
}

void PoolState::reset_peaks() {
  const arena::Heap::Stop stop(heap_);
  meter.reset_peak();
  source_.peak_reserved = source_.reserved.load();
}

void PoolState::collect(PoolLane* asker) {
  RecordQueue done;
  for_each_lane(arena::Heap::Stop(heap_), [&](PoolLane& lane) { lane.collect(done, asker); });
}

void PoolState::add_pending(std::vector<order::Point>& points) {
  for_each_lane(arena::Heap::Stop(heap_), [&](PoolLane& lane) { lane.add_pending(points); });
}

bool PoolState::poll_pending() {
  std::vector<order::Point> pending;
  add_pending(pending);
  for (const order::Point& point : pending) Progress::of(point).poll(point.tick);
  return !pending.empty();
}

void PoolState::shrink(std::uint64_t bytes) {
  const base::HeldLog held_log;
  poll_pending();
  collect();
  heap_.shrink(bytes, Outlook());
}

void PoolState::give_back_idle(std::uint64_t keep_bytes) {
  const base::HeldLog held_log;
  collect();
  heap_.trim(keep_bytes, Outlook());
  if (tracing()) trace_use();
}

void PoolState::trace_use(std::uint64_t leaving) noexcept {
  const UseWatcher watcher = use_watcher;
  if (watcher == nullptr) return;
  watcher(session->device,
          options.name.empty() ? "pool " + std::to_string(id) : "pool " + options.name,
          demand().live - leaving, source_.reserved);
}

void PoolState::trim(std::uint64_t keep_bytes) {
  if (inside_task()) {
    poll_pending();
  } else {
    session->reaper.drain_finished();
    std::vector<order::Point> pending;
    add_pending(pending);
    for (const order::Point& point : pending) {
      Progress::of(point).wait_if_possible({.tick = point.tick, .interruptible = true});
    }
    session->reaper.drain_finished();
  }
  // A driver may wait for all of its work before it takes memory back.
  if (!stranded::any(&session->device.backend)) give_back_idle(keep_bytes);
}

}  // namespace oarlock::detail
