#pragma once

#include <cstdint>

// The part of XRE and XPUML that we call. Every enum is an int, and every handle a void*.
namespace oarlock::backend::kunlun {

// Statuses, which usually arrive negated.
inline constexpr int not_ready = 600, no_memory = 705, not_supported = 712, unknown_request = 807;
inline constexpr int bad_argument = 707, already_pinned = 816;

inline constexpr int device_to_host = 0, host_to_device = 1, device_to_device = 2;
inline constexpr int main_memory = 0, huge_memory = 17;
inline constexpr int first_simulator_id = 64;

namespace attribute {
inline constexpr int pci_address = 0, physical_id = 1, model = 4, memory_bytes = 5, clusters = 7;
}

/// XPUML's record, with room for a release that has grown it.
struct MemoryRecord {
  std::uint64_t page_bytes, total_bytes, free_bytes;
  std::uint64_t rest[125];
};

}  // namespace oarlock::backend::kunlun

// clang-format off
#define OARLOCK_XRE_FUNCTIONS(X) \
  X(xpu_device_count, required, int(int*)) \
  X(xpu_get_driver_version, required, int(uint32_t*, uint32_t*)) \
  X(xpu_get_runtime_version, required, int(uint32_t*, uint32_t*)) \
  X(xpu_set_device, required, int(int)) \
  X(xpu_current_device, required, int(int*)) \
  X(xpu_device_get_attr, required, int(uint64_t*, int, int)) \
  X(xpu_malloc, required, int(void**, uint64_t, int)) \
  X(xpu_free, required, int(void*)) \
  X(xpu_host_alloc, optional, int(void**, uint64_t, unsigned)) \
  X(xpu_host_free, optional, int(void*)) \
  X(xpu_host_register, optional, int(void*, uint64_t, unsigned)) \
  X(xpu_host_unregister, optional, int(void*)) \
  X(xpu_memcpy, required, int(void*, const void*, uint64_t, int)) \
  X(xpu_memcpy_async, optional, int(void*, const void*, uint64_t, int, void*)) \
  X(xpu_memcpy_peer, optional, int(int, void*, int, const void*, uint64_t)) \
  X(xpu_stream_create, required, int(void**)) \
  X(xpu_stream_destroy, required, int(void*)) \
  X(xpu_wait, required, int(void*)) \
  X(xpu_event_create, optional, int(void**)) \
  X(xpu_event_destroy, optional, int(void*)) \
  X(xpu_event_record, optional, int(void*, void*)) \
  X(xpu_event_query, optional, int(void*)) \
  X(xpu_event_wait, optional, int(void*)) \
  X(xpu_stream_wait_event, optional, int(void*, void*))

#define OARLOCK_XPUML_FUNCTIONS(X) \
  X(xpumlInit, required, int()) \
  X(xpumlDeviceGetCount, required, int(unsigned*)) \
  X(xpumlDeviceGetHandleByIndex, required, int(unsigned, void**)) \
  X(xpumlDeviceGetId, optional, int(void*, int*)) \
  X(xpumlDeviceGetMemoryInfo, required, int(void*, void*))
// clang-format on
