#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include <oarlock/pool.hpp>

#include "memory/pool/budget.hpp"
#include "memory/pool/settings.hpp"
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

  Budget budget;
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

  /// The default pool's PoolState::id, or an id that no pool has.
  std::uint64_t default_id(MemoryKind kind) const noexcept {
    return default_ids_[static_cast<int>(kind)].load(std::memory_order_acquire);
  }
  Pool default_pool(MemoryKind kind);
  void set_default_pool(MemoryKind kind, std::optional<Pool> pool);

  void add_pool(const std::shared_ptr<PoolState>& pool);
  /// Dropped pools that still hold memory included.
  std::vector<std::shared_ptr<PoolState>> pools();

 private:
  std::vector<std::string> held() override;
  void trim() override;
  bool close() noexcept override;

  void apply_rules();
  std::optional<Pool> existing_default(MemoryKind kind);

  std::array<std::atomic<std::uint64_t>, 2> default_ids_{arena::unbounded, arena::unbounded};
  std::atomic<bool> overdrawn_{false};
  Session& session_;
  const MemorySettings settings_;
  std::atomic<std::uint64_t> limit_{arena::unbounded}, reserve_{0};

  CreationLock::mutex_type creation_mutex_;  // so that only one thread takes the initial bytes
  base::Mutex<base::Rank::fields> mutex_;
  std::array<std::optional<Pool>, 2> defaults_;
  std::vector<std::weak_ptr<PoolState>> pools_;
};

}  // namespace oarlock::detail
