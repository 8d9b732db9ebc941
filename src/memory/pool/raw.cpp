#include "memory/pool/raw.hpp"

#include <bit>

#include "memory/claims.hpp"

namespace oarlock::detail {

RawBuffers::Entry::~Entry() {
  for (const auto& other : others) Internal::record(buffer)->note_use(*other, other->frontier());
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

bool RawBuffers::record_stream(void* address, const std::shared_ptr<Progress>& handle) {
  Shard& shard = shard_of(address);
  std::unique_lock lock(shard.lock);
  const auto found = shard.entries.find(address);
  if (found == shard.entries.end()) return false;
  Entry& entry = found->second;
  const View view = entry.buffer;
  if (Internal::record(view)->stream == handle.get()) return true;
  if (std::ranges::find(entry.others, handle) != entry.others.end()) return true;
  // The free notes the uses, and must not need memory for that. Nothing else can name the buffer.
  Internal::record(view)->uses.reserve(std::bit_ceil(entry.others.size() + 1));
  entry.others.push_back(handle);
  lock.unlock();
  Claims claims;
  claims.add({view}, "record_stream");
  claims.follow_previous_owners(*handle);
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

}  // namespace oarlock::detail
