// The driver's streams, events, captures and callbacks.
#include <algorithm>

#include "fakes/cuda/common.hpp"

namespace fake::cuda {
namespace {

constexpr int most_urgent = -5;
constexpr unsigned blocking_sync = 1, timing_disabled = 2, external = 1;

void create_stream(void** handle, unsigned flags, int priority) {
  require(flags <= non_blocking, "the stream flags are unknown");
  Queue& queue = create_queue(handle, current_context());
  queue.flags = flags;
  queue.priority = std::clamp(priority, most_urgent, 0);
}

// The end of a stream that the host is about to wait for or query.
Mark awaited_stream(const void* handle) {
  Queue& queue = stream_named(handle);
  forbid_while_capturing(queue, capture_unsupported);
  unsafe_in_captures();
  use(queue.device());
  if (&queue == queue.context->default_queue.get()) order_with_legacy_stream(queue);
  return queue.tail();
}

Event& awaited_event(const void* handle) {
  auto& event = find<Event>(handle);
  forbid_if_captured(event);
  unsafe_in_captures();
  use(*event.context->device);
  return event;
}

enum class Waiting { poll, spin, sleep };

void finish_or_poll(const Mark& mark, Waiting waiting) {
  const Mark kept = mark;  // NOLINT(performance-unnecessary-copy-initialization): outlives a block
  if (waiting == Waiting::spin) spin_until_reached(kept);
  if (waiting == Waiting::sleep) wait(kept);
  if (!poll(kept)) answer(not_ready);
  if (kept.queue) use(kept.queue->device());
}

void record_event(void* handle, void* stream) {
  Queue& queue = stream_for_work(stream);
  record(find_own<Event>(handle), queue);
}

}  // namespace

FAKE_API int cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return driver(__func__, [&] {
    current_context();
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = most_urgent;
  });
}

FAKE_API int cuStreamCreate(void** stream, unsigned flags) {
  return driver(__func__, [&] { create_stream(stream, flags, 0); });
}

FAKE_API int cuStreamCreateWithPriority(void** stream, unsigned flags, int priority) {
  return driver(__func__, [&] { create_stream(stream, flags, priority); });
}

FAKE_API int cuStreamDestroy_v2(void* stream) {
  return driver.finishing(__func__, [&] { destroy_queue(find_own<Queue>(stream)); });
}

FAKE_API int cuStreamGetPriority(void* stream, int* priority) {
  return driver(__func__, [&] { out(priority) = stream_named(stream).priority; });
}

FAKE_API int cuStreamGetFlags(void* stream, unsigned* flags) {
  return driver(__func__, [&] { out(flags) = stream_named(stream).flags; });
}

FAKE_API int cuStreamGetId(void* stream, unsigned long long* id) {
  return driver(__func__, [&] {
    const Queue& queue = stream_named(stream);
    out(id) = address_of(queue.handle != nullptr ? queue.handle : &queue);
  });
}

FAKE_API int cuStreamGetCtx_v2(void* stream, void** context, void** green_context) {
  return driver(__func__, [&] {
    out(context) = stream_named(stream).context;
    if (green_context != nullptr) *green_context = nullptr;
  });
}
FAKE_API int cuStreamGetCtx(void* stream, void** context) {
  return cuStreamGetCtx_v2(stream, context, nullptr);
}

FAKE_API int cuStreamGetDevice(void* stream, int* ordinal) {
  return driver(__func__, [&] {
    const Queue& queue = stream_named(stream);
    if (queue.recording) refuse(capture_unsupported, "a capturing stream does not tell its device");
    out(ordinal) = queue.device().ordinal;
  });
}

FAKE_API int cuStreamQuery(void* stream) {
  return driver.finishing(__func__, [&] { finish_or_poll(awaited_stream(stream), Waiting::poll); });
}

FAKE_API int cuStreamSynchronize(void* stream) {
  return driver.finishing(__func__, [&] { finish_or_poll(awaited_stream(stream), Waiting::spin); });
}

FAKE_API int cuStreamWaitEvent(void* stream, void* handle, unsigned flags) {
  return driver(__func__, [&] {
    require(flags <= external, "the flags are unknown");
    Queue& queue = stream_for_work(stream);
    (flags == external ? capture_external_wait : wait_for_event)(queue, find<Event>(handle));
  });
}

FAKE_API int cuLaunchHostFunc(void* stream, void (*function)(void*), void* data) {
  return driver(__func__, [&] {
    require(function != nullptr, "the function must not be null");
    submit_callback(stream_for_work(stream), [=](bool lost) {
      if (!lost) function(data);
    });
  });
}

FAKE_API int cuStreamAddCallback(void* stream, void (*function)(void*, int, void*), void* data,
                                 unsigned flags) {
  return driver(__func__, [&] {
    require(function != nullptr && flags == 0, "a function and flags of 0 are needed");
    Queue& queue = stream_for_work(stream);
    forbid_while_capturing(queue, capture_unsupported);
    submit_callback(queue,
                    [=](bool lost) { function(stream, lost ? driver_codes.lost : 0, data); });
  });
}

FAKE_API int cuEventCreate(void** event, unsigned flags) {
  return driver(__func__, [&] {
    require(flags < 8, "the event flags are unknown");
    create<Event>(event, "event", &current_context()).flags = flags;
  });
}

FAKE_API int cuEventDestroy_v2(void* event) {
  return driver.finishing(__func__, [&] { remove_object(find_own<Event>(event)); });
}

FAKE_API int cuEventRecord(void* event, void* stream) {
  return driver(__func__, [&] { record_event(event, stream); });
}

FAKE_API int cuEventRecordWithFlags(void* event, void* stream, unsigned flags) {
  return driver(__func__, [&] {
    require(flags <= external, "the flags are unknown");
    if (flags == 0) return record_event(event, stream);
    capture_external_record(find_own<Event>(event), stream_for_work(stream));
  });
}

FAKE_API int cuEventQuery(void* event) {
  return driver.finishing(__func__,
                          [&] { finish_or_poll(awaited_event(event).mark, Waiting::poll); });
}

FAKE_API int cuEventSynchronize(void* handle) {
  return driver.finishing(__func__, [&] {
    const Event& event = awaited_event(handle);
    finish_or_poll(event.mark, (event.flags & blocking_sync) != 0 ? Waiting::sleep : Waiting::spin);
  });
}

FAKE_API int cuEventElapsedTime(float* milliseconds, void* start_handle, void* end_handle) {
  return driver(__func__, [&] {
    const Event &first = awaited_event(start_handle), &last = awaited_event(end_handle);
    if (((first.flags | last.flags) & timing_disabled) != 0 || !first.recorded || !last.recorded ||
        first.context != last.context) {
      refuse(codes().invalid_handle, "both events need timing, a record and the same context");
    }
    // The start is not awaited by itself when it is on another stream, yet may well be over.
    if (!reached(last.mark) || !advance(first.mark)) decline(not_ready);
    out(milliseconds) = static_cast<float>(*last.time_ms - *first.time_ms);
  });
}

}  // namespace fake::cuda
