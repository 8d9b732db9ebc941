#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include <oarlock/pool.hpp>

#include "memory/pool/budget.hpp"
#include "memory/pool/settings.hpp"
#include "memory/pool/waiting_line.hpp"
#include "memory/pools.hpp"

namespace oarlock::detail {

class Recorder;

using CreationLock = std::unique_lock<base::Mutex<base::Rank::pool_creation>>;

/// One open device's pools, and the budget that they share. The limit and the reserve govern pools
/// of MemoryKind::device only.
class DeviceMemory final : public SessionMemory {
 public:
  static DeviceMemory& of(const Session& session) noexcept {
    return static_cast<DeviceMemory&>(*session.memory);
  }
  explicit DeviceMemory(Session& session);

  /// What a default pool is for: one kind of the program's memory, or the runtime's staging.
  struct Use {
    constexpr Use(MemoryKind kind) noexcept : index(static_cast<int>(kind)) {}
    explicit constexpr Use(int other) noexcept : index(other) {}
    int index;
  };
  static const Use staging;

  Budget budget;
  /// Where device memory is the host's: pools of both kinds together.
  Budget machine;
  WaitingLine line;
  std::atomic<std::uint64_t> largest_workspace{0};
  /// Null unless allocations are recorded.
  Recorder* recorder = nullptr;

  void set_limit(std::optional<std::uint64_t> bytes);
  void set_reserve(std::uint64_t bytes);
  /// arena::unbounded without one.
  std::uint64_t limit() const noexcept { return limit_; }
  const char* limit_source() const noexcept { return settings_.limit_source; }
  std::uint64_t reserve() const noexcept { return reserve_; }
  /// Asks the driver. Nullopt if neither its free nor its total memory is known.
  std::optional<std::uint64_t> driver_free();
  MemoryInfo info();

  /// Whether a lowered limit has left more reserved than it allows. Allocation then calls repay().
  bool overdrawn() const noexcept { return overdrawn_.load(std::memory_order_relaxed); }
  void repay();
  /// Whether an allocation may take cached memory without more ado.
  bool at_ease() const noexcept { return !overdrawn() && line.empty(); }

  /// The default pool's PoolState::id, or an id that no pool has.
  std::uint64_t default_id(Use use) const noexcept {
    return default_ids_[use.index].load(std::memory_order_acquire);
  }
  Pool default_pool(Use use);
  void set_default_pool(Use use, std::optional<Pool> pool);
  void shrink_staging();

  /// Some pool has put a departure off.
  std::atomic<bool> has_put_off{false};

  void add_pool(const std::shared_ptr<PoolState>& pool) noexcept;
  /// Dropped pools that still hold memory included.
  std::vector<std::shared_ptr<PoolState>> pools();

 private:
  std::vector<std::string> held() override;
  void trim() override;
  bool close() noexcept override;

  void apply_rules();
  void resume_departures();
  std::optional<Pool> existing_default(Use use);

  std::array<std::atomic<std::uint64_t>, 3> default_ids_{arena::unbounded, arena::unbounded,
                                                         arena::unbounded};
  std::atomic<bool> overdrawn_{false};
  Session& session_;
  const MemorySettings settings_;
  std::atomic<std::uint64_t> limit_{arena::unbounded}, reserve_{0};

  CreationLock::mutex_type creation_mutex_;  // so that only one thread takes the initial bytes
  base::Mutex<base::Rank::fields> mutex_;
  std::array<std::optional<Pool>, 3> defaults_;
  base::Vector<std::weak_ptr<PoolState>> pools_;
};

inline constexpr DeviceMemory::Use DeviceMemory::staging{2};

}  // namespace oarlock::detail
