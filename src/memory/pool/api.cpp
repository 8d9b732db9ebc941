// Pool, and Device's memory functions. Allocation takes a Stream, so it is in ops/allocate.cpp.

#include <oarlock/pool.hpp>

#include "base/format.hpp"
#include "memory/pool/pool.hpp"

namespace oarlock {
namespace {

detail::Lease open_for_memory(Device device) {
  detail::Lease session = detail::Internal::state(device).open();
  session->check_process();
  return session;
}

/// Holds the device open.
std::shared_ptr<detail::DeviceMemory> open_memory_of(Device device) {
  const detail::Lease session = open_for_memory(device);
  return {session, &detail::DeviceMemory::of(*session)};
}

detail::PoolState& in_this_process(detail::PoolState& pool) {
  pool.session->check_process();
  return pool;
}

}  // namespace

Pool::Pool(Device device, PoolOptions options)
    : Handle(detail::PoolState::create(*open_for_memory(device), std::move(options))) {}

Device Pool::device() const { return detail::Internal::wrap(state_->session->device); }
const PoolOptions& Pool::options() const { return state_->options; }
PoolStats Pool::stats() const { return in_this_process(*state_).stats(); }
void Pool::reset_peaks() const { in_this_process(*state_).reset_peaks(); }
void Pool::trim(std::uint64_t keep_bytes) const { in_this_process(*state_).trim(keep_bytes); }
std::vector<LabelUsage> Pool::usage() const { return in_this_process(*state_).usage(); }

std::optional<View> Pool::find_raw(const void* address, std::size_t bytes) const {
  return in_this_process(*state_).raw.find(address, bytes);
}

std::vector<Pool> Device::pools() const {
  std::vector<Pool> pools;
  const auto memory = open_memory_of(*this);
  for (const auto& pool : memory->pools()) {
    auto handle = pool->is_staging ? nullptr : pool->handle();
    if (handle) pools.push_back(detail::Internal::wrap<Pool>(std::move(handle)));
  }
  return pools;
}

MemoryInfo Device::memory() const { return open_memory_of(*this)->info(); }

void Device::set_memory_limit(std::optional<std::uint64_t> bytes) const {
  open_memory_of(*this)->set_limit(bytes);
}

void Device::set_memory_reserve(std::uint64_t bytes) const {
  open_memory_of(*this)->set_reserve(bytes);
}

Pool Device::pool(MemoryKind kind) const {
  detail::check_kind(kind);
  return open_memory_of(*this)->default_pool(kind);
}

void Device::set_pool(Pool pool) const {  // NOLINT(performance-unnecessary-value-param)
  const detail::PoolState& state = in_this_process(*detail::Internal::state(pool));
  if (pool.device() != *this) {
    base::fail(ErrorCode::invalid_argument,
               "{}: {} is on {}, so it cannot be this device's default", id(), state.describe(),
               pool.device().id());
  }
  open_memory_of(*this)->set_default_pool(state.options.kind, pool);
}

}  // namespace oarlock
