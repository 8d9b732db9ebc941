#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include <oarlock/backend.h>

namespace oarlock::backend::cpu {

/// The cpu device's memory entries. An allocation's handle is its address. No locks, so a forked
/// child can go on using it.
class Memory {
 public:
  void query(OarlockBackendMemoryInfo* info) const;
  void allocate(std::uint64_t bytes, OarlockAllocation* allocation);
  void deallocate(void* start, std::uint64_t bytes);
  void map(std::byte* start, std::uint64_t offset, std::uint64_t bytes, std::uint64_t piece_bytes);
  void unmap(std::byte* start, std::uint64_t offset, std::uint64_t bytes);
  void create_shared(std::uint64_t bytes, std::uint64_t alignment, std::int32_t* descriptor,
                     OarlockAllocation* allocation);
  void open_shared(std::int32_t descriptor, std::uint64_t bytes, std::uint64_t alignment,
                   OarlockAllocation* allocation);

 private:
  void charge(std::uint64_t bytes);
  [[noreturn]] void refund_and_fail(const char* call, std::uint64_t bytes);

  /// The system promises more than it has, and kills the process that touches it all.
  std::atomic<std::uint64_t> held_bytes_{0};
};

bool reserve(void* device, std::uint64_t bytes, OarlockAllocation* allocation);
void unreserve(void* device, void* start, std::uint64_t bytes);
/// The pages stay resident, so their next use has no faults to pay for.
bool move_piece(void* device, std::byte* to, std::uint64_t to_offset, std::byte* from,
                std::uint64_t from_offset, std::uint64_t bytes);
void adopt(void* device, void* data, std::uint64_t bytes, OarlockAllocation* allocation);
void write(void* device, std::byte* start, std::uint64_t offset, const void* source,
           std::uint64_t bytes);
void read(void* device, std::byte* start, std::uint64_t offset, void* destination,
          std::uint64_t bytes);

}  // namespace oarlock::backend::cpu
