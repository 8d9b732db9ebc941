#pragma once

#include <memory>
#include <vector>

#include "arena/bins.hpp"
#include "arena/block.hpp"
#include "arena/edges.hpp"

namespace oarlock::arena {

inline bool nearly_fills(std::uint64_t size, std::uint64_t space) {
  return space - size <= size / 16;
}

struct Taken {
  Block* block = nullptr;  // null when nothing fits
  Tick fence = 0;          // the block's previous owners are done once this is complete
};

/// Splits and merges the ranges that it is given, in constant time. All its ticks are of one
/// timeline. It does not lock. A call that throws std::bad_alloc has changed nothing.
class Arena {
 public:
  /// The most spare blocks that each call uses up.
  static constexpr std::size_t blocks_to_add = 3, blocks_to_carve = 2, blocks_to_remove = 4;
  class Spares;

  /// Calls that use up no more than `blocks` cannot fail after this.
  void prepare(std::size_t blocks);
  /// If nothing is free, gives up most of its own memory. No block may then be freed until prepare.
  void shed() noexcept;

  /// The free block that an allocation would be cut from, or null.
  Block* find(std::uint64_t size, std::uint64_t alignment) const noexcept {
    Block* block = bins_->find(size);
    if (block == nullptr || align_up(block->address, alignment) + size <= block->end()) {
      return block;
    }
    return size + alignment < size_bound ? bins_->find(size + alignment - unit) : nullptr;
  }

  /// A wholly free stretch longer than `max_shared` is not split: it is given whole to a request
  /// that nearly fills it, and refused to others.
  Taken allocate(std::uint64_t size, std::uint64_t alignment,
                 std::uint64_t max_shared = unbounded) {
    Block* block = find(size, alignment);
    if (block == nullptr) return {};
    const std::uint64_t begin = align_up(block->address, alignment);
    if (block->size > max_shared && block->before->is_edge() && block->after->is_edge()) {
      if (!nearly_fills(size, block->size)) return {};
      size = block->end() - begin;
    }
    if (begin != block->address) [[unlikely]] {
      return carve(block, {begin, begin + size});
    }
    if (spare_count_ == 0) [[unlikely]] {
      prepare(1);
    }
    bins_->erase(block);
    return take_front(block, size);
  }

  /// Frees a block whose owner is done at `tick`, and returns the free block that it merged into.
  Block* free(Block* block, Tick tick, Tick completed) noexcept {
    last_tick_ = std::max(last_tick_, tick);
    Range busy = tick > completed ? block->range() : Range{unbounded, 0};
    const auto absorb = [&](Block* neighbour) {
      bins_->erase(neighbour);
      if (neighbour->tick <= completed) return;
      busy = {std::min(busy.begin, neighbour->busy().begin),
              std::max(busy.end, neighbour->busy().end)};
      tick = std::max(tick, neighbour->tick);
    };
    if (Block* after = block->after; after->is_free()) {
      absorb(after);
      join_next(block);
    }
    if (Block* before = block->before; before->is_free()) {
      absorb(before);
      join_next(before);
      block = before;
    }
    ++frees_;
    if (block->before->is_edge()) block->before->tick = frees_;
    block->tick = busy.empty() ? 0 : tick;
    block->set_busy(busy);
    bins_->insert(block);
    return block;
  }

  /// Allocates exactly `part` of a free block. What lies before it keeps the same Block.
  Taken carve(Block* block, Range part);
  /// Takes in a range that is free from `tick` on, and returns the free block that holds it.
  Block* add(Range range, Tick tick, Tick completed);
  /// Gives up `part` of a free block. What lies before it keeps the same Block.
  void remove(Block* block, Range part);
  /// Gives up a used block, and returns its range.
  Range remove(Block* block);

