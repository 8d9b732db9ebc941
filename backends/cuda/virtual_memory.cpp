#include "cuda/virtual_memory.hpp"

#include <algorithm>

#include "common/entry.hpp"
#include "cuda/device.hpp"
#include "cuda/entries.hpp"
#include "cuda/memory.hpp"

namespace oarlock::backend::cuda {
namespace {

Grant grant_to(CUdevice device) {
  return {{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

bool reserve(Device* device, std::uint64_t bytes, OarlockAllocation* allocation) {
  if (device->virtual_memory.page_bytes() == 0) return false;
  const RelaxedScope scope(*device);
  CUdeviceptr start = 0;
  const int status = driver.cuMemAddressReserve.unchecked(&start, bytes, 0, 0, 0);
  // Address space can run out long before memory does, as under `ulimit -v`.
  if (status == CUDA_ERROR_OUT_OF_MEMORY || status == CUDA_ERROR_NOT_SUPPORTED) return false;
  driver.cuMemAddressReserve.check(status);
  set_allocation(allocation, to_pointer(start));
  return true;
}

void unreserve(Device* device, void* allocation, std::uint64_t bytes) {
  const RelaxedScope scope(*device, std::nothrow);
  driver.cuMemAddressFree(to_address(allocation), bytes);
}

void map_range(Device* device, void* allocation, std::uint64_t offset, std::uint64_t bytes,
               std::uint64_t piece_bytes) {
  const RelaxedScope scope(*device);
  allocating(*device, [&] {
    device->virtual_memory.map(to_address(allocation) + offset, bytes, piece_bytes);
  });
}

void unmap_range(Device* device, void* allocation, std::uint64_t offset, std::uint64_t bytes) {
  const RelaxedScope scope(*device, std::nothrow);
  device->virtual_memory.unmap(to_address(allocation) + offset, bytes);
}

void move_piece(Device* device, void* to, std::uint64_t to_offset, void* from,
                std::uint64_t from_offset, std::uint64_t /*bytes*/) {
  const RelaxedScope scope(*device);
  device->virtual_memory.move(to_address(to) + to_offset, to_address(from) + from_offset);
}

}  // namespace

VirtualMemory::VirtualMemory(CUdevice device) {
  physical_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  physical_.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  if (attribute_of(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) != 0) {
    // So that a network card can reach it, as it can the memory of cuMemAlloc.
    physical_.fit_for_rdma =
        attribute_of(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) != 0 ? 1
                                                                                               : 0;
    driver.cuMemGetAllocationGranularity(&page_bytes_, &physical_,
                                         CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  }
}

void VirtualMemory::grant_all(CUdeviceptr start, std::uint64_t bytes) const {
  std::vector<Grant> grants{grant_to(physical_.location.id)};
  for (const auto& peer : peers_) {
    if (const auto open = peer.lock()) grants.push_back(grant_to(*open));
  }
  driver.cuMemSetAccess(start, bytes, grants.data(), grants.size());
}

int VirtualMemory::remove(CUdeviceptr start, std::uint64_t bytes) {
  int failure = 0;
  auto next = pieces_.lower_bound(start);
  while (next != pieces_.end() && next->first < start + bytes) {
    // A call that fails may have taken effect, so none is made twice.
    const Piece& piece = next->second;
    const int unmapped = piece.mapped ? driver.cuMemUnmap.unchecked(next->first, piece.bytes) : 0;
    const int released = piece.memory != 0 ? driver.cuMemRelease.unchecked(piece.memory) : 0;
    if (failure == 0) failure = unmapped != 0 ? unmapped : released;
    next = pieces_.erase(next);
  }
  return failure;
}

void VirtualMemory::map(CUdeviceptr start, std::uint64_t bytes, std::uint64_t piece_bytes) {
  const std::lock_guard lock(mapping_mutex_);
  try {
    for (CUdeviceptr at = start; at != start + bytes; at += piece_bytes) {
      Piece& piece = pieces_[at] = {piece_bytes};
      PhysicalHandle memory = 0;
      driver.cuMemCreate(&memory, piece_bytes, &physical_, 0);
      piece.memory = memory;
      driver.cuMemMap(at, piece_bytes, 0, memory, 0);
      piece.mapped = true;
    }
    grant_all(start, bytes);
  } catch (...) {
    remove(start, bytes);
    throw;
  }
}

void VirtualMemory::adopt(CUdeviceptr start, std::uint64_t bytes, PhysicalHandle memory) {
  const std::lock_guard lock(mapping_mutex_);
  try {
    Piece& piece = pieces_[start] = {bytes, memory};
    memory = 0;
    driver.cuMemMap(start, bytes, 0, piece.memory, 0);
    piece.mapped = true;
    grant_all(start, bytes);
  } catch (...) {
    if (memory != 0) driver.cuMemRelease.unchecked(memory);
    remove(start, bytes);
    throw;
  }
}

void VirtualMemory::unmap(CUdeviceptr start, std::uint64_t bytes) {
  const std::lock_guard lock(mapping_mutex_);
  driver.cuMemUnmap.check(remove(start, bytes));
}

void VirtualMemory::move(CUdeviceptr to, CUdeviceptr from) {
  const std::lock_guard lock(mapping_mutex_);
  Piece& old = pieces_.at(from);
  const std::uint64_t bytes = old.bytes;
  old.mapped = false;
  driver.cuMemUnmap(from, bytes);
  Piece& piece = pieces_[to] = {bytes};
  try {
    driver.cuMemMap(to, bytes, 0, old.memory, 0);
    piece.mapped = true;
    grant_all(to, bytes);
  } catch (...) {
    remove(to, bytes);
    throw;
  }
  piece.memory = old.memory;
  pieces_.erase(from);
}

void VirtualMemory::share_with(const std::shared_ptr<const CUdevice>& peer) {
  const std::lock_guard lock(mapping_mutex_);
  if (is_shared_with(*peer)) return;
  const Grant grant = grant_to(*peer);
  // Piece by piece, because neighbours may belong to different reservations.
  for (const auto& [start, piece] : pieces_) {
    if (piece.mapped) driver.cuMemSetAccess(start, piece.bytes, &grant, 1);
  }
  const std::lock_guard peers_lock(peers_mutex_);
  std::erase_if(peers_, [](const auto& known) { return known.expired(); });
  peers_.push_back(peer);
}

bool VirtualMemory::is_shared_with(CUdevice peer) const {
  const std::lock_guard lock(peers_mutex_);
  return std::any_of(peers_.begin(), peers_.end(), [&](const auto& known) {
    const auto open = known.lock();
    return open && *open == peer;
  });
}

void add_virtual_memory(OarlockBackend& table) {
  table.reserve = entry<&reserve>;
  table.unreserve = entry<&unreserve>;
  table.map = entry<&map_range>;
  table.unmap = entry<&unmap_range>;
  table.move = entry<&move_piece>;
}

}  // namespace oarlock::backend::cuda
