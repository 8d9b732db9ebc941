// Memory that processes share: one piece, mapped whole in a reservation of its own.
#include "base/descriptor.hpp"
#include "common/entry.hpp"
#include "cuda/device.hpp"
#include "cuda/entries.hpp"
#include "cuda/memory.hpp"

namespace oarlock::backend::cuda {
namespace {

PhysicalMemory shareable_properties(const Device& device) {
  PhysicalMemory properties = device.virtual_memory.properties();
  properties.shareable_as = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  return properties;
}

/// Takes `memory` over, even if it throws.
CUdeviceptr map_whole(Device& device, PhysicalHandle memory, std::uint64_t bytes,
                      std::uint64_t alignment) {
  CUdeviceptr start = 0;
  const int status = driver.cuMemAddressReserve.unchecked(
      &start, bytes, alignment > device.virtual_memory.page_bytes() ? alignment : 0, 0, 0);
  if (status != CUDA_SUCCESS) driver.cuMemRelease.unchecked(memory);
  driver.cuMemAddressReserve.check(status);
  try {
    device.virtual_memory.adopt(start, bytes, memory);
  } catch (...) {
    driver.cuMemAddressFree.unchecked(start, bytes);
    throw;
  }
  return start;
}

void close_shared(Device* device, void* allocation, std::uint64_t bytes) {
  const RelaxedScope scope(*device, std::nothrow);
  try {
    device->virtual_memory.unmap(to_address(allocation), bytes);
  } catch (...) {
    driver.cuMemAddressFree.unchecked(to_address(allocation), bytes);
    throw;
  }
  driver.cuMemAddressFree(to_address(allocation), bytes);
}

void shared_granularity(Device* device, std::uint64_t* bytes) {
  const RelaxedScope scope(*device);
  const PhysicalMemory properties = shareable_properties(*device);
  std::size_t granule = 0;
  driver.cuMemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  *bytes = granule;
}

void create_shared(Device* device, std::uint64_t bytes, std::uint64_t alignment,
                   std::int32_t* descriptor, OarlockAllocation* allocation) {
  const RelaxedScope scope(*device);
  const PhysicalMemory properties = shareable_properties(*device);
  PhysicalHandle memory = 0;
  driver.cuMemCreate(&memory, bytes, &properties, 0);
  const CUdeviceptr start = map_whole(*device, memory, bytes, alignment);
  try {
    int number = -1;
    driver.cuMemExportToShareableHandle(&number, memory, properties.shareable_as, 0);
    base::Descriptor exported(number);
    exported.close_on_exec();
    issue(*device, nullptr,
          [&](CUstream stream) { driver.cuMemsetD8Async(start, 0, bytes, stream); });
    *descriptor = exported.release();
  } catch (...) {
    void (*const close_quietly)(void*, void*, std::uint64_t) = entry<&close_shared>;
    close_quietly(device, to_pointer(start), bytes);
    throw;
  }
  set_allocation(allocation, to_pointer(start));
}

void open_shared(Device* device, std::int32_t descriptor, std::uint64_t bytes,
                 std::uint64_t alignment, OarlockAllocation* allocation) {
  const RelaxedScope scope(*device);
  PhysicalHandle memory = 0;
  const int status = driver.cuMemImportFromShareableHandle.unchecked(
      &memory, to_pointer(descriptor), CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  if (status == CUDA_ERROR_INVALID_VALUE) {
    throw Error(ErrorCode::invalid_argument,
                "the ticket's descriptor is not CUDA memory from Buffer::share", status);
  }
  driver.cuMemImportFromShareableHandle.check(status);
  set_allocation(allocation, to_pointer(map_whole(*device, memory, bytes, alignment)));
}

}  // namespace

void add_sharing(OarlockBackend& table) {
  table.shared_granularity = entry<&shared_granularity>;
  table.create_shared = entry<&create_shared>;
  table.open_shared = entry<&open_shared>;
  table.close_shared = entry<&close_shared>;
}

}  // namespace oarlock::backend::cuda
