// Copies to, from and between devices, each with the waits that CUDA's has.
#pragma once

#include "host_access.hpp"

namespace oarlock::pytorch {

/// Whether CUDA copies straight between the two. Otherwise it goes through pageable memory.
inline bool is_direct(const at::Tensor& host, const at::Tensor& device) {
  const void* address = host_address(host);
  const Block* block = address != nullptr ? blocks.find_pinned(address) : nullptr;
  // A script may register just a part of a storage.
  if (block == nullptr || blocks.find(host.storage().data()) != block ||
      footprint_of(host).extent() > block->buffer.size() - block->offset_of(address)) {
    return false;
  }
  if (host.numel() != device.numel()) return false;
  return host.is_contiguous() ||
         (host.is_non_overlapping_and_dense() && host.strides() == device.strides() &&
          host.scalar_type() == device.scalar_type());
}

inline void run_copy(Queue& queue, const at::Tensor& to, bool declares_to, const at::Tensor& from,
                     bool declares_from) {
  Launch launch(queue, "copy_", script.line());
  const std::size_t source = declares_from ? launch.add(from, false) : 0;
  const std::size_t target = declares_to ? launch.add(to, true) : 0;
  launch.run([&] {
    (declares_to ? launch.mirror(target) : to).copy_(declares_from ? launch.mirror(source) : from);
  });
}

/// It runs on the source's current stream, and the two current streams wait for each other.
inline void copy_between_devices(const at::Tensor& to, const at::Tensor& from) {
  Queue& source = queues.current(from.device().index());
  Queue& target = queues.current(to.device().index());
  if (&source != &target) source.wait(target.record());
  run_copy(source, to, true, from, true);
  if (&source != &target) target.wait(source.record());
}

inline void upload(const at::Tensor& to, const at::Tensor& from, bool non_blocking) {
  Queue& queue = queues.current(to.device().index());
  const bool direct = is_direct(from, to);
  if (!direct) touch_on_host(from, false, "copy_");
  run_copy(queue, to, true, from, direct);
  if (!non_blocking) queue.synchronize();
}

/// Into pageable memory it blocks, whatever was asked.
inline void download(const at::Tensor& to, const at::Tensor& from, bool non_blocking) {
  Queue& queue = queues.current(from.device().index());
  const bool direct = is_direct(to, from);
  run_copy(queue, to, direct, from, true);
  if (!non_blocking || !direct) queue.synchronize();
  if (!direct) touch_on_host(to, true, "copy_");
}

inline at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  for (const at::Tensor& side : {from, to}) {
    TORCH_CHECK(on_device(side) || side.is_cpu(), "oarlock cannot copy between ", from.device(),
                " and ", to.device(), "; go through the CPU");
  }
  if (to.numel() == 0) return to;
  if (on_device(from) && on_device(to)) {
    copy_between_devices(to, from);
  } else {
    if (race_checking() && non_blocking) observe_host_operators();
    on_device(to) ? upload(to, from, non_blocking) : download(to, from, non_blocking);
  }
  reports.raise();
  return to;
}

}  // namespace oarlock::pytorch
