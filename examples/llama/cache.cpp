#include "cache.hpp"

#include <algorithm>
#include <utility>

namespace llama {

void PageNumbers::take(Pages& into, int count) {
  for (; count > 0; --count) {
    into.push_back(free_.empty() ? peak_++ : free_.extract(free_.begin()).value());
  }
}

Cache::Cache(oarlock::Stream compute, std::size_t page_bytes, int pages)
    : compute_(std::move(compute)),
      // On cpu a copy would otherwise take the threads that are decoding.
      transfer_(compute_.device(),
                {.name = "swap", .threads = oarlock::cpu::ThreadPool({.threads = 1})}),
      page_bytes_(page_bytes),
      pool_(compute_.device(), {.name = "cache"}),
      device_(pool_.reserve(compute_, pages * page_bytes, {.label = "keys and values"})) {}

void Cache::open(int wanted) {
  const oarlock::MemoryInfo memory = compute_.device().memory();
  const std::size_t unit = std::max<std::size_t>(memory.page_bytes, 1);
  const std::size_t room = device_.committed_bytes() + memory.available_bytes / unit * unit;
  capacity_ = static_cast<int>(std::min(device_.size(), room) / page_bytes_);
  if (wanted <= capacity_) return;
  pinned_ = transfer_.allocate_host(std::min(wanted, 2 * capacity_) * page_bytes_,
                                    {.label = "swapped pages"});
}

int Cache::most_promised() const {
  return std::max(capacity_, static_cast<int>(pinned_.size() / page_bytes_));
}

void Cache::grow(Pages& pages, int count) {
  const int before = on_device_.peak();
  on_device_.take(pages, count);
  if (on_device_.peak() == before) return;
  compute_.commit(device_.slice(before * page_bytes_, (on_device_.peak() - before) * page_bytes_));
}

Cache::Swap Cache::swap(Pages& pages, bool out) {
  Pages sources = std::exchange(pages, {});
  const int count = static_cast<int>(sources.size());
  out ? on_host_.take(pages, count) : grow(pages, count);
  std::vector<oarlock::Piece> pieces(count);
  for (int index = 0; index < count; ++index) {
    pieces[index] = {pages[index] * page_bytes_, sources[index] * page_bytes_, page_bytes_};
  }
  transfer_.wait(compute_);  // for the steps so far, and not for those that follow
  transfer_.copy_pieces(out ? pinned_ : device_, out ? device_ : pinned_, pieces);
  return {transfer_.record(), std::move(sources), out};
}

void Cache::finish(const Swap& swap) {
  swap.done.synchronize();
  (swap.out ? on_device_ : on_host_).give_back(swap.sources);
}

}  // namespace llama
