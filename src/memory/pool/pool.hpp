#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include <oarlock/pool.hpp>

#include "arena/heap.hpp"
#include "device/switches.hpp"
#include "memory/pool/device_memory.hpp"
#include "memory/pool/driver_source.hpp"
#include "memory/pool/lane.hpp"
#include "memory/pool/raw.hpp"
#include "memory/pool/reservation.hpp"
#include "memory/pool/shareables.hpp"

namespace oarlock::detail {

/// Throws ErrorCode::invalid_argument for a value that is neither kind.
void check_kind(MemoryKind kind);

/// One call to allocate.
struct Wish {
  Progress& stream;
  std::size_t bytes = 0;
  const AllocateOptions& options;
  /// The buffer's fence must be below this, since its work will pass what is queued from here on.
  order::Tick fence_bound = order::never;
  bool is_workspace = false;  ///< Of the operation at that tick.
};

/// A pool: an arena::Heap with a lane for each stream, over a DriverSource.
///
/// A Pool handle is a shared_ptr with a count of its own. The state outlives the handles for as
/// long as it has lanes, and holds no memory by the time it is destroyed.
class PoolState final : public std::enable_shared_from_this<PoolState> {
 public:
  /// The first handle. `held` is let go while it waits for room for the initial bytes.
  static std::shared_ptr<PoolState> create(Session& session, PoolOptions options,
                                           CreationLock* held = nullptr, bool staging = false);
  PoolState(Session& owner, PoolOptions given, bool staging);

  const std::uint64_t id;  ///< Never 0, and never reused.
  Recorder* const recorder;
  const bool frees_are_plain;  ///< It is of device memory, and not recorded.
  const bool is_staging;       ///< It is the runtime's own, for upload and download.
  const std::shared_ptr<Session> session;
  const PoolOptions options;
  UseMeter meter;
  RawBuffers raw;
  Reservations reservations;
  Shareables shareables{*this};
  /// Lanes that are due to depart, and that some thread is about to hand to the reaper.
  std::atomic<int> departures{0};

  /// `pool "kv"`.
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] long handle_count() const noexcept { return handles_.use_count(); }
  /// Null once the last one has gone.
  [[nodiscard]] std::shared_ptr<PoolState> handle() const noexcept { return handles_.lock(); }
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

  [[noreturn]] void throw_out_of_memory(std::uint64_t bytes, const AllocateOptions& asked,
                                        std::string_view action = "allocate");
  [[nodiscard]] std::vector<LabelUsage> usage();

  // ---- pool.cpp ----

  /// Gives back about `bytes` of idle memory, or all there is. Waits for nothing. Only the pool's
  /// own need may take it `below_floor`, and restore_floor() must follow.
  void shrink(std::uint64_t bytes, bool below_floor = false);
  void trim(std::uint64_t keep_bytes);
  void give_back_idle(std::uint64_t keep_bytes);

  // ---- lanes.cpp ----

  /// Takes the idle memory of a lane that has closed, and all that it can do without.
  void put_away(PoolLane& lane) noexcept;
  void detach(PoolLane& lane) noexcept;
  /// For want of host memory the lane, or with null the dropped pool, could not leave. It is tried
  /// again when the device's memory is next asked about, trimmed or short.
  void put_off(PoolLane* lane) noexcept;
  void resume_departures() noexcept;

 private:
  friend Shareables;
  using Stop = arena::Heap::Stop;
  class Outlook;
  class Search;
  struct Census;
  friend Reservation;

  PoolLane& lane_for(Progress& stream);
  bool reserve_initial(std::uint64_t bytes, CreationLock* held);
  /// Takes idle memory from the driver until the pool holds its guarantee again, if it can.
  void restore_floor() noexcept;
  /// What other pools cannot have, however little of it is live.
  std::uint64_t claimed_bytes() { return std::max(demand().live, source_.floor()); }
  void drop() noexcept;
  void give_back_after_drop() noexcept;
  /// PoolLane::collect on the lanes that the look takes in.
  void collect(Look look, PoolLane* asker = nullptr);
  /// Sweeps the lanes that are due, and asks the vendors about pending frees. False if neither
  /// can have changed anything.
  bool refresh();
  void sweep(PoolLane& lane, RecordQueue& done);
  /// Adds what the pool's free memory waits for next, in a thorough look.
  void add_to(Backlog& backlog);
  Backlog measure_backlog();
  /// All that must complete before the pool's free memory is idle.
  Backlog whole_backlog();
  /// The device's other pools that compete with this one for memory.
  std::vector<std::shared_ptr<PoolState>> siblings();

  arena::Request request_for(const Wish& wish) const;
  /// Hold the lane's lock.
  [[gnu::always_inline]] arena::Taken take_cached(PoolLane& lane, arena::Request request,
                                                  order::Tick fence_bound) {
    const arena::Taken taken = heap_.allocate(lane, request);
    if (taken.fence < fence_bound) [[likely]] {
      return taken;
    }
    lane.free(taken.block, taken.fence, lane.stream->completed(), 0);
    return {};
  }
  void hand_out(PoolLane& lane, BufferRecord& record, arena::Taken taken) const noexcept;
  BufferRecord* refuse() noexcept;
  bool could_ever_fit(std::uint64_t bytes);

  void add_live_buffers(Census& census);
  std::string shortage(std::uint64_t bytes, std::uint64_t device_in_use,
                       std::uint64_t machine_in_use);
  std::string why_frees_are_pending();

  const std::shared_ptr<DeviceMemory> memory_;
  const Geometry geometry_;
  DriverSource source_;
  arena::Heap heap_;
  std::weak_ptr<PoolState> handles_;
  std::atomic<bool> dropped_{false};
  std::atomic<std::uint64_t> refusals_{0};
  std::atomic<int> searches_{0};  // under way, in a pool with a floor
  std::atomic<bool> restoring_floor_{false};
  Stalls stalls_;

  base::Mutex<base::Rank::pool_attach> attach_mutex_;   // guards the rest
  std::unordered_map<std::uint64_t, PoolLane*> lanes_;  // by the stream's id
  PoolLane* put_off_ = nullptr;
  std::shared_ptr<PoolState> kept_;  // this one, while anything is put off
};

template <class Visit>
void for_each_lane(const arena::Heap::Stop& stop, Visit&& visit) {
  stop.for_each_lane([&](arena::Lane& lane) { visit(static_cast<PoolLane&>(lane)); });
}

/// Throws ErrorCode::out_of_memory.
Buffer allocate_or_throw(PoolState& pool, const Wish& wish);

inline Buffer allocate_from_default(DeviceMemory::Use use, const Wish& wish) {
  DeviceMemory& memory = DeviceMemory::of(wish.stream.session());
  BufferRecord* record = PoolState::allocate_cached(memory.default_id(use), wish);
  if (record != nullptr) return record->own();
  return allocate_or_throw(*Internal::state(memory.default_pool(use)), wish);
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
