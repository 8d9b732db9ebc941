#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <oarlock/pool.hpp>

#include "arena/heap.hpp"
#include "device/switches.hpp"
#include "memory/pool/device_memory.hpp"
#include "memory/pool/driver_source.hpp"
#include "memory/pool/lane.hpp"
#include "memory/pool/raw.hpp"

namespace oarlock::detail {

/// Throws ErrorCode::invalid_argument for a value that is neither kind.
void check_kind(MemoryKind kind);

/// One call to allocate.
struct Wish {
  Progress& stream;
  std::size_t bytes = 0;
  const AllocateOptions& options;
  /// The buffer's fence must be below this. Only a workspace sets it.
  order::Tick fence_bound = order::never;
};

/// A pool: an arena::Heap with a lane for each stream, over a DriverSource.
///
/// A Pool handle is a shared_ptr with a count of its own. The state outlives the handles for as
/// long as it has lanes, and holds no memory by the time it is destroyed.
class PoolState final : public std::enable_shared_from_this<PoolState> {
 public:
  /// The first handle. `held` is let go while it waits for room for the initial bytes.
  static std::shared_ptr<PoolState> create(Session& session, PoolOptions options,
                                           CreationLock* held = nullptr);
  PoolState(Session& owner, PoolOptions given);

  const std::uint64_t id;  ///< Never 0, and never reused.
  Recorder* const recorder;
  const std::shared_ptr<Session> session;
  const PoolOptions options;
  UseMeter meter;
  RawBuffers raw;
  /// Lanes that are due to depart, and that some thread is about to hand to the reaper.
  std::atomic<int> departures{0};

  /// `pool "kv"`.
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] long handle_count() const noexcept { return handles_.use_count(); }
  [[nodiscard]] std::uint64_t live_buffers();
  [[nodiscard]] arena::Demand demand();
  [[nodiscard]] bool has_lanes();
  [[nodiscard]] PoolStats stats();
  void reset_peaks();
  /// Hold no lock. `leaving` bytes are about to be freed.
  void trace_use(std::uint64_t leaving = 0) noexcept;

  // ---- allocate.cpp ----

  /// From the stream's own lane in that pool, which need not exist any more. Null if it takes more.
  static BufferRecord* allocate_cached(std::uint64_t pool_id, const Wish& wish);
  /// The caller holds a handle. Null when everything has been tried.
  BufferRecord* allocate(const Wish& wish);

  // ---- report.cpp ----

  [[noreturn]] void throw_out_of_memory(std::uint64_t bytes, std::string_view label);

  // ---- pool.cpp ----

  /// Gives back about `bytes` of idle memory, or all there is. Waits for nothing.
  void shrink(std::uint64_t bytes);
  void trim(std::uint64_t keep_bytes);
  void give_back_idle(std::uint64_t keep_bytes);
  void detach(PoolLane& lane);

 private:
  class Outlook;
  struct Census;

  PoolLane& lane_for(Progress& stream);
  bool reserve_initial(CreationLock* held);
  void drop() noexcept;
  /// PoolLane::collect on every lane.
  void collect(PoolLane* asker = nullptr);
  void add_pending(std::vector<order::Point>& points);
  /// Asks the vendors about pending frees. False if there are none.
  bool poll_pending();
  /// The device's other pools of this kind.
  std::vector<std::shared_ptr<PoolState>> siblings();

  arena::Request request_for(const Wish& wish) const;
  arena::Taken take_cached(PoolLane& lane, arena::Request request, order::Tick fence_bound);
  void hand_out(PoolLane& lane, BufferRecord& record, arena::Taken taken) const noexcept;
  arena::Taken find_or_grow(PoolLane& lane, arena::Request request, const Wish& wish);
  arena::Taken grow_at_others_expense(PoolLane& lane, arena::Request request, const Wish& wish);
  arena::Taken find_by_any_means(PoolLane& lane, arena::Request request, const Wish& wish);
  std::uint64_t device_cap() const;
  bool could_ever_fit(std::uint64_t bytes);

  void add_live_buffers(Census& census);
  std::string shortage(std::uint64_t bytes, std::uint64_t device_in_use);

  const std::shared_ptr<DeviceMemory> memory_;
  const Geometry geometry_;
  DriverSource source_;
  arena::Heap heap_;
  std::weak_ptr<PoolState> handles_;
  std::atomic<bool> dropped_{false};
  base::Mutex<base::Rank::pool_attach> attach_mutex_;
};

/// Throws ErrorCode::out_of_memory.
Buffer allocate_or_throw(PoolState& pool, const Wish& wish);

inline Buffer allocate_from_default(MemoryKind kind, const Wish& wish) {
  DeviceMemory& memory = DeviceMemory::of(wish.stream.session());
  BufferRecord* record = PoolState::allocate_cached(memory.default_id(kind), wish);
  if (record != nullptr) return record->own();
  return allocate_or_throw(*Internal::state(memory.default_pool(kind)), wish);
}

/// How far each lane's stream has come, as one stream sees it.
class PoolState::Outlook final : public arena::Viewpoint {
 public:
  /// Of the host, for which only completion counts.
  Outlook() = default;
  explicit Outlook(const Wish& wish)
      : asker_(&wish.stream), clock_(wish.stream.clock()), fence_bound_(wish.fence_bound) {}

  arena::Horizon horizon(const arena::Lane& lane) const override;

 private:
  const Progress* asker_ = nullptr;
  order::Clock::Shared clock_;
  order::Tick fence_bound_ = 0;
};

}  // namespace oarlock::detail
