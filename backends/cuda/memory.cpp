#include "cuda/memory.hpp"

#include <iterator>

#include "base/format.hpp"
#include "common/entry.hpp"
#include "cuda/device.hpp"
#include "cuda/entries.hpp"

namespace oarlock::backend::cuda {
namespace {

/// What the driver knows of an address: all zeros if nothing.
struct PointerFacts {
  explicit PointerFacts(const void* pointer) : address(to_address(pointer)) {
    int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        CU_POINTER_ATTRIBUTE_RANGE_SIZE,     CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
    void* values[] = {&memory_type, &managed,     &device_index,
                      &range_start, &range_bytes, &device_address};
    driver.cuPointerGetAttributes(std::size(attributes), attributes, values, address);
  }
  [[nodiscard]] std::uint64_t bytes_left() const { return range_start + range_bytes - address; }

  CUdeviceptr address, device_address = 0, range_start = 0;
  std::size_t range_bytes = 0;
  int memory_type = 0, managed = 0, device_index = 0;
};

void query_memory(Device* device, OarlockBackendMemoryInfo* info) {
  const RelaxedScope scope(*device);
  std::size_t free_bytes = 0, total_bytes = 0;
  driver.cuMemGetInfo(&free_bytes, &total_bytes);
  info->total_bytes = total_bytes;
  info->free_bytes = free_bytes;
  info->free_bytes_known = 1;
  info->page_bytes = device->virtual_memory.page_bytes();
  info->alignment_bytes = 256;
}

void allocate(Device* device, std::uint64_t bytes, OarlockAllocation* allocation) {
  const RelaxedScope scope(*device);
  CUdeviceptr address = 0;
  allocating(*device, [&] { driver.cuMemAlloc(&address, bytes); });
  set_allocation(allocation, to_pointer(address));
}

void deallocate(Device* device, void* allocation, std::uint64_t /*bytes*/) {
  const RelaxedScope scope(*device, std::nothrow);
  device->releases.release([](void* memory) { driver.cuMemFree(to_address(memory)); }, allocation);
}

void allocate_host(Device* device, std::uint64_t bytes, OarlockAllocation* allocation) {
  const RelaxedScope scope(*device);
  void* address = nullptr;
  allocating(*device, [&] {
    driver.cuMemHostAlloc(&address, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  });
  set_allocation(allocation, address);
}

void deallocate_host(Device* device, void* allocation, std::uint64_t /*bytes*/) {
  const RelaxedScope scope(*device, std::nothrow);
  device->releases.release([](void* memory) { driver.cuMemFreeHost(memory); }, allocation);
}

bool pin_host(Device* device, void* address, std::uint64_t bytes, std::int32_t read_only) {
  const RelaxedScope scope(*device);
  unsigned flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
  if (read_only != 0 &&
      attribute_of(device->handle, CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED) != 0) {
    flags |= CU_MEMHOSTREGISTER_READ_ONLY;
  }
  const int status = driver.cuMemHostRegister.unchecked(address, bytes, flags);
  for (const int refusal :
       {CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_OPERATING_SYSTEM, CUDA_ERROR_NOT_PERMITTED,
        CUDA_ERROR_NOT_SUPPORTED, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED}) {
    if (status == refusal) return false;
  }
  driver.cuMemHostRegister.check(status);
  // Kernels get the host's address for pinned memory, and some systems give the device another.
  try {
    if (PointerFacts(address).device_address == to_address(address)) return true;
  } catch (...) {
    driver.cuMemHostUnregister.unchecked(address);
    throw;
  }
  driver.cuMemHostUnregister(address);
  return false;
}

void unpin_host(Device* device, void* address) {
  const RelaxedScope scope(*device, std::nothrow);
  driver.cuMemHostUnregister(address);
}

/// How far, up to `wanted`, the device's memory goes on without a gap. A pointer's range is its
/// reservation, of which the owner may have mapped any pieces, from any device.
std::uint64_t mapped_bytes(const Device& device, CUdeviceptr start, std::uint64_t wanted) {
  CUdeviceptr end = start;
  while (end - start < wanted) {
    const PointerFacts facts(to_pointer(end));
    if (facts.memory_type != CU_MEMORYTYPE_DEVICE || facts.device_index != device.index) break;
    CUdeviceptr piece = 0;
    std::size_t piece_bytes = 0;
    const int status = driver.cuMemGetAddressRange.unchecked(&piece, &piece_bytes, end);
    if (status == CUDA_ERROR_NOT_FOUND || status == CUDA_ERROR_INVALID_VALUE) break;
    driver.cuMemGetAddressRange.check(status);
    if (piece + piece_bytes <= end) break;
    end = piece + piece_bytes;
  }
  return end - start;
}

void adopt_memory(Device* device, void* data, std::uint64_t bytes, OarlockAllocation* allocation) {
  const RelaxedScope scope(*device);
  const PointerFacts facts(data);
  const void* shown = data;
  if (facts.managed == 0 && facts.memory_type != CU_MEMORYTYPE_DEVICE) {
    base::fail(ErrorCode::invalid_argument,
               "{} is not device memory, or is not mapped; adopt host memory as MemoryKind::host",
               shown);
  }
  if (facts.managed == 0 && facts.device_index != device->index) {
    base::fail(ErrorCode::invalid_argument,
               "{} is memory of cuda:{}; adopt it on a stream of that device", shown,
               facts.device_index);
  }
  const std::uint64_t left =
      facts.managed != 0 ? facts.bytes_left() : mapped_bytes(*device, facts.address, bytes);
  if (bytes > left) {
    base::fail(ErrorCode::invalid_argument,
               "cannot adopt {} bytes at {}: its allocation has {} left that are mapped", bytes,
               shown, left);
  }
  set_allocation(allocation, data);
}

void forget_memory(Device* /*device*/, void* /*allocation*/) {}

}  // namespace

bool is_pinned(const OarlockMemory& memory, std::uint64_t bytes) {
  if (memory.device != nullptr) return true;
  const PointerFacts facts(memory.host);
  return facts.memory_type == CU_MEMORYTYPE_HOST && facts.device_address == facts.address &&
         bytes <= facts.bytes_left();
}

void add_memory(OarlockBackend& table) {
  table.query_memory = entry<&query_memory>;
  table.allocate = entry<&allocate>;
  table.deallocate = entry<&deallocate>;
  table.allocate_host = entry<&allocate_host>;
  table.deallocate_host = entry<&deallocate_host>;
  table.pin_host = entry<&pin_host>;
  table.unpin_host = entry<&unpin_host>;
  table.adopt_memory = entry<&adopt_memory>;
  table.forget_memory = entry<&forget_memory>;
}

}  // namespace oarlock::backend::cuda
