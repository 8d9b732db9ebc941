#include "memory/pool/driver_source.hpp"

#include <sys/mman.h>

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
  shape.initial_bytes = aligned(options.initial_bytes);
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
                           const Geometry& geometry)
    : session_(session),
      memory_(memory),
      geometry_(geometry),
      blank_{.session = &session,
             .kind = options.kind,
             .on_host = options.kind == MemoryKind::host || session.device.host_memory} {
  budget.set_cap(options.limit_bytes.value_or(arena::unbounded));
}

std::string DriverSource::last_refusal() {
  const std::lock_guard lock(refusal_mutex_);
  return refusal_;
}

arena::Headroom DriverSource::headroom() {
  arena::Headroom limited{budget.room(), budget.cap() != arena::unbounded};
  if (!on_device()) return limited;
  if (memory_.limit() != arena::unbounded) {
    limited = {std::min(limited.bytes, memory_.budget.room()), true};
  }
  std::optional<std::uint64_t> free;
  unless_refused([&] { free = memory_.driver_free(); });
  const std::uint64_t physical = std::min(
      memory_.budget.room(), minus_or_zero(free.value_or(arena::unbounded), memory_.reserve()));
  return limited.bytes <= physical ? limited : arena::Headroom{physical, false};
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
  const std::lock_guard lock(refusal_mutex_);
  refusal_ = refusal;
  return refusal.empty();
}

/// Charges both budgets for what `call` takes from the driver. False if any of the three refuses.
template <class Call>
bool DriverSource::grow_by(std::uint64_t bytes, Call&& call) {
  if (!budget.charge(bytes)) return false;
  if (on_device() && !memory_.budget.charge(bytes)) {
    budget.refund(bytes);
    ++device_refusals;
    return false;
  }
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

/// The budget allows for the reserve already, but not for what others hold on the device.
bool DriverSource::keeps_reserve(std::uint64_t bytes) {
  if (!on_device() || memory_.reserve() == 0 || session_.limits.free_bytes_known == 0) return true;
  return minus_or_zero(memory_.driver_free().value_or(0), memory_.reserve()) >= bytes;
}

void DriverSource::refund(std::uint64_t bytes) noexcept {
  budget.refund(bytes);
  if (on_device()) memory_.budget.refund(bytes);
}

void DriverSource::allocate(Allocation& allocation) {
  auto given = driver::sized<OarlockAllocation>();
  if (on_device()) {
    session_.driver.call(&OarlockBackend::allocate, allocation.bytes, &given);
  } else if (!session_.driver.try_call(&OarlockBackend::allocate_host, allocation.bytes, &given)) {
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

bool DriverSource::map(const arena::Region& region, arena::Range pages) {
  // Each page is a piece of its own, since a driver unmaps only whole pieces.
  return grow_by(pages.size(), [&] {
    session_.driver.call(&OarlockBackend::map, Allocation::of(region)->handle,
                         region.offset_of(pages.begin), pages.size(), geometry_.shape.page_bytes);
  });
}

bool DriverSource::unmap(const arena::Region& region, arena::Range pages) noexcept {
  const OarlockStatus status =
      session_.driver.call_if_possible(&OarlockBackend::unmap, Allocation::of(region)->handle,
                                       region.offset_of(pages.begin), pages.size());
  if (status != OARLOCK_OK) {
    const Error error = driver::take_failure(status, session_.device.id);
    // Any of the pages may have gone even so, and none can be handed out again without mapping it.
    if (error.code() != ErrorCode::device_lost && session_.driver.lost() == nullptr) {
      base::log(LogLevel::warning, "{}; the driver may still hold {}", error.what(),
                format_bytes(pages.size()));
    }
  }
  reserved -= pages.size();
  refund(pages.size());
  return true;
}

void DriverSource::release(const arena::Region& region) noexcept {
  const std::unique_ptr<Allocation> allocation(Allocation::of(region));
  if (region.paged) {
    session_.driver.call_if_possible(&OarlockBackend::unreserve, allocation->handle,
                                     allocation->bytes);
  } else {
    deallocate(*allocation);
  }
}

}  // namespace oarlock::detail
