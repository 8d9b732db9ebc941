#pragma once

#include <atomic>
#include <cstdint>

#include "opencl/discovery.hpp"
#include "opencl/loader.hpp"
#include "opencl/widening_gemm.hpp"

namespace oarlock::backend::opencl {

/// An open device. Each has a context of its own, so that using one touches no other.
struct Device {
  explicit Device(const Listed& device);

  [[nodiscard]] Owned<cl_command_queue> make_queue(cl_command_queue_properties properties) const;
  /// Waits for all the work of a queue.
  void finish(cl_command_queue queue) const;

  const Listed& listed;
  /// Of a sub-buffer's start, in bytes.
  const std::uint64_t alignment;
  const bool is_cpu;
  const Owned<cl_context> context;
  /// For work that belongs to no stream.
  const Owned<cl_command_queue> blocking_queue;
  std::atomic<bool> used_clblast{false};
  /// CLBlast has asked for a larger group than a kernel takes here, so f32 and f16 avoid it.
  std::atomic<bool> too_small_for_clblast{false};
  WideningGemm widening_gemm{context.get(), listed.id};
};

class CommandBuffer;

struct Queue {
  /// A driver may hold commands back until they are flushed, and a flush costs it time. So the
  /// first commands after a wait go at once, to start the device, and later ones in batches.
  void added_command() {
    const std::uint32_t count = commands_since_wait.load(std::memory_order_relaxed) + 1;
    commands_since_wait.store(count, std::memory_order_relaxed);
    if ((count & (count - 1)) == 0 || count % 32 == 0) cl.clFlush(native.get());
  }

  Owned<cl_command_queue> native;
  bool profiled = false;
  /// Profiling slows every command of its queue, so timed events make a detour through this one.
  Owned<cl_command_queue> clock{};
  std::atomic<std::uint32_t> commands_since_wait{0};
  CommandBuffer* capture = nullptr;  ///< Takes its work, while it is captured.
};

/// Calls add(queue) with the work's command queue. Work that has none is waited for.
template <class Add>
void issue(const Device& device, void* work_queue, Add&& add) {
  if (auto* queue = static_cast<Queue*>(work_queue)) [[likely]] {
    add(queue->native.get());
    queue->added_command();
  } else {
    add(device.blocking_queue.get());
    device.finish(device.blocking_queue.get());
  }
}

}  // namespace oarlock::backend::opencl
