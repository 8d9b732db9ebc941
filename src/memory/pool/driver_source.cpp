#include "memory/pool/driver_source.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <bit>

#include "base/log.hpp"
#include "base/sizes.hpp"
#include "device/session.hpp"
#include "memory/pool/device_memory.hpp"

namespace oarlock::detail {

Geometry Geometry::of(Session& session, const PoolOptions& options) {
  using arena::Regions;
  const OarlockBackendMemoryInfo& limits = session.limits;
  const bool on_device = options.kind == MemoryKind::device;
  Geometry geometry;
  geometry.alignment =
      std::bit_ceil(std::clamp(limits.alignment_bytes, arena::unit, Regions::max_alignment));
  const auto aligned = [&](std::uint64_t bytes) {
    return base::round_up(std::min(bytes, Regions::max_bytes), geometry.alignment);
  };

  arena::Shape& shape = geometry.shape;
  shape.base_alignment = geometry.alignment;
  shape.initial_bytes = aligned(std::max(options.initial_bytes, options.guaranteed_bytes));
  shape.growth_bytes = aligned(options.growth_bytes);
  shape.granule_bytes = aligned(on_device ? std::max(limits.granularity_bytes, arena::unit) : 4096);
  // A limit that is no multiple of the alignment must still admit an initial size equal to it.
  if (shape.initial_bytes > options.limit_bytes.value_or(arena::unbounded)) {
    shape.initial_bytes = minus_or_zero(shape.initial_bytes, geometry.alignment);
  }
  if (on_device) {
    geometry.padding = limits.padding_bytes;
    shape.min_segment_bytes = aligned(limits.min_segment_bytes);
    if (limits.max_allocation_bytes != 0) {
      shape.max_segment_bytes = base::round_down(
          std::min(limits.max_allocation_bytes, Regions::max_bytes), geometry.alignment);
    }
    if (options.virtual_memory && limits.page_bytes % geometry.alignment == 0 &&
        session.device.has(Feature::virtual_memory)) {
      shape.page_bytes = limits.page_bytes;
    }
  }
  const std::uint64_t largest =
      shape.page_bytes != 0 ? Regions::max_bytes / 2 : shape.max_segment_bytes;
  geometry.max_bytes = minus_or_zero(std::min(largest, Regions::max_bytes / 2), geometry.padding);
  return geometry;
}

struct DriverSource::Allocation : Region {
  std::uint64_t bytes = 0;
  std::uint64_t slack =
      0;  ///< Of those, for alignment. Not charged, so a limit can be met exactly.
  /// Of a reservation: the offsets that the driver failed to unmap. While it has any, or may have,
  /// the reservation cannot be given back.
  std::vector<arena::Range> stuck{};
  bool lost_track = false;

