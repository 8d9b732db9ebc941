// What the fake Cambricon libraries share. Generations are CNRT versions: 410, 600 and 614.
#pragma once

#include "fakes/engine/gemm.hpp"

namespace fake::cambricon {

/// Starts the driver at the first call, as the runtime does, and puts a new thread on device 0.
void enter();
void remember_failure(int status, const char* text);

inline constexpr Library cnrt = {"cambricon",
                                 {.invalid_value = 100006,
                                  .invalid_handle = 100014,
                                  .invalid_device = 100005,
                                  .no_context = 100004,
                                  .wrong_context = 632006,
                                  .out_of_memory = 100100,
                                  .unsupported = 100050,
                                  .failed = 632015,
                                  .lost = 100060,
                                  .forked = 100002,
                                  .exited = 100002},
                                 enter,
                                 remember_failure};

constexpr int capture_forbids = 100360, descriptors_attribute = 0x30c;

/// Whether physical memory can be exported as a descriptor.
inline bool has_descriptors() {
  return fake_generation >= 614 && setting("virtual_memory", 1) != 0 && setting("sharing", 1) != 0;
}

/// The ISA number: 372 is an MLU370, and 592 an MLU590.
inline int isa() { return static_cast<int>(setting("chip", fake_generation >= 614 ? 592 : 372)); }

inline Queue& queue_named(const void* handle) {
  if (handle == nullptr || (fake_generation >= 614 && address_of(handle) == 2)) {
    return default_queue(current_context());
  }
  if (fake_generation >= 614 && address_of(handle) == 1) return thread_queue(current_context());
  return find<Queue>(handle);
}

inline Queue& queue_for_work(const void* handle) {
  Queue& queue = queue_named(handle);
  require_own_context(queue);
  return unless_known_broken(queue);
}

inline std::string device_name() { return isa() >= 500 ? "MLU590-M9" : "MLU370-X8"; }

}  // namespace fake::cambricon
