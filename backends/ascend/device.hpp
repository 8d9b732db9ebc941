#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "common/mappings.hpp"
#include "common/pointer_device.hpp"

namespace oarlock::backend::ascend {

bool can_access_peer(std::int32_t index, std::int32_t peer_index);

/// One reference to a device's default context, which is also where torch_npu keeps its streams.
/// The members are the entries of backend.h.
class Npu {
 public:
  explicit Npu(std::int32_t index);
  Npu(const Npu&) = delete;
  Npu& operator=(const Npu&) = delete;
  ~Npu();

  [[nodiscard]] void* context() const { return context_; }
  void enter(std::uintptr_t* previous) const;
  void leave(std::uintptr_t previous) const noexcept;
  /// What `enter` finds if this device is current already.
  [[nodiscard]] std::uintptr_t binding() const {
    return reinterpret_cast<std::uintptr_t>(context_);
  }
  void enable_peer(Npu* peer);

  void query_memory(OarlockBackendMemoryInfo* info) const;
  void allocate(std::uint64_t bytes, OarlockAllocation* allocation) const;
  void deallocate(void* allocation, std::uint64_t bytes) const;
  void write(void* allocation, std::uint64_t offset, const void* source, std::uint64_t bytes) const;
  void read(void* allocation, std::uint64_t offset, void* destination, std::uint64_t bytes) const;
  void allocate_host(std::uint64_t bytes, OarlockAllocation* allocation) const;
  void deallocate_host(void* allocation, std::uint64_t bytes) const;
  bool pin_host(void* address, std::uint64_t bytes, std::int32_t read_only) const;
  void unpin_host(void* address) const;
  bool reserve(std::uint64_t bytes, OarlockAllocation* allocation) const;
  void unreserve(void* allocation, std::uint64_t bytes) const;
  Mappings& mappings() { return *mappings_; }

  [[nodiscard]] void* create_queue(OarlockPriority priority) const;
  void destroy_queue(void* stream) const;
  void synchronize_queue(VendorQueue* queue) const;
  bool check_queue(VendorQueue* queue) const;
  void is_capturing(VendorQueue* queue, std::int32_t* capturing);
  void create_event(std::int32_t timing, void** event) const;
  void destroy_event(void* event) const;
  void record_event(void* event, VendorQueue* queue) const;
  void query_event(void* event, std::int32_t* done) const;
  void synchronize_event(void* event) const;
  bool wait_event(VendorQueue* queue, Npu* event_device, void* event) const;
  void elapsed_time(void* start, void* end, std::int64_t* nanoseconds) const;

  bool copy(const OarlockWork* work, const OarlockCopy* copy);
  bool copy_pieces(const OarlockWork* work, const OarlockCopyPieces* copy);
  bool fill(const OarlockWork* work, const OarlockMemory* destination, std::uint64_t bytes,
            const void* pattern, std::uint32_t pattern_bytes) const;

 private:
  /// Whether this device can reach `peer`, enabling that the first time.
  bool reaches(const Npu& peer);
  bool copy_rows(const OarlockWork* work, const OarlockCopy* copy, const Transfer<Npu>& transfer);

  std::int32_t index_;
  std::uint64_t serial_;  ///< Differs each time that a device is opened.
  void* context_ = nullptr;
  std::unique_ptr<Mappings> mappings_;
  std::atomic<bool> can_capture_{true};    ///< Until the chip has refused the question.
  std::atomic<bool> takes_batches_{true};  ///< Until the chip has refused one.
  std::mutex links_mutex_;
  std::vector<std::uint64_t> links_;  ///< The serials of the peers that it reaches.
};

}  // namespace oarlock::backend::ascend