  void fill_from(const OarlockAllocation& given) {
    handle = given.handle;
    address = given.address;
    native = given.native;
  }
  std::uint64_t start() const { return reinterpret_cast<std::uintptr_t>(address); }
  static Allocation* of(const arena::Region& region) {
    return static_cast<Allocation*>(static_cast<Region*>(region.origin.handle));
  }
};

DriverSource::DriverSource(Session& session, DeviceMemory& memory, const PoolOptions& options,
                           const Geometry& geometry, bool staging)
    : session_(session),
      memory_(memory),
      geometry_(geometry),
      blank_{.session = &session,
             .kind = options.kind,
             .on_host = options.kind == MemoryKind::host || session.device.host_memory},
      staging_(staging),
      device_budget_(on_device() ? &memory.budget : nullptr),
      machine_budget_(session.device.host_memory && !staging ? &memory.machine : nullptr) {
  budget.set_cap(options.limit_bytes.value_or(arena::unbounded));
}

std::string DriverSource::last_refusal() {
  const std::lock_guard lock(mutex_);
  return refusal_;
}

std::uint64_t DriverSource::shared_room() const noexcept {
  std::uint64_t room = arena::unbounded;
  for (const Budget* shared : {device_budget_, machine_budget_}) {
    if (cap_of(shared) != arena::unbounded) room = std::min(room, shared->room());
  }
  return room != arena::unbounded ? room + unused_floor() : room;
}

void DriverSource::set_floor(std::uint64_t bytes) noexcept {
  const std::lock_guard lock(mutex_);
  const std::uint64_t unused = unused_floor();
  floor_ = bytes;
  refund_shared(unused - unused_floor());
}

arena::Headroom DriverSource::headroom() {
  arena::Headroom headroom{budget.room(), budget.cap() != arena::unbounded};
  std::uint64_t physical = shared_room();
  if (on_device()) {
    if (memory_.limit() != arena::unbounded) {
      headroom = {std::min(headroom.bytes, memory_.budget.room() + unused_floor()), true};
    }
    std::optional<std::uint64_t> free;
    unless_refused([&] { free = memory_.driver_free(); });
    physical =
        std::min(physical, minus_or_zero(free.value_or(arena::unbounded), memory_.reserve()));
  }
  if (physical < headroom.bytes) headroom = {physical, false};
  if (rlimit limit{}; ::getrlimit(RLIMIT_AS, &limit) == 0) headroom.address_limit = limit.rlim_cur;
  return headroom;
}

template <class Call>
bool DriverSource::unless_refused(Call&& call) {
  std::string refusal;
  try {
    call();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    refusal = error.what();
  }
  const std::lock_guard lock(mutex_);
  refusal_.swap(refusal);
  return refusal_.empty();
}

bool DriverSource::charge(std::uint64_t bytes) noexcept {
  const std::lock_guard lock(mutex_);
  const std::uint64_t shared = minus_or_zero(bytes, unused_floor());
  if (!budget.charge(bytes)) return false;
  if (device_budget_ == nullptr || device_budget_->charge(shared)) {
    if (machine_budget_ == nullptr || machine_budget_->charge(shared)) return true;
    if (device_budget_ != nullptr) device_budget_->refund(shared);
  }
  budget.refund(bytes);
  ++device_refusals;
  return false;
}

/// Charges the budgets for what `call` takes from the driver. False if any of them refuses.
template <class Call>
bool DriverSource::grow_by(std::uint64_t bytes, Call&& call) {
  if (!charge(bytes)) return false;
  bool granted = false;
  try {
    granted = keeps_reserve(bytes) && unless_refused(call);
  } catch (...) {
    refund(bytes);
    throw;
  }
  if (!granted) {
    refund(bytes);
    ++device_refusals;
    return false;
  }
  raise_to(peak_reserved, reserved += bytes);
  ++driver_allocations;
  return true;
}

bool DriverSource::take_apart(std::uint64_t bytes, Function<void()> call) {
  if (!grow_by(bytes, call)) return false;
  ++driver_pieces;
  return true;
}

void DriverSource::give_back_apart(std::uint64_t bytes) noexcept {
  reserved -= bytes;
  refund(bytes);
}

/// The budget allows for the reserve already, but not for what others hold on the device.
bool DriverSource::keeps_reserve(std::uint64_t bytes) {
  if (!on_device() || memory_.reserve() == 0 || session_.limits.free_bytes_known == 0) return true;
  return minus_or_zero(memory_.driver_free().value_or(0), memory_.reserve()) >= bytes;
}

void DriverSource::refund(std::uint64_t bytes) noexcept {
  const std::lock_guard lock(mutex_);
  const std::uint64_t unused = unused_floor();
  budget.refund(bytes);
  refund_shared(bytes - (unused_floor() - unused));
}

void DriverSource::refund_shared(std::uint64_t bytes) noexcept {
  if (device_budget_ != nullptr) device_budget_->refund(bytes);
  if (machine_budget_ != nullptr) machine_budget_->refund(bytes);
}

void DriverSource::allocate(Allocation& allocation) {
  auto given = driver::sized<OarlockAllocation>();
  const auto pin = [&] {
    try {
      return session_.driver.try_call(&OarlockBackend::allocate_host, allocation.bytes, &given);
    } catch (const Error& error) {  // the program may have pinned all that the driver allows
      if (!staging_ || error.code() != ErrorCode::out_of_memory) throw;
      return false;
    }
  };
  if (on_device()) {
    session_.driver.call(&OarlockBackend::allocate, allocation.bytes, &given);
  } else if (!pin()) {
    given = {};
    given.address = ::mmap(nullptr, allocation.bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (given.address == MAP_FAILED) {
      base::fail(ErrorCode::out_of_memory, "the system has no {} of host memory to give",
                 format_bytes(allocation.bytes));
    }
    given.native = given.address;
  }
  allocation.fill_from(given);
}

std::optional<arena::Origin> DriverSource::take_segment(std::uint64_t bytes) {
  if (bytes > geometry_.shape.max_segment_bytes) return std::nullopt;
  const std::uint64_t slack = slack_;
  auto allocation = std::make_unique<Allocation>(Allocation{blank_, bytes + slack, slack});
  if (!grow_by(bytes, [&] { allocate(*allocation); })) return std::nullopt;
  ++driver_pieces;
  const std::uint64_t aligned = arena::align_up(allocation->start(), geometry_.alignment);
  const std::uint64_t offset = aligned - allocation->start();
  if (offset <= slack) {
    return arena::Origin{static_cast<Region*>(allocation.release()), aligned, offset};
  }
  deallocate(*allocation);
  slack_ = geometry_.alignment;
  return take_segment(bytes);
}

void DriverSource::deallocate(const Allocation& allocation) noexcept {
  if (allocation.handle == nullptr) {
    ::munmap(allocation.address, allocation.bytes);
  } else {
    session_.driver.call_if_possible(
        on_device() ? &OarlockBackend::deallocate : &OarlockBackend::deallocate_host,
        allocation.handle, allocation.bytes);
  }
  reserved -= allocation.bytes - allocation.slack;
  refund(allocation.bytes - allocation.slack);
}

std::optional<arena::Origin> DriverSource::reserve(std::uint64_t bytes) {
  auto allocation = std::make_unique<Allocation>(Allocation{blank_, bytes});
  auto given = driver::sized<OarlockAllocation>();
  bool granted = false;
  unless_refused(
      [&] { granted = session_.driver.try_call(&OarlockBackend::reserve, bytes, &given); });
  if (!granted) return std::nullopt;
  allocation->fill_from(given);
  const std::uint64_t start = allocation->start();
  return arena::Origin{static_cast<Region*>(allocation.release()), start};
}

bool DriverSource::map(const arena::Region& region, arena::Range pages, std::uint64_t piece_bytes) {
  Allocation& allocation = *Allocation::of(region);
  const std::uint64_t offset = region.offset_of(pages.begin);
  const std::uint64_t whole = base::round_down(pages.size(), piece_bytes);
  const auto map_at = [&](std::uint64_t at, std::uint64_t bytes, std::uint64_t each) {
    if (bytes == 0) return;
    session_.driver.call(&OarlockBackend::map, allocation.handle, at, bytes, each);
    driver_pieces += bytes / each;
  };
  return grow_by(pages.size(), [&] {
    map_at(offset, whole, piece_bytes);
    try {
      map_at(offset + whole, pages.size() - whole, pages.size() - whole);
    } catch (...) {
      if (whole != 0) unmap(allocation, {offset, offset + whole});
      throw;
    }
  });
}

bool DriverSource::move(const arena::Region& to, std::uint64_t address, const arena::Region& from,
                        arena::Range piece) {
  bool moved = false;
  unless_refused([&] {
    moved = session_.driver.try_call(&OarlockBackend::move, Allocation::of(to)->handle,
                                     to.offset_of(address), Allocation::of(from)->handle,
                                     from.offset_of(piece.begin), piece.size());
  });
  if (moved) ++driver_allocations;
  return moved;
}

bool DriverSource::try_unmap(const Allocation& allocation, arena::Range offsets, bool warn) noexcept
    try {
  const OarlockStatus status = session_.driver.call_if_possible(
      &OarlockBackend::unmap, allocation.handle, offsets.begin, offsets.size());
  if (status == OARLOCK_OK) return true;
  const Error error = driver::take_failure(status, session_.device.id);
  // A lost device is only ever closed, which needs its reservations gone.
  if (error.code() == ErrorCode::device_lost || session_.driver.lost() != nullptr) return true;
  if (warn) {
    base::log(LogLevel::warning, "{}; the driver may still hold {}", error.what(),
              format_bytes(offsets.size()));
  }
  return false;
} catch (const std::bad_alloc&) {
  return false;
}

bool DriverSource::unmap(Allocation& allocation, arena::Range offsets) noexcept {
  if (try_unmap(allocation, offsets, true)) return true;
  // The failure may have come before the driver was reached, or after part of the work.
  if (try_unmap(allocation, offsets, false)) return false;
  const std::lock_guard lock(mutex_);
  try {
    allocation.stuck.push_back(offsets);
  } catch (const std::bad_alloc&) {
    allocation.lost_track = true;
  }
  return false;
}

bool DriverSource::unmap(const arena::Region& region, arena::Range pages) noexcept {
  const std::uint64_t offset = region.offset_of(pages.begin);
  const bool gone = unmap(*Allocation::of(region), {offset, offset + pages.size()});
  // Any of the pages may have gone even after a failure, so none counts as the pool's any more.
  reserved -= pages.size();
  refund(pages.size());
  return gone;
}

void DriverSource::release(const arena::Region& region) noexcept {
  const std::unique_ptr<Allocation> allocation(Allocation::of(region));
  if (!region.paged) return deallocate(*allocation);
  std::erase_if(allocation->stuck,
                [&](arena::Range offsets) { return try_unmap(*allocation, offsets, false); });
  if (!allocation->stuck.empty() || allocation->lost_track) return;
  session_.driver.call_if_possible(&OarlockBackend::unreserve, allocation->handle,
                                   allocation->bytes);
}

}  // namespace oarlock::detail
