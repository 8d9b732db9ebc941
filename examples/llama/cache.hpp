#pragma once

#include <oarlock/oarlock.hpp>
#include <set>
#include <vector>

namespace llama {

using Pages = std::vector<std::int32_t>;

/// Hands out the lowest free numbers, so that the pages in use stay at the start of their buffer.
class PageNumbers {
 public:
  void take(Pages& into, int count);
  void give_back(const Pages& pages) { free_.insert(pages.begin(), pages.end()); }
  [[nodiscard]] int in_use() const { return peak_ - static_cast<int>(free_.size()); }
  [[nodiscard]] int peak() const { return peak_; }

 private:
  std::set<std::int32_t> free_;
  int peak_ = 0;
};

/// Pages of keys and values: on the device in a reservation that grows, and in pinned memory while
/// they are swapped out.
class Cache {
 public:
  /// A copy of pages, which have been taken on one side and will be given back on the other.
  struct Swap {
    oarlock::Event done;
    Pages sources;
    bool out;
  };

  /// Takes addresses for `pages`, which are memory too on a device without virtual memory.
  Cache(oarlock::Stream compute, std::size_t page_bytes, int pages);
  /// Fixes the capacity at what the budget now leaves. If requests may want more pages than that,
  /// it takes twice as many in pinned memory, or as many as they may want.
  void open(int wanted);

  [[nodiscard]] oarlock::View view() const { return device_; }
  [[nodiscard]] int capacity() const { return capacity_; }
  [[nodiscard]] int free() const { return capacity_ - on_device_.in_use(); }
  /// Requests that never have more pages than this between them always have room to swap.
  [[nodiscard]] int most_promised() const;

  /// At most free() of them.
  void grow(Pages& pages, int count);
  void release(const Pages& pages) { on_device_.give_back(pages); }
  /// Starts to move the pages to the other side, on the second stream, and renumbers them.
  [[nodiscard]] Swap swap(Pages& pages, bool out);
  /// Waits for it, and frees the pages that it read.
  void finish(const Swap& swap);

  [[nodiscard]] int peak_pages() const { return on_device_.peak(); }
  [[nodiscard]] const oarlock::Pool& pool() const { return pool_; }

 private:
  oarlock::Stream compute_, transfer_;
  std::size_t page_bytes_;
  oarlock::Pool pool_;
  oarlock::Buffer device_, pinned_;
  PageNumbers on_device_, on_host_;
  int capacity_ = 0;
};

}  // namespace llama
