// The Buffer behind each of PyTorch's allocations. PyTorch knows memory only by its address.
#pragma once

#include "reuse.hpp"

namespace oarlock::pytorch {

struct Block {
  Buffer buffer;
  const std::byte* address = nullptr;
  Tenancy tenancy{};  ///< Pinned memory has no home: PyTorch's allocator for it waits for copies.
  bool registered = false;  ///< The script's own memory, which it has pinned in place.

  [[nodiscard]] bool pinned() const { return tenancy.home == nullptr; }
  [[nodiscard]] std::size_t offset_of(const void* inside) const {
    return static_cast<const std::byte*>(inside) - address;
  }
};

class BlockMap {
 public:
  /// For the stream `home`, or for the host if that is null.
  void* add(Buffer buffer, const Queue* home, bool registered = false) {
    auto* address = buffer.data<std::byte>();
    std::vector<Buffer> stale;  // registered memory that the script has freed
    const Lock lock(state_mutex);
    for (auto old = by_address_.lower_bound(address);
         old != by_address_.end() && old->first < address + buffer.size();
         old = by_address_.erase(old)) {
      TORCH_CHECK(old->second.registered, "this memory is oarlock's already");
      stale.push_back(std::move(old->second.buffer));
    }
    Tenancy tenancy = home != nullptr ? reuse_model.allocate(*home, buffer.size()) : Tenancy();
    by_address_.emplace(address, Block{std::move(buffer), address, std::move(tenancy), registered});
    return address;
  }

  void remove(const void* address) {
    if (setup.forked) return;
    decltype(by_address_)::node_type node;
    bool in_use = false;
    {
      const Lock lock(state_mutex);
      node = by_address_.extract(static_cast<const std::byte*>(address));
      if (node.empty() || node.mapped().pinned()) return;
      in_use = node.mapped().tenancy.is_in_use_elsewhere();
    }
    const SourceLine where = in_use ? script.line() : SourceLine();
    const Lock lock(state_mutex);
    reuse_model.free(node.mapped().tenancy, node.mapped().buffer.size(), where);
  }

  /// The one that holds the address, or null. It lasts for as long as a tensor holds it.
  Block* find(const void* address) {
    if (setup.forked) return nullptr;
    const Lock lock(state_mutex);
    auto found = by_address_.upper_bound(static_cast<const std::byte*>(address));
    if (found == by_address_.begin()) return nullptr;
    Block& block = (--found)->second;
    return block.offset_of(address) < block.buffer.size() ? &block : nullptr;
  }
  Block* find_pinned(const void* address) {
    Block* block = find(address);
    return block != nullptr && block->pinned() ? block : nullptr;
  }

  void record_stream(const void* address, const c10::Stream& stream) {
    const Queue& queue = queues.of(stream);
    Block* block = find(address);
    const Lock lock(state_mutex);
    if (block != nullptr) block->tenancy.record(queue);
  }

 private:
  std::map<const std::byte*, Block> by_address_;
};

inline BlockMap& blocks = *new BlockMap;

}  // namespace oarlock::pytorch
