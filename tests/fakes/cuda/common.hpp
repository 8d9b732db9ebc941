// What the fake driver shares with the libraries that run on it.
#pragma once

#include "fakes/engine/gemm.hpp"

namespace fake::cuda {

constexpr unsigned non_blocking = 1;

/// The generation of Kunlun's imitation driver. The others are their CUDA versions.
constexpr int imitation = 12001;

/// The queue that a handle names; 0, 1 and 2 name the current context's built-in ones.
inline Queue& stream_named(const void* handle) {
  if (address_of(handle) > 2) return find<Queue>(handle);
  return address_of(handle) == 2 ? thread_queue(current_context())
                                 : default_queue(current_context());
}

/// Makes the legacy stream and the streams without the non-blocking flag wait for each other.
inline Queue& order_with_legacy_stream(Queue& queue) {
  if ((queue.flags & non_blocking) != 0) return queue;
  Queue& legacy = default_queue(*queue.context);
  if (&queue != &legacy) {
    if (!queue.recording) submit_wait(queue, legacy.tail());
    return queue;
  }
  for (const auto& other : queues_of(*queue.context)) {
    if (other.get() == &legacy || (other->flags & non_blocking) != 0) continue;
    forbid_while_capturing(*other, 906);
    submit_wait(legacy, other->tail());
  }
  return queue;
}

/// A stream that is about to be given work, which needs its own context to be current.
inline Queue& stream_for_work(const void* handle) {
  Queue& queue = stream_named(handle);
  require_own_context(queue);
  return order_with_legacy_stream(queue);
}

/// What the runtime API does for the libraries: a thread with no context silently gets device 0's.
inline Context& runtime_context() {
  if (bound_context() == nullptr)
    refuse(codes().no_context, "with no context, this opens device 0");
  return current_context();
}

inline void require_cuda_started() {
  if (!started()) refuse(codes().forked, "cuInit has not been called");
}

inline constexpr Codes driver_codes = {.invalid_value = 1,
                                       .invalid_handle = 400,
                                       .invalid_device = 101,
                                       .no_context = 201,
                                       .wrong_context = 400,
                                       .out_of_memory = 2,
                                       .unsupported = 801,
                                       .failed = 304,
                                       .lost = 700,
                                       .forked = 3,
                                       .exited = 4};
inline constexpr Library driver = {"cuda", driver_codes, require_cuda_started};
inline constexpr Library unstarted_driver = {"cuda", driver_codes};

constexpr int not_ready = 600, capture_unsupported = 900;

/// For calls that a capture on any thread can forbid.
inline void unsafe_in_captures() { forbid_during_captures(capture_unsupported); }

/// For calls that may wait for the device. Whether a relaxed capture survives them is unknown.
inline void unsafe_in_any_capture(const char* cause) {
  unsafe_in_captures();
  if (bound_context() != nullptr) spoil_captures(*bound_context(), cause, true);
}

/// Waits as the driver does unless told to sleep: by spinning, which here is only counted.
inline void spin_until_reached(const Mark& mark) {
  if (reached(mark)) return;
  count(Counter::spinning_waits);
  count(Counter::spinning_threads);
  wait(mark);
  count(Counter::spinning_threads, -1);
}

inline void spin_until_idle(const Context& context) {
  std::vector<Mark> tails;
  for (const auto& queue : queues_of(context)) tails.push_back(queue->tail());
  for (const Mark& tail : tails) spin_until_reached(tail);
}

/// Contexts are never freed, so their addresses serve as handles.
inline Context& context_named(const void* handle) {
  for (int ordinal = 0; ordinal < device_count(); ++ordinal) {
    Context& context = device(ordinal).primary;
    if (&context == handle && context.references > 0) return context;
  }
  refuse(201, "%p is not a live context", handle);
}

}  // namespace fake::cuda
