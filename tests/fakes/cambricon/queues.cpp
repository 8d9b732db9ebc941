// CNRT's queues, notifiers and host functions.
#include <algorithm>

#include "fakes/cambricon/common.hpp"

namespace fake::cambricon {
namespace {

constexpr unsigned no_software_time = 2, no_time = 4, external = 1;

int not_ready() { return setting("other_codes", fake_generation < 614 ? 1 : 0) != 0 ? 632014 : 1; }

void conclude(bool finished, Device& device) {
  if (!finished) answer(not_ready());
  use(device);
}

Mark awaited_queue(void* handle) {
  Queue& queue = queue_named(handle);
  forbid_while_capturing(queue, capture_forbids);
  forbid_during_captures(capture_forbids);
  return queue.tail();
}

Event& placed_notifier(void* handle) {
  auto& notifier = find<Event>(handle);
  if (!notifier.recorded) refuse(632015, "the notifier was never placed");
  use_silently(*notifier.context->device);
  return notifier;
}

float milliseconds_between(void* start_handle, void* end_handle, unsigned forbidden_flags) {
  const Event &first = placed_notifier(start_handle), &last = placed_notifier(end_handle);
  forbid_if_captured(first);
  forbid_if_captured(last);
  require(((first.flags | last.flags) & forbidden_flags) == 0, "a notifier has no timestamp");
  if (first.context != last.context) refuse(codes().wrong_context, "the notifiers' devices differ");
  if (!reached(last.mark) || !advance(first.mark)) decline(not_ready());
  return static_cast<float>(*last.time_ms - *first.time_ms);
}

}  // namespace

FAKE_API int cnrtDeviceGetQueuePriorityRange(int* least, int* most) {
  return cnrt(__func__, [&] {
    out(least) = 7;
    out(most) = 0;
  });
}

FAKE_API int cnrtQueueCreate(void** queue) {
  return cnrt(__func__, [&] { create_queue(queue, current_context()).priority = 7; });
}

FAKE_API int cnrtQueueCreateWithPriority(void** queue, unsigned flags, int priority) {
  return cnrt(__func__, [&] {
    require(flags == 0, "the flags must be 0");
    create_queue(queue, current_context()).priority = std::clamp(priority, 0, 7);
  });
}

FAKE_API int cnrtQueueGetPriority(void* queue, int* priority) {
  return cnrt(__func__, [&] { out(priority) = queue_named(queue).priority; });
}

FAKE_API int cnrtQueueDestroy(void* queue) {
  return cnrt.finishing(__func__, [&] { destroy_queue(find_own<Queue>(queue)); });
}

FAKE_API int cnrtQueueQuery(void* handle) {
  return cnrt.finishing(__func__, [&] {
    const Mark end = awaited_queue(handle);
    conclude(poll(end), end.queue->device());
  });
}

FAKE_API int cnrtQueueSync(void* handle) {
  return cnrt.finishing(__func__, [&] {
    const Mark end = awaited_queue(handle);
    conclude(wait(end), end.queue->device());
    report_if_broken(*end.queue, codes().lost);
  });
}

FAKE_API int cnrtQueueWaitNotifier(void* handle, void* queue_handle, unsigned flags) {
  return cnrt(__func__, [&] {
    require(flags <= external, "the flags are unknown");
    Queue& queue = queue_for_work(queue_handle);
    if (flags == external) return capture_external_wait(queue, find_own<Event>(handle));
    const Event& notifier = placed_notifier(handle);
    if (setting_text("mode", "") != "cross_device_waits") require_own_context(notifier);
    wait_for_event(queue, notifier);
  });
}

FAKE_API int cnrtNotifierCreate(void** notifier) {
  return cnrt(__func__, [&] { create<Event>(notifier, "event", &current_context()); });
}

FAKE_API int cnrtNotifierCreateWithFlags(void** notifier, unsigned flags) {
  return cnrt(__func__, [&] {
    require(flags == 0 || flags == no_software_time || flags == no_time || flags == (no_time | 8),
            "the flags are unknown");
    create<Event>(notifier, "event", &current_context()).flags = flags;
  });
}

FAKE_API int cnrtNotifierDestroy(void* notifier) {
  return cnrt.finishing(__func__, [&] { remove_object(find_own<Event>(notifier)); });
}

FAKE_API int cnrtPlaceNotifier(void* notifier, void* handle) {
  return cnrt(__func__, [&] {
    Queue& queue = queue_for_work(handle);
    record(find_own<Event>(notifier), queue);
  });
}

FAKE_API int cnrtPlaceNotifierWithFlags(void* notifier, void* handle, unsigned flags) {
  return cnrt(__func__, [&] {
    require(flags <= external, "the flags are unknown");
    Queue& queue = queue_for_work(handle);
    (flags == external ? capture_external_record : record)(find_own<Event>(notifier), queue);
  });
}

FAKE_API int cnrtQueryNotifier(void* handle) {
  return cnrt.finishing(__func__, [&] {
    forbid_if_captured(find<Event>(handle));
    if (!poll(placed_notifier(handle).mark)) answer(not_ready());
  });
}

FAKE_API int cnrtWaitNotifier(void* handle) {
  return cnrt.finishing(__func__, [&] {
    const auto& notifier = find<Event>(handle);
    forbid_if_captured(notifier);
    use_silently(*notifier.context->device);
    wait(notifier.mark);
  });
}

FAKE_API int cnrtNotifierElapsedTime(void* first, void* last, float* milliseconds) {
  return cnrt(__func__, [&] {
    out(milliseconds) = milliseconds_between(first, last, no_software_time | no_time);
  });
}

// Counts only kernels, of which the fake has none.
FAKE_API int cnrtNotifierDuration(void* first, void* last, float* microseconds) {
  return cnrt(__func__, [&] {
    milliseconds_between(first, last, no_time);
    out(microseconds) = 0;
  });
}

FAKE_API int cnrtInvokeHostFunc(void* handle, void (*function)(void*), void* data) {
  return cnrt(__func__, [&] {
    require(function != nullptr, "the function must not be null");
    submit_callback(queue_for_work(handle), [=](bool lost) {
      if (!lost) function(data);
    });
  });
}

}  // namespace fake::cambricon
