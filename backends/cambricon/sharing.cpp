// Memory that processes share: one piece, mapped whole in a reservation of its own.
#include "cambricon/sharing.hpp"

#include "base/descriptor.hpp"
#include "cambricon/device.hpp"
#include "cambricon/runtime.hpp"

namespace oarlock::backend::cambricon {
namespace {

PhysicalProperties shareable_properties(const Mlu& mlu) {
  const Location location{device_location, static_cast<std::uint32_t>(mlu.index())};
  return {default_allocation, posix_descriptor, location, 0, 0};
}

/// A handle of physical memory.
class Physical {
 public:
  Physical() = default;
  Physical(const Physical&) = delete;
  Physical& operator=(const Physical&) = delete;
  ~Physical() {
    if (held_) cndrv().cnMemRelease(handle_);
  }

  /// Returns the descriptor of the new memory.
  base::Descriptor create(const Mlu& mlu, std::uint64_t bytes) {
    const PhysicalProperties properties = shareable_properties(mlu);
    driver_must(cndrv().cnMemCreate, &handle_, bytes, &properties, 0);
    held_ = true;
    int room[2] = {-1, -1};  // the result is untyped, and may be as wide as a pointer
    driver_must(cndrv().cnMemExportToShareableHandle, room, handle_, posix_descriptor, 0);
    base::Descriptor exported(room[0]);
    exported.close_on_exec();
    return exported;
  }
  /// False if the driver calls the descriptor invalid.
  bool import_from(std::intptr_t descriptor, bool by_address) {
    void* argument = by_address ? &descriptor : reinterpret_cast<void*>(descriptor);
    const int status = cndrv().cnMemImportFromShareableHandle(&handle_, argument, posix_descriptor);
    if (status != invalid_value) driver_must.check("cnMemImportFromShareableHandle", status);
    return held_ = status == 0;
  }
  std::uint64_t give_up() noexcept {
    held_ = false;
    return handle_;
  }

 private:
  std::uint64_t handle_ = 0;
  bool held_ = false;
};

void shared_granularity(Mlu* mlu, std::uint64_t* bytes) {
  const Bound bound(mlu);
  const PhysicalProperties properties = shareable_properties(*mlu);
  driver_must(cndrv().cnMemGetAllocationGranularity, bytes, &properties, minimum_granularity);
}

/// CNDrv's manual does not say how an import takes its descriptor, so this tries a good one. The
/// address goes first: taken for a value it is refused, but a value taken for an address crashes.
bool imports_by_address(Mlu& mlu) {
  enum Way { unknown, by_address, by_value };
  static std::atomic<Way> way{unknown};
  if (way == unknown) {
    std::uint64_t bytes = 0;
    shared_granularity(&mlu, &bytes);
    Physical made, imported;
    const base::Descriptor descriptor = made.create(mlu, bytes);
    if (imported.import_from(descriptor.get(), /*by_address=*/true)) {
      way = by_address;
    } else if (imported.import_from(descriptor.get(), /*by_address=*/false)) {
      way = by_value;
    } else {
      base::fail(ErrorCode::unsupported, "CNDrv cannot import the memory that it has exported");
    }
  }
  return way == by_address;
}

std::byte* map_whole(Mlu& mlu, Physical& memory, std::uint64_t bytes, std::uint64_t alignment) {
  std::uint64_t address = 0;
  driver_must(cndrv().cnMemAddressReserve, &address, bytes,
              alignment > page_bytes(mlu.index()) ? alignment : 0, 0, 0);
  auto* start = reinterpret_cast<std::byte*>(address);
  try {
    mlu.mappings().adopt(start, bytes, memory.give_up());
  } catch (...) {
    cndrv().cnMemAddressFree(address, bytes);
    throw;
  }
  return start;
}

void close_shared(Mlu* mlu, std::byte* start, std::uint64_t bytes) {
  const Bound bound(mlu);
  try {
    mlu->mappings().unmap(start, bytes);
  } catch (...) {
    cndrv().cnMemAddressFree(reinterpret_cast<std::uintptr_t>(start), bytes);
    throw;
  }
  mlu->unreserve(start, bytes);
}

void create_shared(Mlu* mlu, std::uint64_t bytes, std::uint64_t alignment, std::int32_t* descriptor,
                   OarlockAllocation* allocation) {
  const Bound bound(mlu);
  Physical memory;
  base::Descriptor exported = memory.create(*mlu, bytes);
  std::byte* start = map_whole(*mlu, memory, bytes, alignment);
  try {
    must(cnrt().cnrtMemset, start, 0, bytes);
  } catch (...) {
    void (*const close_quietly)(void*, void*, std::uint64_t) = entry<&close_shared>;
    close_quietly(mlu, start, bytes);
    throw;
  }
  *descriptor = exported.release();
  set_pointer(allocation, start);
}

void open_shared(Mlu* mlu, std::int32_t descriptor, std::uint64_t bytes, std::uint64_t alignment,
                 OarlockAllocation* allocation) {
  const Bound bound(mlu);
  Physical memory;
  if (!memory.import_from(descriptor, imports_by_address(*mlu))) {
    throw Error(ErrorCode::invalid_argument,
                "the ticket's descriptor is not MLU memory from Buffer::share", invalid_value);
  }
  set_pointer(allocation, map_whole(*mlu, memory, bytes, alignment));
}

}  // namespace

void require_sharing(std::int32_t index) {
  // The PCI address is how another process knows the card.
  if (page_bytes(index) != 0 && cndrv().cnMemExportToShareableHandle &&
      cndrv().cnMemImportFromShareableHandle && cnrt().cnrtDeviceGetPCIBusId &&
      attribute_of(index, attribute::descriptors) != 0) {
    return;
  }
  base::fail(ErrorCode::unsupported,
             "this card or CNDrv cannot export memory as a descriptor; CNToolkit with CNRT 6.14 "
             "and CNDrv 2 can, on cards with virtual memory");
}

void add_sharing(OarlockBackend& table) {
  table.shared_granularity = entry<&shared_granularity>;
  table.create_shared = entry<&create_shared>;
  table.open_shared = entry<&open_shared>;
  table.close_shared = entry<&close_shared>;
}

}  // namespace oarlock::backend::cambricon
