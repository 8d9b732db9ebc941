#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "memory/buffer_record.hpp"
#include "memory/pool/backlog.hpp"

namespace oarlock::detail {

/// Freed buffers' records, in order. Those still in it when it ends are recycled, which may destroy
/// streams, so it must outlive any lock.
class RecordQueue {
 public:
  RecordQueue() = default;
  RecordQueue(const RecordQueue&) = delete;
  RecordQueue& operator=(const RecordQueue&) = delete;
  ~RecordQueue() {
    while (!empty()) pop().recycle();
  }

  bool empty() const noexcept { return size_ == 0; }
  void push(BufferRecord& record) noexcept {
    (size_++ == 0 ? first_ : last_->next_free) = &record;
    last_ = &record;
  }
  BufferRecord& front() const noexcept { return static_cast<BufferRecord&>(*first_); }
  BufferRecord& pop() noexcept {
    --size_;
    return static_cast<BufferRecord&>(*std::exchange(first_, first_->next_free));
  }
  template <class Visit>
  void for_each(Visit&& visit) const {
    const base::FreeNode* node = first_;
    for (std::size_t i = 0; i < size_; ++i, node = node->next_free) {
      visit(static_cast<const BufferRecord&>(*node));
    }
  }

 private:
  base::FreeNode* first_ = nullptr;
  base::FreeNode* last_ = nullptr;
  std::size_t size_ = 0;
};

/// Freed buffers that wait for queued work. Each is filed under one stream that it waits for, by
/// tick, so finding those that are ready does not look at the rest. Their records keep the streams
/// alive.
class PendingFrees {
 public:
  struct Free {
    order::Tick tick;
    BufferRecord* record;
    std::uint64_t bytes;

    bool operator<(const Free& other) const noexcept { return tick > other.tick; }
  };

  bool empty() const noexcept { return groups_.empty(); }

  void file(Progress& stream, Free free) {
    const auto place = groups_.try_emplace(stream.id(), stream).first;
    Group& group = place->second;
    try {
      group.heap.push_back(free);
    } catch (...) {
      if (group.heap.empty()) groups_.erase(place);
      throw;
    }
    std::push_heap(group.heap.begin(), group.heap.end());
    group.last = std::max(group.last, free.tick);
    group.bytes += free.bytes;
  }

  /// Offers each stream's frees to `take(stream, free)`, earliest first, until it returns false. It
  /// may not file any. With more than `most` streams, each call goes on where the last one ended.
  template <class Take>
  void offer(std::size_t most, Take&& take) {
    auto place = groups_.lower_bound(resume_at_);
    for (std::size_t left = std::min(most, groups_.size()); left != 0; --left) {
      if (place == groups_.end()) place = groups_.begin();
      resume_at_ = place->first + 1;
      Group& group = place->second;
      while (!group.heap.empty() && take(group.stream, group.heap.front())) {
        group.bytes -= group.heap.front().bytes;
        std::pop_heap(group.heap.begin(), group.heap.end());
        group.heap.pop_back();
      }
      place = group.heap.empty() ? groups_.erase(place) : std::next(place);
    }
  }

  /// For the streams that the next offer will look at.
  void add_to(Backlog& backlog, std::size_t most) const {
    auto place = groups_.lower_bound(resume_at_);
    for (std::size_t left = std::min(most, groups_.size()); left != 0; --left, ++place) {
      if (place == groups_.end()) place = groups_.begin();
      const Group& group = place->second;
      backlog.add(group.stream, group.heap.front().tick, group.last, group.bytes);
    }
  }

  template <class Visit>
  void for_each(Visit&& visit) const {
    for (const auto& [id, group] : groups_) {
      for (const Free& free : group.heap) visit(*free.record);
    }
  }

 private:
  struct Group {
    explicit Group(Progress& awaited) : stream(awaited) {}

    Progress& stream;
    std::vector<Free> heap;
    order::Tick last = 0;
    std::uint64_t bytes = 0;
  };

  std::map<std::uint64_t, Group> groups_;  // by the stream's id; none is empty
  std::uint64_t resume_at_ = 0;
};

}  // namespace oarlock::detail
