#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "arena/heap.hpp"
#include "device/task_frame.hpp"
#include "memory/buffer_record.hpp"
#include "memory/pool/use_meter.hpp"

namespace oarlock::detail {

class PoolState;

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
  std::size_t size() const noexcept { return size_; }
  void push(BufferRecord& record) noexcept {
    (size_++ == 0 ? first_ : last_->next_free) = &record;
    last_ = &record;
  }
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

/// One stream's part of one pool.
///
/// A lane is *open* while its pool has a handle and its stream may get more work. It then closes,
/// and once its last buffer has gone and their work has ended, the reaper detaches it. Until then
/// it keeps the pool and the stream alive, so that buffers need no reference counts of their own.
class alignas(64) PoolLane final : public MemorySource, public arena::Lane {
 public:
  /// The stream's open lane in that pool, or null. This takes no lock, because a stream's list only
  /// grows: a lane is reused, but not freed while the stream exists.
  static PoolLane* find(Progress& stream, std::uint64_t pool_id) noexcept {
    PoolLane* lane = stream.lanes.load(std::memory_order_acquire);
    while (lane != nullptr && !lane->serves(pool_id)) lane = lane->next;
    return lane;
  }
  /// One of the stream's lanes that is in no pool, for the caller alone.
  static PoolLane& claim(Progress& stream);

  PoolLane() = default;
  PoolLane(const PoolLane&) = delete;
  PoolLane& operator=(const PoolLane&) = delete;
  ~PoolLane() {
    if (spare != nullptr) spare->recycle();
  }

  bool serves(std::uint64_t pool_id) const noexcept {
    return open_in.load(std::memory_order_acquire) == pool_id;
  }
  void release(BufferRecord& record, order::Tick tick) noexcept override;

  // Hold the lock for the next three.

  /// True if the caller must call depart() once it has let go of the lock.
  [[nodiscard]] bool close() noexcept;
  /// Frees the waiting blocks that this stream may now reuse. With the lock of `asker` held too, it
  /// gives that lane the blocks that its stream may reuse.
  void collect(RecordQueue& done, PoolLane* asker = nullptr);
  /// Adds what must complete before all of this lane's free memory is idle.
  void add_pending(std::vector<order::Point>& points);

  void depart() noexcept;

  PoolLane* next = nullptr;  // in the stream's list
  std::atomic<bool> claimed{true};
  std::atomic<std::uint64_t> open_in{0};  // the pool's id

  // Guarded by the lock. The first two are fixed while the lane is attached.
  std::shared_ptr<PoolState> pool;
  std::shared_ptr<Progress> stream;
  std::uint64_t live = 0;
  UseMeter::Share share;
  BufferRecord* spare = nullptr;  // nearer to hand than the thread's own

 private:
  std::optional<order::Tick> reusable_from(const BufferRecord& freed) const noexcept;
  void free_block(const BufferRecord& freed, order::Tick tick) noexcept;

  /// Blocks that other streams may still use, and host memory with work on it. The `fence` of each
  /// record is the tick of its free.
  RecordQueue waiting_;
};

}  // namespace oarlock::detail
