// A pool's life, its statistics, and giving memory back.

#include "memory/pool/pool.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "device/stranded.hpp"

namespace oarlock::detail {
namespace {

std::atomic<std::uint64_t> last_pool_id{0};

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

PoolState::PoolState(Session& owner, PoolOptions given, bool staging)
    : id(++last_pool_id),
      recorder(given.kind == MemoryKind::device ? DeviceMemory::of(owner).recorder : nullptr),
      frees_are_plain(given.kind == MemoryKind::device && recorder == nullptr),
      is_staging(staging),
      session(owner.shared_from_this()),
      options(std::move(given)),
      memory_(std::static_pointer_cast<DeviceMemory>(owner.memory)),
      geometry_(Geometry::of(owner, options)),
      source_(owner, *memory_, options, geometry_, staging),
      heap_(source_, geometry_.shape) {}

std::shared_ptr<PoolState> PoolState::create(Session& session, PoolOptions options,
                                             CreationLock* held, bool staging) {
  check_kind(options.kind);
  const std::uint64_t guaranteed = options.guaranteed_bytes;
  const std::uint64_t initial = std::max(options.initial_bytes, guaranteed);
  if (options.limit_bytes && initial > *options.limit_bytes) {
    base::fail(ErrorCode::invalid_argument,
               "{}: a pool's {} size, {} ({} bytes), is above its limit, {} ({} bytes)",
               session.device.id, initial == guaranteed ? "guaranteed" : "initial",
               format_bytes(initial), initial, format_bytes(*options.limit_bytes),
               *options.limit_bytes);
  }
  const auto pool = std::make_shared<PoolState>(session, std::move(options), staging);
  std::shared_ptr<PoolState> handle(
      pool.get(), [kept = pool](PoolState* /*same*/) mutable { std::exchange(kept, {})->drop(); });
  pool->handles_ = handle;
  try {
    if (initial != 0 && !pool->reserve_initial(initial, held)) {
      pool->throw_out_of_memory(initial, {}, initial == guaranteed ? "guarantee" : "allocate");
    }
  } catch (const std::bad_alloc&) {
    pool->memory_->add_pool(pool);  // so that the device finds what it could not give back
    throw;
  }
  pool->source_.set_floor(std::min(guaranteed, pool->source_.reserved.load()));
  pool->memory_->add_pool(pool);
  return handle;
}

bool PoolState::reserve_initial(std::uint64_t bytes, CreationLock* held) {
  if (!could_ever_fit(bytes)) return false;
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

void PoolState::restore_floor() noexcept try {
  // A search may have given memory back to make room for itself. The last one comes here.
  const auto shortfall = [&] {
    return searches_ == 0 ? minus_or_zero(source_.floor(), source_.reserved) : 0;
  };
  const base::HeldLog held_log;
  for (bool granted = true; granted && shortfall() != 0 && !restoring_floor_.exchange(true);) {
    const std::uint64_t bytes = shortfall();
    try {
      granted = bytes == 0 || heap_.stock_up(bytes);
    } catch (const std::exception&) {  // other pools still cannot take it
      granted = false;
    }
    restoring_floor_ = false;
    if (dropped_) give_back_idle(0);
  }
} catch (const std::bad_alloc&) {
  put_off(nullptr);
}

std::string PoolState::describe() const {
  return options.name.empty() ? "an unnamed pool" : "pool " + base::quoted(options.name);
}

std::vector<std::shared_ptr<PoolState>> PoolState::siblings() {
  auto pools = memory_->pools();
  std::erase_if(pools, [&](const auto& pool) {
    return pool.get() == this ||
           (pool->options.kind != options.kind && !session->device.host_memory);
  });
  return pools;
}

std::uint64_t PoolState::live_buffers() {
  std::uint64_t count = 0;
  for_each_lane(Stop(heap_), [&](const PoolLane& lane) { count += lane.live; });
  return count;
}

arena::Demand PoolState::demand() {
  if (const Stop stop(heap_, Stop::Reach::one); !meter.divided()) {
    return {meter.in_use(), meter.peak()};
  }
  const Stop stop(heap_);
  if (stop.lane_count() > arena::Roster::most_near) meter.gather();  // so the next is cheap
  return {meter.in_use(), meter.peak()};
}

bool PoolState::has_lanes() { return Stop(heap_, Stop::Reach::one).lane_count() != 0; }

PoolStats PoolState::stats() {
  RecordQueue done;
  Backlog backlog;
  reservations.add_to(backlog);
  shareables.add_to(backlog);
  const Stop stop(heap_);
  PoolStats stats{.in_use_bytes = meter.in_use(),
                  .peak_in_use_bytes = meter.peak(),
                  .reserved_bytes = std::max(source_.reserved.load(), source_.floor()),
                  .allocations = meter.additions(),
                  .driver_allocations = source_.driver_allocations,
                  .refusals = refusals_,
                  .driver_pieces = source_.driver_pieces};
  stats.peak_reserved_bytes = std::max(stats.reserved_bytes, source_.peak_reserved.load());
  for_each_lane(stop, [&](PoolLane& lane) {
    lane.collect(done, Look::thorough);
    lane.add_to(backlog, Look::thorough);
  });
  stats.pending_bytes = backlog.bytes();
  stats.largest_free_bytes = heap_.largest_free(stop);
  return stats;
}

void PoolState::reset_peaks() {
  const Stop stop(heap_);
  meter.reset_peak();
  source_.peak_reserved = source_.reserved.load();
}

void PoolState::shrink(std::uint64_t bytes, bool below_floor) {
  const base::HeldLog held_log;
  resume_departures();
  whole_backlog().poll();
  collect(Look::thorough);
  reservations.give_back();
  heap_.shrink(bytes, Outlook(), below_floor ? arena::unbounded : source_.above_floor());
  restore_floor();
}

void PoolState::give_back_idle(std::uint64_t keep_bytes) {
  const base::HeldLog held_log;
  collect(Look::thorough);
  reservations.give_back();
  heap_.trim(keep_bytes, Outlook(), source_.above_floor());
  restore_floor();
  if (tracing()) trace_use();
}

void PoolState::trace_use(std::uint64_t leaving) noexcept {
  const UseWatcher watcher = use_watcher;
  if (watcher == nullptr) return;
  try {
    watcher(session->device,
            options.name.empty() ? "pool " + std::to_string(id) : "pool " + options.name,
            demand().live - leaving, source_.reserved);
  } catch (const std::bad_alloc&) {  // the trace lacks one sample
  }
}

void PoolState::trim(std::uint64_t keep_bytes) {
  resume_departures();
  if (inside_task()) {
    whole_backlog().poll();
  } else {
    session->reaper.drain_finished();
    for (const order::Point& point : whole_backlog().last_points()) {
      Progress::of(point).wait_if_possible({.tick = point.tick, .interruptible = true});
    }
    session->reaper.drain_finished();
  }
  // A driver may wait for all of its work before it takes memory back.
  if (stranded::any(&session->device.backend)) return;
  give_back_idle(keep_bytes);
  // The program has no other handle on that pinned memory.
  if (memory_->default_id(MemoryKind::host) == id) memory_->shrink_staging();
}

}  // namespace oarlock::detail
