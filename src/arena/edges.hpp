#pragma once

#include <bit>
#include <cstddef>
#include <memory>
#include <new>
#include <span>
#include <utility>

#include "arena/block.hpp"

namespace oarlock::arena {

/// An arena's edge blocks, by address, chained through `next`. No call can fail: without memory for
/// a larger table the chains only get longer.
class Edges {
 public:
  Edges() = default;
  Edges(const Edges&) = delete;
  Edges& operator=(const Edges&) = delete;

  bool empty() const noexcept { return count_ == 0; }

  void insert(Block* edge) noexcept {
    if (++count_ > 2 * chains_.size()) grow();
    link(edge);
  }

  /// Null if there is none at `address`.
  Block* extract(std::uint64_t address) noexcept {
    Block** place = &chain_of(address);
    while (*place != nullptr && (*place)->address != address) place = &(*place)->next;
    if (*place == nullptr) return nullptr;
    --count_;
    return std::exchange(*place, (*place)->next);
  }

  template <class Visit>
  void for_each(Visit&& visit) const {
    for (Block* edge : chains_) {
      for (; edge != nullptr; edge = edge->next) visit(*edge);
    }
  }

 private:
  Block*& chain_of(std::uint64_t address) noexcept {
    return chains_[(address / unit * 0x9E3779B97F4A7C15 >> 32) & (chains_.size() - 1)];
  }
  void link(Block* edge) noexcept { edge->next = std::exchange(chain_of(edge->address), edge); }

  void grow() noexcept {
    const std::size_t size = std::bit_ceil(count_);
    std::unique_ptr<Block*[]> table(new (std::nothrow) Block*[size]());
    if (!table) return;
    for (Block* edge : std::exchange(chains_, {table.get(), size})) {
      while (edge != nullptr) link(std::exchange(edge, edge->next));
    }
    table_ = std::move(table);
  }

  Block* only_chain_ = nullptr;
  std::unique_ptr<Block*[]> table_;
  std::span<Block*> chains_{&only_chain_, 1};
  std::size_t count_ = 0;
};

}  // namespace oarlock::arena
