#pragma once

#include <array>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "memory/buffer_record.hpp"

namespace oarlock::detail {

/// The buffers of one pool that the program knows by address alone.
class RawBuffers {
 public:
  void keep(void* address, Buffer buffer);
  /// These two return false for an address that is not kept.
  bool record_stream(void* address, const std::shared_ptr<Progress>& handle);
  bool free(void* address);
  std::optional<View> find(const void* address, std::size_t bytes);
  void clear() noexcept;

 private:
  struct Entry {
    Entry() = default;
    Entry(Entry&&) = default;
    ~Entry();

    Buffer buffer;
    std::vector<std::shared_ptr<Progress>> others;  // handles, each with a pin for its use
  };
  struct Shard {
    base::SpinMutex<base::Rank::fields> lock;
    std::unordered_map<void*, Entry> entries;
    /// Made by the first find(), so that allocator hooks that never ask do not pay for it.
    std::optional<std::map<const void*, View>> by_address;
  };

  Shard& shard_of(void* address) noexcept;

  std::array<Shard, 8> shards_;
};

}  // namespace oarlock::detail
