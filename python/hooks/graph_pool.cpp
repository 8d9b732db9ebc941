#include "graph_pool.hpp"

#include <algorithm>
#include <iterator>

namespace oarlock::hooks {
namespace {

constexpr std::size_t block_unit = 512, segment_unit = std::size_t{2} << 20;

std::uintptr_t number_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

/// A size too near the largest stays as it is, for the device's pool to refuse.
std::size_t rounded(std::size_t bytes, std::size_t unit) {
  return std::max(bytes, (bytes + unit - 1) / unit * unit);
}

}  // namespace

std::size_t GraphPool::segment_bytes_for(std::size_t bytes) { return rounded(bytes, segment_unit); }

GraphPool::Fit GraphPool::fit_of(Blocks::const_iterator block) {
  return {block->second.stream, block->second.bytes, block->first};
}

void GraphPool::add_segment(Buffer segment, void* stream) {
  const Buffer& kept = segments_.emplace_back(std::move(segment));
  const Address start = number_of(kept.data());
  free_.insert(fit_of(blocks_.emplace(start, Block{kept.size(), number_of(stream), start}).first));
}

void* GraphPool::allocate(std::size_t bytes, void* stream) {
  bytes = rounded(bytes, block_unit);
  const auto best = free_.lower_bound({number_of(stream), bytes, 0});
  if (best == free_.end() || std::get<0>(*best) != number_of(stream)) return nullptr;
  const Address start = std::get<2>(*best);
  Block& block = blocks_.at(start);
  if (block.bytes > bytes) {
    const Block rest{block.bytes - bytes, block.stream, block.segment};
    free_.insert(fit_of(blocks_.insert_or_assign(start + bytes, rest).first));
  }
  free_.erase(best);
  block = {bytes, block.stream, block.segment, /*free=*/false};
  return reinterpret_cast<void*>(start);
}

bool GraphPool::holds(void* address) const { return blocks_.contains(number_of(address)); }

void GraphPool::note_other_stream(void* address, void* stream) {
  Block& block = blocks_.at(number_of(address));
  block.on_other_streams |= block.stream != number_of(stream);
}

void GraphPool::free(void* address) {
  const auto block = blocks_.find(number_of(address));
  if (block->second.on_other_streams && captures_ > 0) {
    freed_on_other_streams_.push_back(block->first);
  } else {
    make_free(block);
  }
}

void GraphPool::make_free(Blocks::iterator block) {
  const auto joins = [&](Blocks::iterator other) {
    return other->second.free && other->second.segment == block->second.segment;
  };
  if (const auto next = std::next(block); next != blocks_.end() && joins(next)) {
    free_.erase(fit_of(next));
    block->second.bytes += next->second.bytes;
    blocks_.erase(next);
  }
  if (block != blocks_.begin() && joins(std::prev(block))) {
    const auto previous = std::prev(block);
    free_.erase(fit_of(previous));
    previous->second.bytes += block->second.bytes;
    blocks_.erase(block);
    block = previous;
  }
  block->second.free = true;
  free_.insert(fit_of(block));
}

void GraphPool::end_capture() {
  if (--captures_ > 0) return;
  for (; !freed_on_other_streams_.empty(); freed_on_other_streams_.pop_back()) {
    make_free(blocks_.find(freed_on_other_streams_.back()));
  }
}

std::list<Buffer> GraphPool::take_unused() {
  std::list<Buffer> unused;
  if (graphs_ > 0) return unused;
  for (auto next = segments_.begin(); next != segments_.end();) {
    const auto segment = next++;
    const auto block = blocks_.find(number_of(segment->data()));
    if (block != blocks_.end()) {
      if (!block->second.free || block->second.bytes != segment->size()) continue;
      free_.erase(fit_of(block));
      blocks_.erase(block);
    }
    unused.splice(unused.end(), segments_, segment);
  }
  return unused;
}

}  // namespace oarlock::hooks
