#include "memory/pool/raw.hpp"

#include "memory/claims.hpp"

namespace oarlock::detail {

RawBuffers::Entry::~Entry() {
  for (const auto& other : others) {
    Internal::record(buffer)->note_use(*other, other->frontier());
    Internal::record(buffer)->unpin();
  }
}

RawBuffers::Shard& RawBuffers::shard_of(void* address) noexcept {
  const std::uint64_t mixed = reinterpret_cast<std::uintptr_t>(address) * 0x9e3779b97f4a7c15ULL;
  return shards_[(mixed >> 32) % shards_.size()];
}

void RawBuffers::keep(void* address, Buffer buffer) {
  Shard& shard = shard_of(address);
  const std::lock_guard lock(shard.lock);
  Entry& entry = shard.entries[address];
  try {
    if (shard.by_address) shard.by_address->emplace(address, buffer);
  } catch (...) {
    shard.entries.erase(address);
    throw;
  }
  entry.buffer = std::move(buffer);
}

bool RawBuffers::record_stream(void* address, const std::shared_ptr<Progress>& handle) {
  Shard& shard = shard_of(address);
  Claims claims;
  std::unique_lock lock(shard.lock);
  auto found = shard.entries.find(address);
  if (found == shard.entries.end()) return false;
  Entry& entry = found->second;
  const View view = entry.buffer;
  if (Internal::record(view)->stream == handle.get()) return true;
  if (std::ranges::find(entry.others, handle) != entry.others.end()) return true;
  BufferRecord& record = claims.add({view}, "record_stream").record();
  lock.unlock();
  // The free notes the uses, and must not need memory for that. This makes room for one for each
  // pin, and so does any other work that names the buffer.
  claims.follow_previous_owners(*handle);
  lock.lock();
  found = shard.entries.find(address);
  if (found == shard.entries.end()) return false;
  found->second.others.push_back(handle);
  static_cast<void>(record.try_pin(Internal::generation(view)));  // the entry has its Buffer
  return true;
}

bool RawBuffers::free(void* address) {
  Shard& shard = shard_of(address);
  std::unique_lock lock(shard.lock);
  const auto entry = shard.entries.extract(address);
  if (shard.by_address) shard.by_address->erase(address);
  lock.unlock();
  return !entry.empty();
}

std::optional<View> RawBuffers::find(const void* address, std::size_t bytes) {
  for (Shard& shard : shards_) {
    const std::lock_guard lock(shard.lock);
    if (!shard.by_address) {
      std::map<const void*, View> sorted;
      for (const auto& [start, entry] : shard.entries) sorted.emplace(start, entry.buffer);
      shard.by_address = std::move(sorted);
    }
    const auto after = shard.by_address->upper_bound(address);
    if (after == shard.by_address->begin()) continue;
    const auto& [start, whole] = *std::prev(after);
    const std::size_t offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(start);
    if (offset < whole.size() && bytes <= whole.size() - offset) return whole.slice(offset, bytes);
  }
  return std::nullopt;
}

void RawBuffers::clear() noexcept {
  for (Shard& shard : shards_) {
    shard.by_address.reset();
    shard.entries.clear();
  }
}

}  // namespace oarlock::detail
