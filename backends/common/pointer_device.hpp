#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include <oarlock/backend.h>

#include "common/entry.hpp"

// For vendors with pointers, streams, events and a current device for each thread. An allocation's
// handle is its address.
namespace oarlock::backend {

inline std::byte* pointer_at(void* allocation, std::uint64_t offset) {
  return static_cast<std::byte*>(allocation) + offset;
}

inline std::byte* pointer_to(const OarlockMemory* memory) {
  if (memory->host != nullptr) return static_cast<std::byte*>(memory->host);
  return pointer_at(memory->allocation, memory->offset);
}

inline bool is_aligned(const void* pointer, std::uintptr_t alignment) {
  return reinterpret_cast<std::uintptr_t>(pointer) % alignment == 0;
}

inline void set_pointer(OarlockAllocation* allocation, void* address) {
  allocation->handle = allocation->address = allocation->native = address;
}

/// The vendor's stream, which is null for its default one.
struct VendorQueue {
  void* native = nullptr;
  bool adopted = false;
  bool captured = false;  ///< By us, now.
};

inline void* native_queue_of(const OarlockWork* work) {
  return static_cast<VendorQueue*>(work->queue)->native;
}

inline bool is_captured(const OarlockWork* work) {
  return work->queue != nullptr && static_cast<VendorQueue*>(work->queue)->captured;
}

/// A copy, as the device that is asked to make it sees it.
template <class Device>
struct Transfer {
  std::byte *to, *from;
  Device *receiver, *sender;  ///< Null for host memory.
  bool pageable;              ///< One side is host memory that the vendor did not pin.

  template <class Request>  // an OarlockCopy or an OarlockCopyPieces
  explicit Transfer(const Request* copy)
      : to(pointer_to(copy->destination)),
        from(pointer_to(copy->source)),
        receiver(owner(copy->destination)),
        sender(owner(copy->source)),
        pageable(copy->destination->device == nullptr || copy->source->device == nullptr) {}

  [[nodiscard]] bool between_peers() const {
    return receiver != nullptr && sender != nullptr && receiver != sender;
  }
  [[nodiscard]] bool involves(const Device* device) const {
    return receiver == device || sender == device;
  }
  /// The vendor's number for this direction.
  [[nodiscard]] int direction(int to_device, int to_host, int on_device) const {
    if (sender == nullptr) return to_device;
    return receiver == nullptr ? to_host : on_device;
  }

 private:
  static Device* owner(const OarlockMemory* memory) {
    return memory->host != nullptr ? nullptr : static_cast<Device*>(memory->device);
  }
};

/// Makes a device current for a scope, then restores what the thread had.
template <class Device>
class Bound {
 public:
  explicit Bound(const Device* device) : device_(device) {
    try {
      device->enter(&previous_);
    } catch (const Error& error) {  // once more, or a passing fault would leak what is to be freed
      if (error.code() == ErrorCode::device_lost) throw;
      device->enter(&previous_);
    }
  }
  Bound(const Bound&) = delete;
  Bound& operator=(const Bound&) = delete;
  // Only our own calls ran meanwhile. User code may switch devices, so `leave` itself must look.
  ~Bound() {
    if (previous_ != device_->binding()) device_->leave(previous_);
  }

 private:
  const Device* device_;
  std::uintptr_t previous_ = 0;
};

/// What StreamCapture needs that is the same for every such backend.
template <class OwnDevice>
struct PointerCapture {
  using Device = OwnDevice;
  using Queue = VendorQueue;
  using Scope = Bound<Device>;
  struct Pause {
    explicit Pause(Device* /*device*/) {}
  };

  static void* native(const Queue* queue) { return queue->native; }
  static void* create_event(Device* device) {
    void* event = nullptr;
    device->create_event(/*timing=*/0, &event);
    return event;
  }
};

/// The entries that every such backend has, from members of the same names.
template <class Device>
struct PointerEntries {
  static void open(std::int32_t index, void** device) { *device = new Device(index); }
  static void close(Device* device) { delete device; }

