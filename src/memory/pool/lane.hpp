#pragma once

#include <atomic>
#include <memory>

#include "arena/heap.hpp"
#include "device/task_frame.hpp"
#include "memory/pool/pending_frees.hpp"
#include "memory/pool/use_meter.hpp"

namespace oarlock::detail {

class PoolState;

/// How much of a pool one look takes in. A `quick` one takes constant time for each free.
enum class Look { quick, thorough };

/// One stream's part of one pool.
///
/// A lane is *open* while its pool has a handle and its stream may get more work. It then closes,
/// and once its last buffer has gone and their work has ended, the reaper detaches it. Until then
/// it keeps the pool and the stream alive, so that buffers need no reference counts of their own.
class alignas(64) PoolLane final : public MemorySource, public arena::Lane {
 public:
  /// The stream's open lane in that pool, if it is one of the first few; the pool knows the rest.
  /// This takes no lock: a lane is moved and reused, but not freed while the stream exists.
  static PoolLane* find(Progress& stream, std::uint64_t pool_id) noexcept {
    PoolLane* lane = stream.lanes.load(std::memory_order_acquire);
    for (int left = 8; lane != nullptr && left != 0; --left) {
      if (lane->serves(pool_id)) return lane;
      lane = lane->next_.load(std::memory_order_acquire);
    }
    return nullptr;
  }
  /// One of the stream's lanes that is in no pool, for the caller alone until it calls vacate().
  static PoolLane& claim(Progress& stream);
  void vacate(Progress& owner) noexcept;
  /// So that find() sees it.
  void move_to_front(Progress& owner) noexcept;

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
  /// A live buffer that has no block here has gone.
  void count_out() noexcept;

  // Hold the lock for the next five.

  /// True if the caller must call depart() once it has let go of the lock.
  [[nodiscard]] bool close() noexcept;
  /// Frees the waiting blocks that this stream may now reuse. With the lock of `asker` held too, it
  /// gives that lane the blocks that its stream may reuse.
  void collect(RecordQueue& done, Look look, PoolLane* asker = nullptr);
  [[nodiscard]] bool has_waiting() const noexcept { return !unfiled_.empty() || !filed_.empty(); }
  /// After collect(), adds what the free memory waits for next. A quick look counts no bytes.
  void add_to(Backlog& backlog, Look look);
  /// Adds all that must complete before this lane's free memory is idle.
  void add_all_to(Backlog& backlog);

  void depart() noexcept;

  std::atomic<std::uint64_t> open_in{0};  // the pool's id

  // Guarded by the lock. The first two are fixed while the lane is attached.
  std::shared_ptr<PoolState> pool;
  std::shared_ptr<Progress> stream;
  std::uint64_t live = 0;
  UseMeter::Share share;
  BufferRecord* spare = nullptr;  // nearer to hand than the thread's own

  PoolLane* next_departing = nullptr;  // for whoever is to call depart()

 private:
  friend void close_lanes(Progress& stream) noexcept;
  friend void delete_lanes(Progress& stream) noexcept;

  /// From which tick this lane's stream may use a freed buffer's memory, or what it must wait for.
  struct Verdict {
    order::Tick tick = 0;
    Progress* awaited = nullptr;
  };
  Verdict judge(const BufferRecord& freed) const noexcept;
  std::optional<order::Tick> follows(Progress& other, order::Tick tick) const noexcept;
  void release_with_care(BufferRecord& record, order::Tick tick) noexcept;
  void count_out(std::unique_lock<decltype(lock)>& held, BufferRecord* surplus) noexcept;
  bool place(BufferRecord& freed, PoolLane& destination, RecordQueue& done);

  // Blocks that other streams may still use, host memory with work on it, and all that is freed
  // after the lane has closed. The `fence` of each record is the tick of its free.
  RecordQueue unfiled_;  // a free takes no host memory, so collect() does the filing
  PendingFrees filed_;

  // The stream's list, guarded by its lanes_lock.
  std::atomic<PoolLane*> next_{nullptr};
  PoolLane* previous_ = nullptr;
  PoolLane* next_vacant_ = nullptr;
};

}  // namespace oarlock::detail
