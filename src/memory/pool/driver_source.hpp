#pragma once

#include <atomic>
#include <string>

#include <oarlock/pool.hpp>

#include "arena/heap.hpp"
#include "base/locks.hpp"
#include "memory/location.hpp"
#include "memory/pool/budget.hpp"

namespace oarlock::detail {

class DeviceMemory;

/// The sizes that a device imposes on a pool.
struct Geometry {
  arena::Shape shape{};
  std::uint64_t alignment = arena::unit;  ///< Of every buffer.
  std::uint64_t padding = 0;              ///< After every buffer.
  std::uint64_t max_bytes = 0;            ///< Of one buffer.

  static Geometry of(Session& session, const PoolOptions& options);
};

/// Gets a pool's memory from the driver, within the pool's limit and the device's. The handle of
/// each arena::Origin that it makes is a Region.
class DriverSource final : public arena::Source {
 public:
  DriverSource(Session& session, DeviceMemory& memory, const PoolOptions& options,
               const Geometry& geometry, bool staging);

  static Location locate(const arena::Region& region, std::uint64_t address) noexcept {
    return {static_cast<const Region*>(region.origin.handle),
            region.origin.offset + region.offset_of(address)};
  }
  /// Where an empty buffer is.
  Location nowhere() const noexcept { return {&blank_, 0}; }

  Budget budget;
  std::atomic<std::uint64_t> reserved{0}, peak_reserved{0}, driver_allocations{0}, driver_pieces{0};
  /// Those refusals that were not for the pool's own limit.
  std::atomic<std::uint64_t> device_refusals{0};
  /// The driver's words when it last refused, unless it has obliged since.
  std::string last_refusal();

  /// The caps that this pool shares with others; arena::unbounded where one does not apply.
  std::uint64_t device_cap() const noexcept { return cap_of(device_budget_); }
  std::uint64_t machine_cap() const noexcept { return cap_of(machine_budget_); }
  std::uint64_t tightest_cap() const noexcept {
    return std::min({budget.cap(), device_cap(), machine_cap()});
  }
  /// What is left under those two, for this pool.
  std::uint64_t shared_room() const noexcept;
  /// The pool counts against those two with at least this much, whatever it holds at the moment.
  std::uint64_t floor() const noexcept { return floor_; }
  /// It is no higher than what the pool holds, or than it was.
  void set_floor(std::uint64_t bytes) noexcept;
  /// How much the pool could give back and still hold its floor.
  std::uint64_t above_floor() const noexcept {
    return floor_ != 0 ? minus_or_zero(reserved, floor_) : arena::unbounded;
  }
  /// The same for pools that compete for the device's memory.
  const void* shared_budget() const noexcept {
    if (staging_) return this;
    return machine_budget_ != nullptr ? machine_budget_ : device_budget_;
  }

  /// For one piece that `call` takes from the driver, outside the heap. False if it is refused.
  bool take_apart(std::uint64_t bytes, Function<void()> call);
  void give_back_apart(std::uint64_t bytes) noexcept;

  arena::Headroom headroom() override;
  std::optional<arena::Origin> take_segment(std::uint64_t bytes) override;
  std::optional<arena::Origin> reserve(std::uint64_t bytes) override;
  bool map(const arena::Region& region, arena::Range pages, std::uint64_t piece_bytes) override;
  bool move(const arena::Region& to, std::uint64_t address, const arena::Region& from,
            arena::Range piece) override;
  bool unmap(const arena::Region& region, arena::Range pages) noexcept override;
  void release(const arena::Region& region) noexcept override;

 private:
  struct Allocation;

  bool on_device() const noexcept { return blank_.kind == MemoryKind::device; }
  template <class Call>
  bool unless_refused(Call&& call);
  template <class Call>
  bool grow_by(std::uint64_t bytes, Call&& call);
  static std::uint64_t cap_of(const Budget* shared) noexcept {
    return shared != nullptr ? shared->cap() : arena::unbounded;
  }
  std::uint64_t unused_floor() const noexcept { return minus_or_zero(floor_, budget.charged()); }
  bool charge(std::uint64_t bytes) noexcept;
  bool keeps_reserve(std::uint64_t bytes);
  bool try_unmap(const Allocation& allocation, arena::Range offsets, bool warn) noexcept;
  bool unmap(Allocation& allocation, arena::Range offsets) noexcept;
  void refund(std::uint64_t bytes) noexcept;
  void refund_shared(std::uint64_t bytes) noexcept;
  void allocate(Allocation& allocation);
  void deallocate(const Allocation& allocation) noexcept;

  Session& session_;
  DeviceMemory& memory_;
  const Geometry& geometry_;
  const Region blank_;
  const bool staging_;
  Budget* const device_budget_;
  Budget* const machine_budget_;
  std::atomic<std::uint64_t> slack_{0};  // added to each segment once one has come misaligned
  std::atomic<std::uint64_t> floor_{0};
  // Guards the next, changes to the floor and the charges, and what is stuck in each reservation.
  base::Mutex<base::Rank::fields> mutex_;
  std::string refusal_;
};

}  // namespace oarlock::detail
