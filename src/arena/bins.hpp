#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <utility>

#include "arena/block.hpp"

namespace oarlock::arena {

/// Free blocks by size, as in a two-level segregated fit: 32 lists for each power of two, and
/// bitmaps that lead to the next list with anything in it.
class Bins {
 public:
  Bins() = default;
  Bins(const Bins&) = delete;
  Bins& operator=(const Bins&) = delete;

  bool empty() const noexcept { return filled_words_ == 0; }

  void insert(Block* block) noexcept {
    const std::size_t bin = bin_of(block->size);
    Block* const first = heads_[bin];
    block->next = first;
    block->link = &heads_[bin];
    *(first != nullptr ? &first->link : &unused_link_) = &block->next;
    heads_[bin] = block;
    filled_[bin / 64] |= std::uint64_t{1} << (bin % 64);
    filled_words_ |= std::uint64_t{1} << (bin / 64);
  }

  /// Free of branches, which would be mispredicted about half the time.
  void erase(Block* block) noexcept {
    Block* const next = block->next;
    Block** const link = std::exchange(block->link, nullptr);
    *link = next;
    *(next != nullptr ? &next->link : &unused_link_) = link;
    // The first block of a list has a link into heads_, which tells its bin.
    const std::size_t distance =
        reinterpret_cast<std::uintptr_t>(link) - reinterpret_cast<std::uintptr_t>(heads_.data());
    const std::size_t bin = distance / sizeof(void*) % none;
    const bool was_alone = (distance < none * sizeof(void*)) & (next == nullptr);
    filled_[bin / 64] &= ~(std::uint64_t{was_alone} << (bin % 64));
    filled_words_ &= ~(std::uint64_t{filled_[bin / 64] == 0} << (bin / 64));
  }

  /// A block of at least `size` that is within 3% of the best fit. To take constant time it looks
  /// at only a few of the blocks that share a list with `size`, so it may miss one of those.
  Block* find(std::uint64_t size) const noexcept {
    const std::size_t bin = bin_of(size);
    Block* block = heads_[first_filled(bin)];
    if (block == nullptr || block->size >= size) [[likely]] {
      return block;
    }
    for (int look = 0; block != nullptr && look < 8; ++look, block = block->next) {
      if (block->size >= size) return block;
    }
    return heads_[first_filled(bin + 1)];
  }

  template <class Visit>
  void for_each(std::uint64_t at_least, Visit&& visit) const {
    for (auto bin = first_filled(bin_of(at_least)); bin != none; bin = first_filled(bin + 1)) {
      for (Block* block = heads_[bin]; block != nullptr; block = block->next) {
        if (block->size >= at_least) visit(block);
      }
    }
  }

  std::uint64_t largest() const noexcept {
    if (filled_words_ == 0) return 0;
    const std::size_t word = top_bit(filled_words_);
    std::uint64_t size = 0;
    for (Block* block = heads_[word * 64 + top_bit(filled_[word])]; block; block = block->next) {
      size = std::max(size, block->size);
    }
    return size;
  }

 private:
  static constexpr std::size_t steps = 32;
  static constexpr std::size_t none = 1024;  // one past the last bin; its list stays empty

  static constexpr std::size_t top_bit(std::uint64_t bits) { return 63 - std::countl_zero(bits); }

  static constexpr std::size_t bin_of(std::uint64_t size) {
    const std::uint64_t units = size / unit;
    const std::size_t shift = top_bit(units | steps) - top_bit(steps);
    return shift * steps + (units >> shift);
  }

  std::size_t first_filled(std::size_t from) const noexcept {
    const std::size_t word = from / 64;
    if (const auto bits = filled_[word] >> (from % 64)) return from + std::countr_zero(bits);
    const std::uint64_t words = filled_words_ >> (word + 1);
    if (words == 0) return none;
    const std::size_t found = word + 1 + std::countr_zero(words);
    return found * 64 + std::countr_zero(filled_[found]);
  }

  std::uint64_t filled_words_ = 0;
  Block** unused_link_ = nullptr;
  std::array<std::uint64_t, none / 64 + 1> filled_{};
  std::array<Block*, none + 1> heads_{};
};

}  // namespace oarlock::arena
