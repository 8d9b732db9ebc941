#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "common/mappings.hpp"
#include "common/pointer_device.hpp"

namespace oarlock::backend::cambricon {

bool can_access_peer(std::int32_t index, std::int32_t peer_index);
bool has_priorities(std::int32_t index);

/// The size of a page of virtual memory, or 0 where there is none.
std::uint64_t page_bytes(std::int32_t index);

/// A device's shared context, which stays when we close, since others may be using it. The members
/// are the entries of backend.h.
class Mlu {
 public:
  explicit Mlu(std::int32_t index);

  [[nodiscard]] std::int32_t index() const { return index_; }
  [[nodiscard]] bool has_bf16() const { return has_bf16_; }
  void enter(std::uintptr_t* previous) const;
  void leave(std::uintptr_t previous) const noexcept;
  /// What `enter` finds if this device is current already.
  [[nodiscard]] std::uintptr_t binding() const { return index_; }

  void query_memory(OarlockBackendMemoryInfo* info) const;
  void allocate(std::uint64_t bytes, OarlockAllocation* allocation) const;
  void deallocate(void* allocation, std::uint64_t bytes) const;
  void write(void* allocation, std::uint64_t offset, const void* source, std::uint64_t bytes) const;
  void read(void* allocation, std::uint64_t offset, void* destination, std::uint64_t bytes) const;
  void allocate_host(std::uint64_t bytes, OarlockAllocation* allocation) const;
  void deallocate_host(void* allocation, std::uint64_t bytes) const;
  bool reserve(std::uint64_t bytes, OarlockAllocation* allocation) const;
  void unreserve(void* allocation, std::uint64_t bytes) const;
  Mappings& mappings() { return *mappings_; }

  [[nodiscard]] void* create_queue(OarlockPriority priority) const;
  void destroy_queue(void* queue) const;
  void synchronize_queue(VendorQueue* queue) const;
  void is_capturing(VendorQueue* queue, std::int32_t* capturing) const;
  void create_event(std::int32_t timing, void** notifier);
  void destroy_event(void* notifier) const;
  void record_event(void* notifier, VendorQueue* queue) const;
  void query_event(void* notifier, std::int32_t* done) const;
  void synchronize_event(void* notifier) const;
  bool wait_event(VendorQueue* queue, Mlu* event_device, void* notifier) const;
  void elapsed_time(void* start, void* end, std::int64_t* nanoseconds) const;

  bool copy(const OarlockWork* work, const OarlockCopy* copy);
  bool fill(const OarlockWork* work, const OarlockMemory* destination, std::uint64_t bytes,
            const void* pattern, std::uint32_t pattern_bytes) const;

 private:
  void verify_directions() const;
  bool copy_rows(const OarlockWork* work, const OarlockCopy* copy,
                 const Transfer<Mlu>& transfer) const;
  bool copy_to_peer(const OarlockWork* work, const Transfer<Mlu>& transfer,
                    std::uint64_t bytes) const;

  std::int32_t index_;
  std::unique_ptr<Mappings> mappings_;
  std::vector<bool> reaches_;
  bool has_bf16_;
  std::atomic<bool> has_untimed_notifiers_;
};

/// Device memory outside any pool, for a check that runs once.
class Scratch {
 public:
  Scratch(const Mlu& mlu, std::uint64_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] void* address() const { return allocation_.address; }

 private:
  Bound<Mlu> bound_;
  OarlockAllocation allocation_{};
};

}  // namespace oarlock::backend::cambricon
