#include "runtime/pool/raw.hpp"

#include "base/format.hpp"
#include "runtime/claims.hpp"
#include "runtime/pool/pool.hpp"

namespace oarlock {
namespace detail {

RawBuffers::Entry::~Entry() {
  for (const Stream& other : others) {
    StreamState& stream = *Internal::state(other);
    BufferRecord& record = *Internal::record(buffer);
    const order::Tick tick = stream.frontier();
    const std::lock_guard lock(record.lock);
    order::note_use(record.uses, stream, tick, [&] { return stream.shared_from_this(); });
  }
}

RawBuffers::Shard& RawBuffers::shard_of(void* address) noexcept {
  const std::uint64_t mixed = reinterpret_cast<std::uintptr_t>(address) * 0x9e3779b97f4a7c15ULL;
  return shards_[(mixed >> 32) % shards_.size()];
}

void RawBuffers::keep(void* address, Buffer buffer) {
  Shard& shard = shard_of(address);
  const std::lock_guard lock(shard.lock);
  shard.entries[address].buffer = std::move(buffer);
}

bool RawBuffers::record_stream(void* address, const Stream& stream) {
  StreamState& state = StreamState::of(stream);
  state.catch_up_if_behind();
  Shard& shard = shard_of(address);
  std::unique_lock lock(shard.lock);
  const auto found = shard.entries.find(address);
  if (found == shard.entries.end()) return false;
  Entry& entry = found->second;
  const View view = entry.buffer;
  if (Internal::record(view)->stream == &state) return true;
  if (std::ranges::find(entry.others, stream) != entry.others.end()) return true;
  entry.others.push_back(stream);
  lock.unlock();
  Claims claims;
  claims.add({view}, "record_stream");
  claims.follow_previous_owners(state);
  state.catch_up_if_behind();
  return true;
}

bool RawBuffers::free(void* address) {
  Shard& shard = shard_of(address);
  std::unique_lock lock(shard.lock);
  const auto entry = shard.entries.extract(address);
  lock.unlock();
  return !entry.empty();
}

void RawBuffers::clear() noexcept {
  for (Shard& shard : shards_) shard.entries.clear();
}

namespace {

[[noreturn]] void throw_not_live(const PoolState& pool, const void* address) {
  base::fail(
      ErrorCode::invalid_argument,
      "{}: {} has no live allocation at {}; pass what its allocate_raw gave, and free it once",
      pool.session->device.id, pool.describe(), address);
}

}  // namespace
}  // namespace detail

void* Pool::allocate_raw(const Stream& stream, std::size_t bytes, AllocateOptions options) const {
  Buffer buffer = allocate(stream, bytes, options);
  if (bytes == 0) return nullptr;
  void* address = buffer.data();
  state_->raw.keep(address, std::move(buffer));
  return address;
}

void Pool::record_stream(void* address, const Stream& stream) const {
  state_->session->check_process();
  if (address != nullptr && !state_->raw.record_stream(address, stream)) {
    detail::throw_not_live(*state_, address);
  }
}

void Pool::free_raw(void* address) const {
  if (address == nullptr || state_->session->inherited()) return;
  if (!state_->raw.free(address)) detail::throw_not_live(*state_, address);
}

}  // namespace oarlock