  /// All free memory is idle once this is complete.
  Tick last_tick() const noexcept { return last_tick_; }
  /// How many frees ago a free block at the start of a stretch last grew; 0 for other blocks.
  std::uint64_t age_of(const Block& block) const noexcept {
    return block.before->is_edge() ? frees_ - block.before->tick : 0;
  }
  bool empty() const noexcept { return edges_.empty(); }
  bool has_free() const noexcept { return !bins_->empty(); }
  std::uint64_t largest_free() const noexcept { return bins_->largest(); }

  /// Visits the free blocks that could help to find `size` bytes in one piece: those that are large
  /// enough, and those that touch memory outside this arena.
  template <class Visit>
  void for_each_candidate(std::uint64_t size, Visit&& visit) const {
    bins_->for_each(size, visit);
    edges_.for_each([&](const Block& edge) {
      Block* const block = edge.after != nullptr ? edge.after : edge.before;
      const bool seen_from_start = edge.after == nullptr && block->before->is_edge();
      if (block->is_free() && block->size < size && !seen_from_start) visit(block);
    });
  }

  template <class Visit>
  void for_each_free(Visit&& visit) const {
    bins_->for_each(unit, visit);
  }

  template <class Visit>
  void for_each_block(Visit&& visit) const {
    edges_.for_each([&](const Block& edge) {
      if (edge.after == nullptr) return;
      for (Block* block = edge.after; !block->is_edge(); block = block->after) visit(block);
    });
  }

 private:
  static inline constinit Bins no_bins;  // never written

  Block* make_edge(std::uint64_t address) noexcept;

  Block* pop_spare() noexcept {
    Block* block = spares_;
    spares_ = block->next;
    --spare_count_;
    return block;
  }

  void push_spare(Block* block) noexcept {
    block->next = spares_;
    spares_ = block;
    ++spare_count_;
  }

  void join_next(Block* block) noexcept {
    Block* const next = block->after;
    block->size += next->size;
    block->after = next->after;
    block->after->before = block;
    push_spare(next);
  }

  /// Cuts a block after `size` bytes and returns the rest.
  Block* split(Block* block, std::uint64_t size) noexcept {
    Block* const rest = pop_spare();
    rest->address = block->address + size;
    rest->size = block->size - size;
    rest->before = block;
    rest->after = block->after;
    rest->after->before = rest;
    block->after = rest;
    block->size = size;
    return rest;
  }

  /// Sets what a piece cut from a free block inherits of its guard.
  static void inherit(Block* piece, Range busy, Tick tick) noexcept {
    busy = busy.within(piece->range());
    piece->tick = busy.empty() ? 0 : tick;
    piece->set_busy(busy);
  }

  /// `block` has left its bin.
  Taken take_front(Block* block, std::uint64_t size) noexcept {
    const Range busy = block->busy();
    if (block->size > size) {
      Block* const rest = split(block, size);
      rest->tick = 0;
      if (block->tick != 0) inherit(rest, busy, block->tick);
      bins_->insert(rest);
    }
    block->owner = nullptr;
    return {block, busy.begin < block->end() ? block->tick : 0};
  }

  Tick last_tick_ = 0;
  std::uint64_t frees_ = 0;  // the `tick` of a starting edge is this count when it last saw one
  Block* spares_ = nullptr;
  std::size_t spare_count_ = 0;
  Bins* bins_ = &no_bins;
  std::unique_ptr<Bins> own_bins_;
  Edges edges_;  // one that starts a stretch has no `before`, and one that ends it no `after`
  std::vector<std::vector<Block>> slabs_;
};

/// Keeps spare blocks from an arena's other users, so that calls just after its end cannot fail.
/// Hold the arena's lock as it begins and ends.
class Arena::Spares {
 public:
  Spares(Arena& arena, std::size_t count) : arena_(arena), count_(count) {
    arena.prepare(count);
    arena.spare_count_ -= count;
  }
  Spares(Spares&& other) noexcept : arena_(other.arena_), count_(std::exchange(other.count_, 0)) {}
  Spares& operator=(Spares&&) = delete;
  ~Spares() { arena_.spare_count_ += count_; }

 private:
  Arena& arena_;
  std::size_t count_;
};

}  // namespace oarlock::arena
