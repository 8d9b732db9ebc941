#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include <oarlock/backend.h>

#include "sophgo/abi.hpp"

namespace oarlock::backend::sophgo {

/// What an allocation's handle points to. The vendor's record is kept exactly as it came.
struct Block {
  Descriptor descriptor{};  ///< If there is a wide one, a view of as much as it can name.
  std::optional<WideDescriptor> wide{};
};

/// The chip's own address. It is the same on every chip, and means nothing to the host.
inline std::uint64_t address_of(const OarlockMemory* memory) {
  return static_cast<const Block*>(memory->allocation)->descriptor.address + memory->offset;
}

/// Good for any call but a free. `bytes` is below 4 GiB.
inline Descriptor view_of(std::uint64_t address, std::uint64_t bytes) {
  return {address, 0, 0, device_memory, static_cast<std::uint32_t>(bytes)};
}

/// One handle on a chip. Every call blocks until its work is done, so streams are the runtime's
/// workers, and it does not matter that bmlib tracks completion by thread.
class Tpu {
 public:
  explicit Tpu(std::int32_t index);

  [[nodiscard]] std::int32_t index() const { return index_; }
  [[nodiscard]] void* handle() const { return handle_.get(); }
  [[nodiscard]] std::uint32_t chip() const { return chip_; }
  void describe(OarlockBackendDeviceInfo* info) const;

  void query_memory(OarlockBackendMemoryInfo* info) const;
  void allocate(std::uint64_t bytes, OarlockAllocation* allocation);
  void deallocate(Block* block, std::uint64_t bytes);
  void adopt_memory(Descriptor* descriptor, std::uint64_t bytes,
                    OarlockAllocation* allocation) const;
  void forget_memory(Block* block) const;
  void locate_memory(Block* block, const void** whole, std::uint64_t* offset) const;

  void send(std::uint64_t address, const void* source, std::uint64_t bytes) const;
  void fetch(void* destination, std::uint64_t address, std::uint64_t bytes) const;
  /// These two return false, having done nothing, if the chip cannot.
  [[nodiscard]] bool move(std::uint64_t to, std::uint64_t from, std::uint64_t bytes) const;
  [[nodiscard]] bool set(std::uint64_t address, std::uint64_t bytes, const void* pattern,
                         std::uint32_t pattern_bytes) const;
  bool copy(const OarlockWork* work, const OarlockCopy* copy) const;

  /// Throws for a status other than 0, as ErrorCode::device_lost if the chip has hung.
  void check(const char* call, int status) const;

 private:
  /// As check, but false if the call failed or is missing while the chip itself is well.
  [[nodiscard]] bool worked(const char* call, int status) const;

  std::int32_t index_;
  std::unique_ptr<void, void (*)(void*)> handle_;
  std::uint32_t chip_ = 0;
  bool simulated_ = false;
  std::atomic<std::uint64_t> held_bytes_{0};
};

}  // namespace oarlock::backend::sophgo
