#include "memory/pool/device_memory.hpp"

#include "memory/pool/pool.hpp"
#include "memory/pool/recorder.hpp"

namespace oarlock::detail {

DeviceMemory::DeviceMemory(Session& session)
    : session_(session),
      settings_(MemorySettings::read(session.limits.total_bytes,
                                     session.device.backend.name() != "cpu")) {
  if (!settings_.record_path.empty()) {
    recorder = &Recorder::of(settings_.record_path, session.device.id);
  }
  if (session.device.host_memory && session.limits.total_bytes != 0) {
    machine.set_cap(session.limits.total_bytes);
  }
  apply_rules();
}

void DeviceMemory::apply_rules() {
  const std::lock_guard lock(mutex_);
  const MemoryRules& rules = session_.device.memory_rules;
  limit_ = rules.limit.value_or(settings_.limit_bytes.value_or(arena::unbounded));
  reserve_ = rules.reserve.value_or(settings_.reserve_bytes);
  const std::uint64_t total = session_.limits.total_bytes;
  budget.set_cap(std::min(limit(), total != 0 ? minus_or_zero(total, reserve_) : arena::unbounded));
}

void DeviceMemory::set_limit(std::optional<std::uint64_t> bytes) {
  {
    const std::lock_guard lock(mutex_);
    session_.device.memory_rules.limit = bytes.value_or(arena::unbounded);
  }
  apply_rules();
  repay();
}

void DeviceMemory::set_reserve(std::uint64_t bytes) {
  {
    const std::lock_guard lock(mutex_);
    session_.device.memory_rules.reserve = bytes;
  }
  apply_rules();
  repay();
}

void DeviceMemory::repay() {
  const auto debt = [&] { return minus_or_zero(budget.charged(), budget.cap()); };
  for (const auto& pool : pools()) {
    if (debt() != 0 && pool->options.kind == MemoryKind::device) pool->shrink(debt());
  }
  overdrawn_ = debt() != 0;
}

std::optional<std::uint64_t> DeviceMemory::driver_free() {
  auto now = driver::sized<OarlockBackendMemoryInfo>();
  if (session_.driver.try_call(&OarlockBackend::query_memory, &now) && now.free_bytes_known != 0) {
    return now.free_bytes;
  }
  if (session_.limits.total_bytes == 0) return std::nullopt;
  return minus_or_zero(session_.limits.total_bytes, budget.charged());
}

void DeviceMemory::resume_departures() {
  if (!has_put_off) return;
  const auto all = pools();
  has_put_off = false;
  for (const auto& pool : all) pool->resume_departures();
}

MemoryInfo DeviceMemory::info() {
  resume_departures();
  session_.reaper.drain_finished();
  const OarlockBackendMemoryInfo& limits = session_.limits;
  const std::optional<std::uint64_t> free = driver_free();
  MemoryInfo info{.driver_total_bytes = limits.total_bytes,
                  .driver_free_bytes = free.value_or(0),
                  .reserved_bytes = budget.charged()};
  if (const std::uint64_t cap = budget.cap(); cap != arena::unbounded) info.total_bytes = cap;
  info.available_bytes =
      std::min(minus_or_zero(info.total_bytes, info.reserved_bytes), machine.room());
  if (free) info.available_bytes = std::min(info.available_bytes, minus_or_zero(*free, reserve_));
  info.max_allocation_bytes = limits.max_allocation_bytes != 0
                                  ? Geometry::of(session_, {.virtual_memory = false}).max_bytes
                                  : limits.total_bytes;
  const arena::Shape shape = Geometry::of(session_, {}).shape;
  info.granularity_bytes = shape.page_bytes != 0 ? shape.page_bytes : shape.granule_bytes;
  if (session_.device.has(Feature::virtual_memory)) info.page_bytes = limits.page_bytes;
  return info;
}

std::optional<Pool> DeviceMemory::existing_default(Use use) {
  const std::lock_guard lock(mutex_);
  return defaults_[use.index];
}

Pool DeviceMemory::default_pool(Use use) {
  if (const auto pool = existing_default(use)) return *pool;
  std::unique_lock creating(creation_mutex_);
  if (const auto pool = existing_default(use)) return *pool;
  const bool is_staging = use.index == staging.index;
  PoolOptions options{.name = is_staging ? "staging" : "default host", .kind = MemoryKind::host};
  if (use.index == Use(MemoryKind::device).index) {
    options = settings_.default_pool(settings_.fraction ? info().available_bytes : 0);
  }
  try {
    const Pool made =
        Internal::wrap<Pool>(PoolState::create(session_, options, &creating, is_staging));
    const std::lock_guard lock(mutex_);
    std::optional<Pool>& pool = defaults_[use.index];
    if (!pool) {  // another thread may have made or set one meanwhile
      pool = made;
      default_ids_[use.index] = Internal::state(made)->id;
    }
    return *pool;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    if (const auto pool = existing_default(use)) return *pool;
    base::fail(error.code(), "{}: {}", settings_.initial_source, error.what());
  }
}

void DeviceMemory::set_default_pool(Use use, std::optional<Pool> pool) {
  const std::lock_guard lock(mutex_);
  default_ids_[use.index] = pool ? Internal::state(*pool)->id : arena::unbounded;
  defaults_[use.index].swap(pool);  // the old one is dropped after the lock
}

void DeviceMemory::shrink_staging() {
  if (const auto pool = existing_default(staging)) Internal::state(*pool)->shrink(arena::unbounded);
}

void DeviceMemory::add_pool(const std::shared_ptr<PoolState>& pool) noexcept {
  const base::MustNotFail it_may_hold_memory;
  const std::lock_guard lock(mutex_);
  if (pools_.size() == pools_.capacity()) {
    std::erase_if(pools_, [](const auto& known) { return known.expired(); });
    pools_.reserve(2 * pools_.size());
  }
  pools_.push_back(pool);
}

std::vector<std::shared_ptr<PoolState>> DeviceMemory::pools() {
  std::vector<std::shared_ptr<PoolState>> alive;
  const std::lock_guard lock(mutex_);
  alive.reserve(pools_.size());
  for (const auto& known : pools_) {
    if (auto pool = known.lock()) alive.push_back(std::move(pool));
  }
  return alive;
}

std::shared_ptr<SessionMemory> open_memory(Session& session) {
  return std::make_shared<DeviceMemory>(session);
}

std::vector<std::string> DeviceMemory::held() {
  std::vector<std::string> held;
  for (const auto& pool : pools()) {
    const long own_handles = pool->is_staging || default_id(pool->options.kind) == pool->id ? 1 : 0;
    if (const std::uint64_t buffers = pool->live_buffers(); buffers != 0) {
      held.push_back(
          base::format("{} buffer{} from {}", buffers, buffers == 1 ? "" : "s", pool->describe()));
    } else if (pool->handle_count() > own_handles) {
      held.push_back(pool->describe());
    }
  }
  return held;
}

bool release_caches(Session& session) {
  DeviceMemory& memory = DeviceMemory::of(session);
  const std::uint64_t before = memory.budget.charged();
  for (const auto& pool : memory.pools()) {
    if (pool->options.kind == MemoryKind::device) pool->shrink(arena::unbounded);
  }
  return memory.budget.charged() < before;
}

void DeviceMemory::trim() {
  for (const auto& pool : pools()) pool->trim(0);
}

bool DeviceMemory::close() noexcept try {
  for (const Use use : {Use(MemoryKind::device), Use(MemoryKind::host), staging}) {
    set_default_pool(use, {});
  }
  resume_departures();
  for (const auto& pool : pools()) {
    while (const int departures = pool->departures) pool->departures.wait(departures);
    session_.reaper.drain_finished();
    if (pool->has_lanes()) return false;
    pool->give_back_idle(0);
    if (!pool->reservations.all().empty()) return false;
  }
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace oarlock::detail
