// CNRT's allocations, copies and fills. None waits for a queue unless it is given one.
#include <algorithm>

#include "fakes/cambricon/common.hpp"

namespace fake::cambricon {
namespace {

enum Direction { to_device, within_device, to_host, within_host, between_peers, inferred };

Address allocate_here(std::size_t bytes) {
  forbid_during_captures(capture_forbids);
  Device& own = current_device();
  if (bytes > own.capacity - own.used && setting("other_codes", 0) != 0) decline(632015);
  return allocate(own, bytes, 64, round_up(bytes, 512));
}

std::pair<Span, Span> ends_of(void* destination, const void* source, const Rows& rows,
                              int direction) {
  if (direction < to_device || direction > inferred) refuse(632013, "the direction is unknown");
  require(rows.width != 0 && rows.count != 0, "a copy must not be empty");
  const Device& own = current_device();
  Span to =
      any_span(own, address_of(destination), rows.extent(rows.destination_pitch), Reach::granted);
  Span from = any_span(own, address_of(source), rows.extent(rows.source_pitch), Reach::granted);
  const Direction actual = to.on_device() ? (from.on_device() ? within_device : to_device)
                                          : (from.on_device() ? to_host : within_host);
  if (direction != actual && direction != inferred)
    refuse(632013, "the direction contradicts the pointers");
  require(rows.count > 1 || !to.overlaps(from), "the ranges overlap");
  return {std::move(to), std::move(from)};
}

int copy_on_queue(const char* name, void* destination, const void* source, const Rows& rows,
                  void* handle, int direction) {
  return cnrt(name, [&] {
    Queue& queue = queue_for_work(handle);
    const auto [to, from] = ends_of(destination, source, rows, direction);
    if (!to.on_device() && !from.on_device()) refuse(632013, "host-to-host copies are not queued");
    require(rows.count == 1 || rows.width <= std::min(rows.destination_pitch, rows.source_pitch),
            "a pitch is less than the width");
    if (rows.count > 1) forbid_while_capturing(queue, capture_forbids);
    submit_copy(queue, to, from, rows);
  });
}

Span peer_span(int ordinal, const void* pointer, std::size_t bytes) {
  require(bytes != 0, "a copy must not be empty");
  if (setting("peer", 1) == 0) refuse(codes().unsupported, "the devices cannot reach each other");
  Span span = device_span(use(device(ordinal)), pointer, bytes);
  require(span.owner() == &device(ordinal),
          "the memory does not belong to the device named for it");
  return span;
}

Span fill_target(void* pointer, std::size_t bytes) {
  require(bytes != 0, "a fill must not be empty");
  return device_span(current_device(), pointer, bytes);
}

}  // namespace

FAKE_API int cnrtMemGetInfo(std::size_t* free, std::size_t* total) {
  return cnrt(__func__, [&] {
    out(total) = current_device().capacity;
    out(free) = *total - current_device().used;
  });
}

FAKE_API int cnrtMalloc(void** pointer, std::size_t bytes) {
  return cnrt(__func__, [&] { out(pointer) = pointer_to(allocate_here(bytes)); });
}

FAKE_API int cnrtFree(void* pointer) {
  return cnrt.finishing(__func__, [&] {
    if (pointer != nullptr) free_memory(current_device(), address_of(pointer));
  });
}

FAKE_API int cnrtMemAllocAsync(void** pointer, std::size_t bytes, void* queue) {
  return cnrt(__func__, [&] {
    forbid_while_capturing(queue_for_work(queue), capture_forbids);
    out(pointer) = pointer_to(allocate_here(bytes));
  });
}

FAKE_API int cnrtMemFreeAsync(void* pointer, void* queue) {
  return cnrt.finishing(__func__, [&] {
    forbid_while_capturing(queue_named(queue), capture_forbids);
    wait(queue_for_work(queue).tail());
    free_memory(current_device(), address_of(pointer));
  });
}

FAKE_API int cnrtHostMalloc(void** pointer, std::size_t bytes) {
  return cnrt(__func__, [&] { out(pointer) = allocate_pinned(bytes); });
}

FAKE_API int cnrtFreeHost(void* pointer) {
  return cnrt.finishing(__func__, [&] { free_pinned(pointer); });
}

FAKE_API int cnrtMemcpy(void* destination, void* source, std::size_t bytes, int direction) {
  return cnrt(__func__, [&] {
    const auto [to, from] = ends_of(destination, source, {bytes}, direction);
    copy(to, from, {bytes});
  });
}

FAKE_API int cnrtMemcpyAsync(void* to, void* from, std::size_t bytes, void* queue, int direction) {
  return copy_on_queue(__func__, to, from, {bytes}, queue, direction);
}
FAKE_API int cnrtMemcpyAsync_V2(void* to, void* from, std::size_t bytes, void* queue,
                                int direction) {
  return copy_on_queue(__func__, to, from, {bytes}, queue, direction);
}
FAKE_API int cnrtMemcpyAsync_V3(void* to, void* from, std::size_t bytes, void* queue,
                                int direction) {
  return copy_on_queue(__func__, to, from, {bytes}, queue, direction);
}

FAKE_API int cnrtMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from,
                               std::size_t from_pitch, std::size_t width, std::size_t height,
                               int direction, void* queue) {
  return copy_on_queue(__func__, to, from, {width, height, to_pitch, from_pitch}, queue, direction);
}

FAKE_API int cnrtMemcpyPeer(void* to, int to_device, void* from, int from_device,
                            std::size_t bytes) {
  return cnrt(__func__, [&] {
    copy(peer_span(to_device, to, bytes), peer_span(from_device, from, bytes), {bytes});
  });
}

FAKE_API int cnrtMemcpyPeerAsync(void* to, int to_device, void* from, int from_device,
                                 std::size_t bytes, void* handle) {
  return cnrt(__func__, [&] {
    Queue& queue = queue_for_work(handle);
    if (&queue.device() != &device(from_device)) {
      refuse(codes().wrong_context, "a peer copy's queue must belong to the source device");
    }
    submit_copy(queue, peer_span(to_device, to, bytes), peer_span(from_device, from, bytes),
                {bytes});
  });
}

FAKE_API int cnrtMemset(void* pointer, int value, std::size_t bytes) {
  return cnrt(__func__, [&] { fill_target(pointer, bytes).fill(&value, 1); });
}

FAKE_API int cnrtMemsetAsync(void* pointer, int value, std::size_t bytes, void* handle) {
  return cnrt(__func__, [&] {
    Queue& queue = queue_for_work(handle);
    submit_fill(queue, fill_target(pointer, bytes), value, 1);
  });
}

}  // namespace fake::cambricon
