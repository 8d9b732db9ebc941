#pragma once

#include <array>
#include <atomic>
#include <list>
#include <utility>

#include "arena/arena.hpp"
#include "arena/policy.hpp"
#include "arena/shelf.hpp"
#include "base/locks.hpp"

namespace oarlock::arena {

/// The part of a heap that one stream allocates from and frees to. Hold `lock` for every call.
///
/// It puts off three kinds of free, for speed. Call settle() before looking into the arenas.
class Lane {
 public:
  base::SpinMutex<base::Rank::lane> lock;

  /// In constant time. `max_shared` is as for Arena::allocate.
  Taken allocate(Request request, std::uint64_t max_shared) {
    if (request.size <= Shelf::largest) {
      if (Block* block = shelf_.take(request.size, request.alignment)) return {block, block->tick};
    }
    if (undone_.block != nullptr) {
      if (request.size == last_size_ && request.alignment == last_alignment_)
        return {std::exchange(undone_.block, nullptr), undone_.tick};
      finish(undone_);
    }
    Arena& from = arena(request.size_class());
    Taken taken = from.allocate(request.size, request.alignment, max_shared);
    if (taken.block == nullptr) [[unlikely]] {
      settle();
      taken = from.allocate(request.size, request.alignment, max_shared);
    }
    last_taken_ = taken.block;
    last_size_ = request.size;
    last_alignment_ = request.alignment;
    return taken;
  }

  /// `live_blocks` tells whether the lane's blocks still fit in the processor's caches.
  void free(Block* block, Tick tick, Tick completed, std::uint64_t live_blocks) noexcept {
    completed_ = completed;
    stir();
    if (block->size <= Shelf::largest && shelf_.put(block, tick > completed ? tick : 0)) return;
    if (block == last_taken_) {
      undone_ = {block, tick};
      return;
    }
    finish(undone_);
    last_taken_ = nullptr;
    Freed freed{block, tick};
    if (live_blocks > 4096) [[unlikely]] {
      exchange_with_prefetched(freed);
    }
    finish(freed);
  }

  /// Tells the heap, if it has stopped looking at this lane, that memory has been freed here.
  void stir() noexcept {
    if (stirred_ == nullptr) [[likely]] {
      return;
    }
    std::atomic<Lane*>& first = *std::exchange(stirred_, nullptr);
    next_stirred_ = first.load();
    while (!first.compare_exchange_weak(next_stirred_, this)) {
    }
  }

  /// Leaves the shelf, which another stream's ordinary request would empty at a cost to both.
  void settle_lightly() noexcept {
    finish(undone_);
    last_taken_ = nullptr;
    for (Freed& freed : prefetching_) finish(freed);
  }
  void settle() noexcept {
    settle_lightly();
    shelf_.clear(
        [&](Block* block) { arena(SizeClass::small).free(block, block->tick, completed_); });
  }

  bool has_free() const noexcept { return arenas[0].has_free() || arenas[1].has_free(); }
  Arena& arena(SizeClass size_class) { return arenas[static_cast<int>(size_class)]; }

 private:
  friend class Roster;

  struct Freed {
    Block* block = nullptr;
    Tick tick = 0;
  };

  void finish(Freed& freed) noexcept {
    if (Block* block = std::exchange(freed.block, nullptr)) {
      arena(Request{block->size}.size_class()).free(block, freed.tick, completed_);
    }
  }

  /// A free chases pointers from a block to its neighbours, and on to theirs in their bins. Taking
  /// one step for each of three frees hides the cache misses.
  void exchange_with_prefetched(Freed& freed) noexcept {
    __builtin_prefetch(freed.block, 1);
    for (Freed& stage : prefetching_) std::swap(stage, freed);
    if (const Block* block = prefetching_[1].block) {
      __builtin_prefetch(block->before, 1);
      __builtin_prefetch(block->after, 1);
    }
    if (const Block* block = prefetching_[2].block) {
      for (const Block* neighbour : {block->before, block->after}) {
        if (!neighbour->is_free()) continue;
        __builtin_prefetch(neighbour->link, 1);
        __builtin_prefetch(neighbour->next, 1);
        __builtin_prefetch(neighbour->after, 1);
      }
    }
  }

  // A free that only undoes the last allocation. The same request would get the same block again,
  // so it is spared the merging and the splitting.
  Freed undone_;
  std::uint64_t last_size_ = 0;
  Block* last_taken_ = nullptr;
  Tick completed_ = 0;
  std::uint64_t last_alignment_ = 0;
  std::atomic<Lane*>* stirred_ = nullptr;  // the roster's stack, while the lane is quiet
  std::array<Freed, 3> prefetching_{};
  Shelf shelf_;

  // The roster's.
  Lane* next_stirred_ = nullptr;
  std::list<Lane*>* list_ = nullptr;
  std::list<Lane*>::iterator place_{};

 public:
  std::array<Arena, 2> arenas;
};

}  // namespace oarlock::arena