  static void adopt_memory(void*, void* data, std::uint64_t, OarlockAllocation* allocation) {
    set_pointer(allocation, data);
  }
  static void forget_memory(void*, void*) {}

  static void create_queue(Device* device, OarlockPriority priority, void** queue) {
    auto made = std::make_unique<VendorQueue>();
    made->native = device->create_queue(priority);
    *queue = made.release();
  }
  static void adopt_queue(void*, void* native, void** queue) {
    *queue = new VendorQueue{native, true};
  }
  static void destroy_queue(Device* device, VendorQueue* queue) {
    const std::unique_ptr<VendorQueue> owned(queue);
    if (!queue->adopted) device->destroy_queue(queue->native);
  }
  static void* native_queue(void*, VendorQueue* queue) { return queue->native; }

  static OarlockBackend table() {
    OarlockBackend table{};
    table.struct_size = sizeof(table);
    // AscendCL's events keep quiet about a failed task, and CNRT's and XRE's promise nothing.
    table.flags = OARLOCK_BACKEND_EVENTS_HIDE_FAULTS;
    table.open_device = entry<&open>;
    table.close_device = entry<&close>;
    table.enter_device = entry<&Device::enter>;
    table.leave_device = entry<&Device::leave>;
    table.query_memory = entry<&Device::query_memory>;
    table.allocate = entry<&Device::allocate>;
    table.deallocate = entry<&Device::deallocate>;
    table.write = entry<&Device::write>;
    table.read = entry<&Device::read>;
    table.allocate_host = entry<&Device::allocate_host>;
    table.deallocate_host = entry<&Device::deallocate_host>;
    table.adopt_memory = entry<&adopt_memory>;
    table.forget_memory = entry<&forget_memory>;
    table.create_queue = entry<&create_queue>;
    table.adopt_queue = entry<&adopt_queue>;
    table.destroy_queue = entry<&destroy_queue>;
    table.native_queue = entry<&native_queue>;
    table.synchronize_queue = entry<&Device::synchronize_queue>;
    table.create_event = entry<&Device::create_event>;
    table.destroy_event = entry<&Device::destroy_event>;
    table.record_event = entry<&Device::record_event>;
    table.query_event = entry<&Device::query_event>;
    table.synchronize_event = entry<&Device::synchronize_event>;
    table.wait_event = entry<&Device::wait_event>;
    table.copy = entry<&Device::copy>;
    return table;
  }

  /// The rest, for a vendor that also has virtual memory, fills and timed events.
  static OarlockBackend full_table() {
    OarlockBackend full = table();
    full.reserve = entry<&Device::reserve>;
    full.unreserve = entry<&Device::unreserve>;
    full.map = entry<&map>;
    full.unmap = entry<&unmap>;
    full.move = entry<&move>;
    full.is_capturing = entry<&Device::is_capturing>;
    full.elapsed_time = entry<&Device::elapsed_time>;
    full.fill = entry<&Device::fill>;
    return full;
  }

  static void map(Device* device, void* allocation, std::uint64_t offset, std::uint64_t bytes,
                  std::uint64_t piece_bytes) {
    const Bound bound(device);
    device->mappings().map(pointer_at(allocation, offset), bytes, piece_bytes);
  }
  static void unmap(Device* device, void* allocation, std::uint64_t offset, std::uint64_t bytes) {
    const Bound bound(device);
    device->mappings().unmap(pointer_at(allocation, offset), bytes);
  }
  static void move(Device* device, void* to, std::uint64_t to_offset, void* from,
                   std::uint64_t from_offset, std::uint64_t /*bytes*/) {
    const Bound bound(device);
    device->mappings().move(pointer_at(to, to_offset), pointer_at(from, from_offset));
  }
};

}  // namespace oarlock::backend
