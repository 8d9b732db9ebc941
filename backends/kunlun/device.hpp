#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "common/pointer_device.hpp"
#include "kunlun/xpuml.hpp"

namespace oarlock::backend::kunlun {

bool is_simulated(std::int32_t index);
bool has_pinned_memory(int generation);

/// One card. Addresses repeat across cards, so a call with the wrong one current can reach another
/// card's memory without an error. The members are the entries of backend.h.
class Xpu {
 public:
  explicit Xpu(std::int32_t index);

  [[nodiscard]] std::int32_t index() const { return index_; }
  void enter(std::uintptr_t* previous) const;
  void leave(std::uintptr_t previous) const noexcept;
  /// What `enter` finds if this device is current already.
  [[nodiscard]] std::uintptr_t binding() const { return raw_id_; }

  void query_memory(OarlockBackendMemoryInfo* info) const;
  void allocate(std::uint64_t bytes, OarlockAllocation* allocation) const;
  void deallocate(void* allocation, std::uint64_t bytes) const;
  void write(void* allocation, std::uint64_t offset, const void* source, std::uint64_t bytes) const;
  void read(void* allocation, std::uint64_t offset, void* destination, std::uint64_t bytes) const;
  bool allocate_host(std::uint64_t bytes, OarlockAllocation* allocation) const;
  void deallocate_host(void* allocation, std::uint64_t bytes) const;
  bool pin_host(void* address, std::uint64_t bytes, std::int32_t read_only) const;
  void unpin_host(void* address) const;

  [[nodiscard]] void* create_queue(OarlockPriority priority) const;
  void destroy_queue(void* stream) const;
  void synchronize_queue(VendorQueue* queue) const;
  bool create_event(std::int32_t timing, void** event) const;
  void destroy_event(void* event) const;
  void record_event(void* event, VendorQueue* queue) const;
  bool query_event(void* event, std::int32_t* done) const;
  void synchronize_event(void* event) const;
  bool wait_event(VendorQueue* queue, Xpu* event_device, void* event) const;

  bool copy(const OarlockWork* work, const OarlockCopy* copy);

 private:
  bool copy_to_peer(const Transfer<Xpu>& transfer, std::uint64_t bytes);

  std::int32_t index_;
  int raw_id_;  ///< What xpu_current_device gives for it: 64 more on the simulator.
  int generation_;
  std::uint64_t total_bytes_;
  std::optional<MemoryGauge> gauge_;
  std::atomic<std::uint64_t> unreachable_{0};  ///< A bit for each peer that a copy was refused to.
};

}  // namespace oarlock::backend::kunlun
