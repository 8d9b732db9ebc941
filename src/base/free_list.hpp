#pragma once

#include <cstddef>
#include <mutex>
#include <new>
#include <utility>

#include "base/locks.hpp"
#include "base/process.hpp"

namespace oarlock::base {

struct FreeNode {
  FreeNode* next_free = nullptr;
  FreeNode* next_batch = nullptr;
  std::size_t batch_size = 0;
};

/// Spare objects of one kind, kept by thread and passed between threads in batches.
/// `Kind::discard(node)` is called for those beyond `Kind::most_spare`.
template <class Kind>
class FreeList {
 public:
  /// Null when there is none.
  static FreeNode* take() noexcept {
    Local& mine = local;
    if (mine.head == nullptr && !refill(mine)) return nullptr;
    --mine.count;
    return std::exchange(mine.head, mine.head->next_free);
  }

  static void give(FreeNode* node) noexcept {
    Local& mine = local;
    if (mine.count >= mine.capacity) return overflow(mine, node);
    node->next_free = std::exchange(mine.head, node);
    ++mine.count;
  }

 private:
  static constexpr std::size_t batch = 64;

  struct Local {
    FreeNode* head = nullptr;
    std::size_t count = 0;
    std::size_t capacity = 0;  // 0 until the thread's exit is watched, and after it
    bool exited = false;
  };
  struct Shared {
    SpinMutex<Rank::free_list> lock;
    FreeNode* batches = nullptr;
    std::size_t count = 0;
  };
  struct ExitWatch {
    ~ExitWatch() {
      local.capacity = 0;
      local.exited = true;
      flush(local);
    }
  };

  static void watch_exit(Local& mine) noexcept {
    if (mine.capacity != 0 || mine.exited) return;
    static thread_local ExitWatch watch;
    mine.capacity = batch;
  }

  [[gnu::noinline]] static bool refill(Local& mine) noexcept {
    watch_exit(mine);
    Shared& all = *shared;
    const std::lock_guard lock(all.lock);
    if (mine.exited || all.batches == nullptr) return false;
    mine.head = std::exchange(all.batches, all.batches->next_batch);
    mine.count = mine.head->batch_size;
    all.count -= mine.count;
    return true;
  }

  [[gnu::noinline]] static void overflow(Local& mine, FreeNode* node) noexcept {
    watch_exit(mine);
    flush(mine);
    node->next_free = nullptr;
    mine.head = node;
    mine.count = 1;
    if (mine.exited) flush(mine);
  }

  static void flush(Local& mine) noexcept {
    FreeNode* head = std::exchange(mine.head, nullptr);
    if (head == nullptr) return;
    head->batch_size = std::exchange(mine.count, 0);
    Shared& all = *shared;
    if (const std::lock_guard lock(all.lock); all.count < Kind::most_spare) {
      all.count += head->batch_size;
      head->next_batch = std::exchange(all.batches, head);
      return;
    }
    while (head != nullptr) Kind::discard(std::exchange(head, head->next_free));
  }

  static inline constinit thread_local Local local{};
  static inline constinit PerProcess<Shared> shared{};
};

/// Raw blocks of one size, for objects that are made and dropped at a high rate.
template <std::size_t Bytes>
struct BlockCache {
  static constexpr std::size_t most_spare = 16384;
#ifdef __SANITIZE_ADDRESS__
  static constexpr bool caching = false;  // so that a use after free is seen
#else
  static constexpr bool caching = true;
#endif

  static void* allocate() {
    void* block = caching ? FreeList<BlockCache>::take() : nullptr;
    return block != nullptr ? block : base::allocate(Bytes);
  }
  static void deallocate(void* block) noexcept {
    if (!caching) return base::deallocate(block, Bytes);
    FreeList<BlockCache>::give(::new (block) FreeNode);
  }
  static void discard(FreeNode* node) noexcept { base::deallocate(node, Bytes); }
};

/// For std::allocate_shared.
template <class T>
struct CachingAllocator {
  using value_type = T;

  CachingAllocator() = default;
  template <class Other>
  CachingAllocator(const CachingAllocator<Other>& /*other*/) noexcept {}
  T* allocate(std::size_t /*one*/) { return static_cast<T*>(BlockCache<sizeof(T)>::allocate()); }
  void deallocate(T* block, std::size_t /*one*/) noexcept {
    BlockCache<sizeof(T)>::deallocate(block);
  }
  bool operator==(const CachingAllocator&) const = default;
};

}  // namespace oarlock::base
