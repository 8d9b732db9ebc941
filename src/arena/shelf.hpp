#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <utility>

#include "arena/block.hpp"

namespace oarlock::arena {

/// Tiny freed blocks, kept whole for the next request of their size. There are few such sizes, so
/// one soon comes, and is spared the merging and the splitting. To their arena they are still used.
class Shelf {
 public:
  static constexpr std::size_t sizes = 64, most_blocks = 512;
  static constexpr std::uint64_t largest = sizes * unit;

  /// False if it is full. The block's previous owner is done once `tick` is complete.
  bool put(Block* block, Tick tick) noexcept {
    if (count_ == most_blocks) return false;
    ++count_;
    const std::size_t index = block->size / unit - 1;
    block->tick = tick;
    block->next = std::exchange(lists_[index], block);
    touched_ |= std::uint64_t{1} << index;
    return true;
  }

  /// The latest of that size, with its tick; or null.
  Block* take(std::uint64_t size, std::uint64_t alignment) noexcept {
    Block*& first = lists_[size / unit - 1];
    if (first == nullptr || (first->address & (alignment - 1)) != 0) return nullptr;
    --count_;
    Block* const block = std::exchange(first, first->next);
    block->owner = nullptr;
    return block;
  }

  template <class Free>
  void clear(Free&& free) noexcept {
    for (; touched_ != 0; touched_ &= touched_ - 1) {
      Block*& first = lists_[std::countr_zero(touched_)];
      while (first != nullptr) free(std::exchange(first, first->next));
    }
    count_ = 0;
  }

 private:
  std::size_t count_ = 0;
  std::uint64_t touched_ = 0;  // a bit for each list that may have blocks
  std::array<Block*, sizes> lists_{};
};

}  // namespace oarlock::arena
