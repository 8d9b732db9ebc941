// A device's memory entries.
#include <cstring>

#include "base/process.hpp"
#include "common/shared_pages.hpp"
#include "device.hpp"

namespace oarlock::backend::sim {
namespace {

constexpr std::uint64_t granularity_bytes = 256;

std::shared_ptr<Region> mapped_region(std::uint64_t bytes, bool addressed) {
  if (bytes == 0) base::fail(ErrorCode::invalid_argument, "an allocation cannot be empty");
  auto region = std::make_shared<Region>(bytes, addressed);
  region->map({0, bytes}, bytes);
  return region;
}

void require_whole(const char* what, std::uint64_t bytes, std::uint64_t unit) {
  if (unit == 0 || bytes % unit != 0) {
    base::fail(ErrorCode::invalid_argument, "{}, {}, is not a multiple of {}", what, bytes, unit);
  }
}

/// The user's memory that is pinned in place, for all the devices.
struct PinnedInPlace {
  std::mutex mutex;
  std::map<std::uintptr_t, std::uintptr_t> ends;  // by their beginning

  /// The end of the last range that starts before `address`; 0 if none does.
  [[nodiscard]] std::uintptr_t end_of_last_before(std::uintptr_t address) const {
    const auto after = ends.lower_bound(address);
    return after == ends.begin() ? 0 : std::prev(after)->second;
  }
};
constinit base::PerProcess<PinnedInPlace> pinned_in_place;

void require_within_one_pin(const void* host, std::uint64_t bytes) {
  const auto begin = reinterpret_cast<std::uintptr_t>(host);
  const std::lock_guard lock(pinned_in_place->mutex);
  if (pinned_in_place->end_of_last_before(begin + 1) >= begin + bytes) return;
  base::fail(ErrorCode::invalid_argument, "the {} bytes at {} are not all in one pinned range",
             bytes, host);
}

}  // namespace

void Device::query_memory(OarlockBackendMemoryInfo* info) {
  driver_call("query_memory");
  info->total_bytes = options_.memory_bytes;
  info->free_bytes = options_.memory_bytes - used_bytes_;
  info->free_bytes_known = 1;
  info->granularity_bytes = info->alignment_bytes = granularity_bytes;
  info->page_bytes = has(Feature::virtual_memory) ? page_bytes : 0;
}

void Device::charge(std::uint64_t bytes) {
  std::uint64_t used = used_bytes_;
  do {
    if (bytes > options_.memory_bytes - used) {
      base::fail(ErrorCode::out_of_memory, "{} do not fit: {} of the device's {} is free",
                 format_bytes(bytes), format_bytes(options_.memory_bytes - used),
                 format_bytes(options_.memory_bytes));
    }
  } while (!used_bytes_.compare_exchange_weak(used, used + bytes));
}

void Device::publish(Allocation::Kind kind, const std::shared_ptr<Region>& region,
                     Region::Range range, OarlockAllocation* allocation) {
  std::byte* start = region->device_address();
  if (kind == Allocation::Kind::pinned) start = region->bytes_of(range);
  void* name = fresh_name();
  allocation->handle = allocations_.add({kind, region, range, name}, name);
  allocation->address = start != nullptr ? start + range.begin : nullptr;
  allocation->native = start != nullptr ? allocation->address : name;
}

std::uint64_t Device::release(Allocation::Kind kind, void* allocation, std::uint64_t bytes) {
  const Allocation gone = allocations_.remove(allocation);
  if (gone.kind != kind) complain("an allocation was given back through the wrong entry");
  if (gone.kind == Allocation::Kind::adopted) return 0;
  if (bytes != gone.region->size()) {
    complain(base::format("{} bytes were given back as {}", gone.region->size(), bytes));
  }
  const Region::Remains remains = gone.region->retire();
  if (remains.claimed) complain("memory was freed while queued work uses it");
  if (gone.kind != Allocation::Kind::pinned) used_bytes_ -= remains.mapped_bytes;
  return remains.mapped_bytes;
}

void Device::allocate(std::uint64_t bytes, OarlockAllocation* allocation) {
  driver_call("allocate");
  charge(bytes);
  try {
    publish(Allocation::Kind::plain, mapped_region(bytes, has(Feature::pointers)), {0, bytes},
            allocation);
  } catch (...) {
    used_bytes_ -= bytes;
    throw;
  }
}

void Device::deallocate(void* allocation, std::uint64_t bytes) {
  release(Allocation::Kind::plain, allocation, bytes);
}

bool Device::allocate_host(std::uint64_t bytes, OarlockAllocation* allocation) {
  if (!has(Feature::pinned_memory)) return false;
  driver_call("allocate_host");
  publish(Allocation::Kind::pinned, mapped_region(bytes, false), {0, bytes}, allocation);
  return true;
}

void Device::deallocate_host(void* allocation, std::uint64_t bytes) {
  release(Allocation::Kind::pinned, allocation, bytes);
}

bool Device::pin_host(void* address, std::uint64_t bytes, std::int32_t /*read_only*/) {
  if (!has(Feature::pinned_memory)) return false;
  driver_call("pin_host");
  const auto begin = reinterpret_cast<std::uintptr_t>(address);
  const std::lock_guard lock(pinned_in_place->mutex);
  if (pinned_in_place->end_of_last_before(begin + bytes) > begin) {
    base::fail(ErrorCode::invalid_argument, "some of the {} bytes at {} are pinned already", bytes,
               static_cast<const void*>(address));
  }
  pinned_in_place->ends.emplace(begin, begin + bytes);
  return true;
}

void Device::unpin_host(void* address) {
  const std::lock_guard lock(pinned_in_place->mutex);
  if (pinned_in_place->ends.erase(reinterpret_cast<std::uintptr_t>(address)) == 0) {
    complain("memory was unpinned that is not pinned");
  }
}

void Device::adopt_memory(void* data, std::uint64_t bytes, OarlockAllocation* allocation) {
  driver_call("adopt_memory");
  std::uint64_t offset = 0;
  const auto owner = allocations_.find([&](const Allocation& candidate) {
    const auto start = reinterpret_cast<std::uintptr_t>(candidate.region->device_address());
    offset = start != 0 ? reinterpret_cast<std::uintptr_t>(data) - start : 0;
    return start != 0 ? offset < candidate.region->size() : candidate.name == data;
  });
  if (!owner) {
    base::fail(ErrorCode::invalid_argument,
               "{} is not memory of this device; adopt host memory as MemoryKind::host",
               static_cast<const void*>(data));
  }
  owner->region->check_mapped({offset, offset + bytes});
  publish(Allocation::Kind::adopted, owner->region, {offset, offset + bytes}, allocation);
}

void Device::forget_memory(void* allocation) { release(Allocation::Kind::adopted, allocation, 0); }

void Device::locate_memory(void* allocation, const void** whole, std::uint64_t* offset) {
  const Allocation found = allocations_.get(allocation);
  *whole = found.region.get();
  *offset = found.range.begin;
}

bool Device::reserve(std::uint64_t bytes, OarlockAllocation* allocation) {
  if (!has(Feature::virtual_memory)) return false;
  driver_call("reserve");
  require_whole("a reservation's size", bytes, page_bytes);
  publish(Allocation::Kind::reservation, std::make_shared<Region>(bytes, has(Feature::pointers)),
          {0, bytes}, allocation);
  return true;
}

void Device::unreserve(void* allocation, std::uint64_t bytes) {
  if (const std::uint64_t mapped = release(Allocation::Kind::reservation, allocation, bytes)) {
    complain(base::format("a reservation was given back with {} mapped", format_bytes(mapped)));
  }
}

Device::Allocation Device::reservation(void* allocation) const {
  Allocation found = allocations_.get(allocation);
  if (found.kind != Allocation::Kind::reservation) {
    base::fail(ErrorCode::invalid_argument, "only a reservation can be mapped and unmapped");
  }
  return found;
}

void Device::map(void* allocation, std::uint64_t offset, std::uint64_t bytes,
                 std::uint64_t piece_bytes) {
  driver_call("map");
  require_whole("a mapping's offset", offset, page_bytes);
  require_whole("a piece's size", piece_bytes, page_bytes);
  require_whole("a mapping's size", bytes, piece_bytes);
  charge(bytes);
  try {
    reservation(allocation).region->map({offset, offset + bytes}, piece_bytes);
  } catch (...) {
    used_bytes_ -= bytes;
    throw;
  }
}

void Device::unmap(void* allocation, std::uint64_t offset, std::uint64_t bytes) {
  driver_call("unmap");
  reservation(allocation).region->unmap({offset, offset + bytes});
  used_bytes_ -= bytes;
}

void Device::move(void* to, std::uint64_t to_offset, void* from, std::uint64_t from_offset,
                  std::uint64_t bytes) {
  driver_call("move");
  require_whole("a mapping's offset", to_offset, page_bytes);
  const Region::Range piece{from_offset, from_offset + bytes};
  const Region::Range place{to_offset, to_offset + bytes};
  const std::shared_ptr<Region> source = reservation(from).region;
  const std::shared_ptr<Region> destination = reservation(to).region;
  source->check_one_piece(piece);
  destination->map(place, bytes);
  try {
    source->unmap(piece);
  } catch (...) {
    destination->unmap(place);
    throw;
  }
}

void Device::create_shared(std::uint64_t bytes, std::uint64_t alignment, std::int32_t* descriptor,
                           OarlockAllocation* allocation) {
  base::Descriptor file = create_shared_pages(bytes);
  open_shared(file.get(), bytes, alignment, allocation);
  *descriptor = file.release();
}

void Device::open_shared(std::int32_t descriptor, std::uint64_t bytes, std::uint64_t alignment,
                         OarlockAllocation* allocation) {
  require(Feature::shareable_memory);
  driver_call("open_shared");
  const auto region =
      std::make_shared<Region>(bytes, has(Feature::pointers), alignment, descriptor);
  charge(bytes);
  try {
    publish(Allocation::Kind::shared, region, {0, bytes}, allocation);
  } catch (...) {
    used_bytes_ -= bytes;
    throw;
  }
}

void Device::close_shared(void* allocation, std::uint64_t bytes) {
  release(Allocation::Kind::shared, allocation, bytes);
}

Claim Device::claim(void* allocation, std::uint64_t offset, std::uint64_t bytes) const {
  Allocation found = allocations_.get(allocation);
  const auto [begin, end] = found.range;
  if (offset > end - begin || bytes > end - begin - offset) {
    base::fail(ErrorCode::invalid_argument, "{} bytes at offset {} leave an allocation of {}",
               bytes, offset, end - begin);
  }
  return {std::move(found.region), {begin + offset, begin + offset + bytes}};
}

Claim Device::claim(const OarlockMemory& memory, std::uint64_t bytes) {
  if (memory.device == nullptr) return Claim(memory.host);
  if (reinterpret_cast<std::uintptr_t>(memory.allocation) + memory.offset ==
      reinterpret_cast<std::uintptr_t>(memory.host)) {
    require_within_one_pin(memory.host, bytes);
    return Claim(memory.host);
  }
  return static_cast<Device*>(memory.device)->claim(memory.allocation, memory.offset, bytes);
}

void Device::task_address(void* allocation, std::uint64_t offset, std::uint64_t bytes,
                          void** address) {
  const Allocation found = allocations_.get(allocation);
  *address = found.kind == Allocation::Kind::reservation
                 ? found.region->bytes_around_holes({offset, offset + bytes})
                 : claim(allocation, offset, bytes).data();
}

void Device::write(void* allocation, std::uint64_t offset, const void* source,
                   std::uint64_t bytes) {
  driver_call("write");
  std::memcpy(claim(allocation, offset, bytes).data(), source, bytes);
}

void Device::read(void* allocation, std::uint64_t offset, void* destination, std::uint64_t bytes) {
  driver_call("read");
  std::memcpy(destination, claim(allocation, offset, bytes).data(), bytes);
}

}  // namespace oarlock::backend::sim
