#include "arena/arena.hpp"

namespace oarlock::arena {

void Arena::prepare(std::size_t blocks) {
  if (!own_bins_) {
    own_bins_ = std::make_unique<Bins>();
    bins_ = own_bins_.get();
  }
  if (spare_count_ >= blocks) return;
  const std::size_t usual = std::size_t{8} << std::min<std::size_t>(slabs_.size(), 9);
  for (Block& block : slabs_.emplace_back(std::max(usual, blocks - spare_count_))) {
    push_spare(&block);
  }
}

void Arena::shed() noexcept {
  if (has_free()) return;
  bins_ = &no_bins;
  own_bins_.reset();
}

Taken Arena::carve(Block* block, Range part) {
  prepare(blocks_to_carve);
  bins_->erase(block);
  if (part.begin > block->address) {
    Block* const front = block;
    const Range busy = front->busy();
    block = split(front, part.begin - front->address);
    inherit(block, busy, front->tick);
    inherit(front, busy, front->tick);
    bins_->insert(front);
  }
  return take_front(block, part.size());
}

Block* Arena::make_edge(std::uint64_t address) noexcept {
  Block* const edge = pop_spare();
  *edge = {};
  edge->address = address;
  edges_.insert(edge);
  return edge;
}

Block* Arena::add(Range range, Tick tick, Tick completed) {
  prepare(blocks_to_add);
  // An edge that is there already ends or starts a stretch, which the range then joins.
  const auto neighbour_at = [&](std::uint64_t address, Block* Block::*side) {
    Block* const edge = edges_.extract(address);
    if (edge == nullptr) return make_edge(address);
    push_spare(edge);
    return edge->*side;
  };
  Block* const block = pop_spare();
  block->address = range.begin;
  block->size = range.size();
  block->before = neighbour_at(range.begin, &Block::before);
  block->after = neighbour_at(range.end, &Block::after);
  block->before->after = block;
  block->after->before = block;
  return free(block, tick, completed);
}

void Arena::remove(Block* block, Range part) {
  prepare(blocks_to_remove);
  remove(carve(block, part).block);
}

Range Arena::remove(Block* block) {
  prepare(blocks_to_remove - blocks_to_carve);
  const Range part = block->range();
  const auto cut_at = [&](std::uint64_t address, Block* Block::*side, Block* Block::*back) {
    Block* const neighbour = block->*side;
    if (neighbour->is_edge()) return push_spare(edges_.extract(address));
    Block* const edge = make_edge(address);
    edge->*side = neighbour;
    neighbour->*back = edge;
  };
  cut_at(part.begin, &Block::before, &Block::after);
  cut_at(part.end, &Block::after, &Block::before);
  push_spare(block);
  return part;
}

}  // namespace oarlock::arena
