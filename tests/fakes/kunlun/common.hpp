// What the fake Kunlun libraries share. Generations are XRE versions: 433 and 500.
#pragma once

#include "fakes/engine/gemm.hpp"

namespace fake::kunlun {

/// Starts the driver at the first call, and puts a new thread on device 0.
void enter();

inline std::int64_t model() { return setting("chip", fake_generation >= 500 ? 300 : 3); }

inline Queue& stream_named(const void* handle) {
  return handle != nullptr ? find_own<Queue>(handle) : default_queue(current_context());
}

inline Queue& stream_for_work(const void* handle) {
  return unless_known_broken(stream_named(handle));
}

}  // namespace fake::kunlun
