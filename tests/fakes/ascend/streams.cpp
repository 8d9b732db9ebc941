// AscendCL's streams, events and callbacks.
#include <algorithm>
#include <utility>

#include "fakes/ascend/common.hpp"

namespace fake::ascend {
namespace {

constexpr unsigned streams_may_wait = 0x1, timed = 0x8;

enum class Style { plain, legacy, ex };

struct AclEvent : Event {
  Style style = Style::plain;
  // A legacy wait before any record holds its stream until this is set.
  std::shared_ptr<Mark> awaited_record = std::make_shared<Mark>();
  std::vector<Mark> waits;  // for the last record of a plain event
};

struct Report {
  Mark before;
  std::uintptr_t thread;
  void (*function)(void*);
  void* data;
  std::shared_ptr<bool> returned;
};

std::deque<Report>& reports() {
  static auto* const due = new std::deque<Report>;
  return *due;
}

std::int64_t count_on_device(std::string_view kind) {
  const auto all = objects_of(kind);
  return std::count_if(all.begin(), all.end(), [](const auto& object) {
    return object->context->device == bound_context()->device;
  });
}

void create_stream(void** handle, std::uint32_t priority, std::uint32_t flags) {
  require(flags <= 3, "only the fast-launch and fast-sync flags are for ordinary use");
  Context& context = current_context();
  require_a_free_stream();
  create_queue(handle, context).priority = static_cast<int>(std::min(priority, 7U));
}

Queue& stream_to_destroy(void* handle) {
  require(handle != nullptr, "the default stream cannot be destroyed");
  Queue& queue = own_stream(handle);
  if (queue.thread != 0) violation("the stream is destroyed while a thread is subscribed to it");
  return queue;
}

Mark awaited_stream(void* handle) {
  Queue& queue = stream_named(handle);
  forbid_while_capturing(queue, stream_captured);
  check_health(*queue.context);
  return queue.tail();
}

void synchronize(const Mark& mark, std::int32_t timeout_ms, int expired) {
  if (timeout_ms < -1 || timeout_ms == 0)
    refuse(runtime_invalid, "the timeout must be -1 or positive");
  if (!wait(mark, timeout_ms)) decline(expired);
  if (mark.queue) check_health(*mark.queue->context);
}

void synchronize_stream(void* handle, std::int32_t timeout_ms) {
  const Mark end = awaited_stream(handle);
  synchronize(end, timeout_ms, 507046);
  if (const int fault = take_fault(*end.queue)) answer(fault);
}

void create_event(void** handle, Style style, std::uint32_t flags) {
  if (flags == 0 || flags > 0xb) refuse(runtime_invalid, "the event flags are not usable");
  Context& context = current_context();
  if (style == Style::legacy && family() == Family::p310 && count_on_device("event") >= 1023) {
    decline(207007);
  }
  auto& event = create<AclEvent>(handle, "event", &context);
  event.style = style;
  event.flags = flags;
}

AclEvent& event_for(const Queue& queue, void* handle) {
  auto& event = find<AclEvent>(handle);
  if (event.context->device != &queue.device()) {
    refuse(runtime_invalid, "an event of device %d is used on a stream of device %d",
           event.context->device->ordinal, queue.device().ordinal);
  }
  return event;
}

AclEvent& awaited_event(void* handle) {
  auto& event = find<AclEvent>(handle);
  forbid_if_captured(event);
  check_health(*event.context);
  return event;
}

bool is_complete(const AclEvent& event) {
  const bool complete = event.recorded ? poll(event.mark) : event.style == Style::ex;
  check_health(*event.context);
  return complete;
}

std::vector<std::shared_ptr<Queue>> streams_served_by(std::uintptr_t thread) {
  std::vector<std::shared_ptr<Queue>> served;
  for (const auto& object : objects_of("stream")) {
    auto queue = std::static_pointer_cast<Queue>(object);
    if (queue->thread == thread) served.push_back(std::move(queue));
  }
  return served;
}

// Runs one callback that is due on this thread, if there is one.
bool run_due_report() {
  const auto due = std::find_if(reports().begin(), reports().end(), [](const Report& report) {
    return report.thread == this_thread() && advance(report.before);
  });
  if (due == reports().end()) return false;
  const Report report = *due;
  reports().erase(due);
  run_callback([&] { report.function(report.data); });
  *report.returned = true;
  wake_all();
  return true;
}

}  // namespace

void require_a_free_stream() {
  const int limit = family() == Family::p310 ? 1024 : family() == Family::b310 ? 512 : 1984;
  const std::int64_t used = count_on_device("stream") + queues_held_by_graphs(current_device());
  if (used + 1 >= setting("max_queues", limit)) decline(207008);
}

FAKE_API int aclrtCreateStream(void** stream) {
  return acl(__func__, [&] { create_stream(stream, 0, 0); });
}

FAKE_API int aclrtCreateStreamWithConfig(void** stream, std::uint32_t priority,
                                         std::uint32_t flags) {
  return acl(__func__, [&] { create_stream(stream, priority, flags); });
}

FAKE_API int aclrtDeviceGetStreamPriorityRange(std::int32_t* least, std::int32_t* greatest) {
  return acl(__func__, [&] {
    out(least) = 7;
    out(greatest) = 0;
  });
}

FAKE_API int aclrtDestroyStream(void* stream) {
  return acl.finishing(__func__, [&] {
    const Mark end = stream_to_destroy(stream).tail();
    wait(end);
    take_fault(*end.queue);  // and nobody hears of it
    destroy_queue(find<Queue>(stream));
  });
}

FAKE_API int aclrtDestroyStreamForce(void* stream) {
  return acl.finishing(__func__, [&] { destroy_queue(stream_to_destroy(stream)); });
}

FAKE_API int aclrtStreamQuery(void* stream, int* status) {
  return acl.finishing(__func__, [&] {
    const Mark end = awaited_stream(stream);
    out(status) = poll(end) ? 0 : 1;
    check_health(*end.queue->context);
  });
}

FAKE_API int aclrtSynchronizeStream(void* stream) {
  return acl.finishing(__func__, [&] { synchronize_stream(stream, -1); });
}

FAKE_API int aclrtSynchronizeStreamWithTimeout(void* stream, std::int32_t timeout_ms) {
  return acl.finishing(__func__, [&] { synchronize_stream(stream, timeout_ms); });
}

FAKE_API int aclrtCreateEvent(void** event) {
  return acl(__func__, [&] { create_event(event, Style::plain, streams_may_wait | timed); });
}

FAKE_API int aclrtCreateEventWithFlag(void** event, std::uint32_t flags) {
  return acl(__func__, [&] { create_event(event, Style::legacy, flags); });
}

FAKE_API int aclrtCreateEventExWithFlag(void** event, std::uint32_t flags) {
  return acl(__func__, [&] { create_event(event, Style::ex, flags); });
}

FAKE_API int aclrtDestroyEvent(void* event) {
  return acl.finishing(__func__, [&] { remove_object(find_own<AclEvent>(event)); });
}

FAKE_API int aclrtRecordEvent(void* handle, void* stream) {
  return acl(__func__, [&] {
    Queue& queue = stream_for_work(stream);
    AclEvent& event = event_for(queue, handle);
    if (event.style != Style::ex) forbid_while_capturing(queue, not_supported);
    if (event.recorded && event.style == Style::legacy && (event.flags & streams_may_wait) != 0) {
      violation("a legacy event must be reset before it is recorded again");
    }
    if (event.style == Style::plain && !reached(event.mark)) {
      violation("no order is promised when a pending plain event is recorded again");
    }
    if (!std::ranges::all_of(std::exchange(event.waits, {}), reached)) {
      violation("no order is promised when a plain event that a stream awaits is recorded again");
    }
    record(event, queue);
    *event.awaited_record = event.mark;
  });
}

FAKE_API int aclrtStreamWaitEvent(void* stream, void* handle) {
  return acl(__func__, [&] {
    Queue& queue = stream_for_work(stream);
    AclEvent& event = event_for(queue, handle);
    if ((event.flags & streams_may_wait) == 0)
      refuse(not_supported, "the event lacks the sync flag");
    if (!event.recorded) forbid_while_capturing(queue, capture_dependency);
    if (event.recorded || event.style == Style::ex) {
      wait_for_event(queue, event);
      if (event.style == Style::plain) event.waits.push_back(queue.tail());
      return;
    }
    if (event.style == Style::plain) refuse(runtime_invalid, "the event was never recorded");
    submit_barrier(queue, [mark = event.awaited_record] { return mark->queue && advance(*mark); });
  });
}

FAKE_API int aclrtResetEvent(void* handle, void* stream) {
  return acl(__func__, [&] {
    AclEvent& event = event_for(stream_for_work(stream), handle);
    if (event.style != Style::legacy) refuse(not_supported, "only legacy events are reset");
    event.recorded = false;
    event.mark = {};
    event.awaited_record = std::make_shared<Mark>();
  });
}

FAKE_API int aclrtQueryEventStatus(void* event, int* status) {
  return acl.finishing(__func__, [&] { out(status) = is_complete(awaited_event(event)) ? 1 : 0; });
}

FAKE_API int aclrtQueryEvent(void* handle, int* status) {
  return acl.finishing(__func__, [&] {
    const AclEvent& event = awaited_event(handle);
    if (event.style == Style::ex) refuse(not_supported, "the old query does not take this event");
    out(status) = is_complete(event) ? 0 : 1;
  });
}

FAKE_API int aclrtSynchronizeEvent(void* event) {
  return acl.finishing(__func__, [&] { synchronize(Mark(awaited_event(event).mark), -1, 0); });
}

FAKE_API int aclrtSynchronizeEventWithTimeout(void* event, std::int32_t timeout_ms) {
  return acl.finishing(__func__,
                       [&] { synchronize(Mark(awaited_event(event).mark), timeout_ms, 507047); });
}

FAKE_API int aclrtEventElapsedTime(float* milliseconds, void* start_handle, void* end_handle) {
  return acl(__func__, [&] {
    const AclEvent &first = awaited_event(start_handle), &last = awaited_event(end_handle);
    if (!first.recorded || !last.recorded) refuse(507000, "an event was never recorded");
    if ((first.flags & last.flags & timed) == 0) refuse(107006, "an event lacks the timeline flag");
    if (!reached(first.mark) || !reached(last.mark)) decline(107006);
    // Promised for one stream only. The source of CANN 9 subtracts any two timestamps.
    if (first.mark.queue != last.mark.queue && fake_generation < 900) decline(107006);
    if (*last.time_ms < *first.time_ms) decline(107007);
    out(milliseconds) = static_cast<float>(*last.time_ms - *first.time_ms);
  });
}

FAKE_API int aclrtLaunchHostFunc(void* stream, void (*function)(void*), void* data) {
  return acl(__func__, [&] {
    Queue& queue = stream_for_work(stream);
    if (queue.thread != 0) refuse(107011, "the stream has a subscribed thread");
    queue.flags |= used_host_function;
    submit_callback(queue, [=](bool) { function(data); });
  });
}

FAKE_API int aclrtSubscribeReport(std::uint64_t thread, void* stream) {
  return acl(__func__, [&] {
    Queue& queue = stream_named(stream);
    if (queue.thread != 0 || (queue.flags & used_host_function) != 0) {
      refuse(107011, "the stream has a callback thread already");
    }
    for (const auto& other : streams_served_by(thread)) {
      if (&other->device() != &queue.device()) refuse(107012, "a thread serves one device");
    }
    queue.thread = thread;
  });
}

FAKE_API int aclrtUnSubscribeReport(std::uint64_t thread, void* stream) {
  return acl.finishing(__func__, [&] {
    Queue& queue = stream_named(stream);
    if (queue.thread != thread) refuse(107011, "the thread is not subscribed to the stream");
    if (!reached(queue.tail())) violation("the stream has not drained");
    queue.thread = 0;
  });
}

FAKE_API int aclrtLaunchCallback(void (*function)(void*), void* data, int blocking, void* stream) {
  return acl(__func__, [&] {
    Queue& queue = stream_for_work(stream);
    if (queue.thread == 0) refuse(107015, "no thread is subscribed to the stream");
    forbid_while_capturing(queue, stream_captured);
    const auto returned = std::make_shared<bool>(false);
    reports().push_back({queue.tail(), queue.thread, function, data, returned});
    submit_barrier(queue, [=] { return blocking == 0 || *returned; });
  });
}

FAKE_API int aclrtProcessReport(std::int32_t timeout_ms) {
  return acl(__func__, [&] {
    require(timeout_ms == -1 || timeout_ms > 0, "the timeout must be -1 or positive");
    if (streams_served_by(this_thread()).empty()) decline(107012);
    if (!wait_until(run_due_report, timeout_ms)) decline(507012);
  });
}

}  // namespace fake::ascend
