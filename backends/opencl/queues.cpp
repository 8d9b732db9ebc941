#include "base/format.hpp"
#include "common/entry.hpp"
#include "opencl/device.hpp"
#include "opencl/entries.hpp"

namespace oarlock::backend::opencl {
namespace {

/// An OpenCL event cannot be recorded again, so each record takes a new marker.
struct Event {
  bool timing;
  Owned<cl_event> marker{};
};

void create_queue(Device* device, OarlockPriority priority, void** queue) {
  if (priority == OARLOCK_PRIORITY_NORMAL || !device->listed.has_priorities()) {
    *queue = new Queue{device->make_queue(0)};
    return;
  }
  const cl_queue_properties hint =
      priority == OARLOCK_PRIORITY_HIGH ? CL_QUEUE_PRIORITY_HIGH_KHR : CL_QUEUE_PRIORITY_LOW_KHR;
  const cl_queue_properties properties[] = {CL_QUEUE_PRIORITY_KHR, hint, 0};
  *queue = new Queue{Owned<cl_command_queue>(
      cl.clCreateCommandQueueWithProperties(device->context.get(), device->listed.id, properties))};
}

void adopt_queue(Device* device, cl_command_queue native, void** queue) {
  // OpenCL has no default queue, so one of ours stands in for it.
  if (native == nullptr) return create_queue(device, OARLOCK_PRIORITY_NORMAL, queue);
  const auto& get = cl.clGetCommandQueueInfo;
  const auto properties = info<cl_command_queue_properties>(get, native, CL_QUEUE_PROPERTIES);
  if (info<cl_context>(get, native, CL_QUEUE_CONTEXT) != device->context.get() ||
      (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0) {
    base::fail(ErrorCode::invalid_argument,
               "can adopt only an in-order queue, made in Device::native_context()");
  }
  cl.clRetainCommandQueue(native);
  *queue =
      new Queue{Owned<cl_command_queue>(native), (properties & CL_QUEUE_PROFILING_ENABLE) != 0};
}

void destroy_queue(Device* /*device*/, Queue* queue) { delete queue; }

void* native_queue(Device* /*device*/, Queue* queue) { return queue->native.get(); }

void synchronize_queue(Device* device, Queue* queue) {
  queue->commands_since_wait.store(0, std::memory_order_relaxed);
  device->finish(queue->native.get());
}

void create_event(Device* /*device*/, std::int32_t timing, void** event) {
  *event = new Event{timing != 0};
}

void destroy_event(Device* /*device*/, Event* event) { delete event; }

/// The flush is what lets another queue wait for the marker, and polling alone see it complete.
Owned<cl_event> add_marker(cl_command_queue queue, cl_event after) {
  cl_event added = nullptr;
  cl.clEnqueueMarkerWithWaitList(queue, after != nullptr ? 1 : 0,
                                 after != nullptr ? &after : nullptr, &added);
  Owned<cl_event> marker(added);
  cl.clFlush(queue);
  return marker;
}

void add_wait(cl_command_queue queue, const Event& event) {
  cl_event marker = event.marker.get();
  cl.clEnqueueBarrierWithWaitList(queue, 1, &marker, nullptr);
}

void record_event(Device* device, Event* event, Queue* queue) {
  queue->commands_since_wait.store(0, std::memory_order_relaxed);
  event->marker = add_marker(queue->native.get(), nullptr);
  if (!event->timing || queue->profiled) return;
  if (!queue->clock) queue->clock = device->make_queue(CL_QUEUE_PROFILING_ENABLE);
  event->marker = add_marker(queue->clock.get(), event->marker.get());
  add_wait(queue->native.get(), *event);  // or the time could be taken after later work began
}

void query_event(Device* /*device*/, Event* event, std::int32_t* done) {
  const auto state =
      info<cl_int>(cl.clGetEventInfo, event->marker.get(), CL_EVENT_COMMAND_EXECUTION_STATUS);
  *done = state <= CL_COMPLETE ? 1 : 0;
  if (state < CL_COMPLETE) fail_as(ErrorCode::device_lost, "a queued command", state);
}

void synchronize_event(Device* /*device*/, Event* event) {
  cl_event marker = event->marker.get();
  check_wait(cl.clWaitForEvents.name, cl.clWaitForEvents.unchecked(1, &marker));
}

bool wait_event(Device* device, Queue* queue, Device* event_device, Event* event) {
  if (event_device != device) return false;  // events do not cross contexts
  add_wait(queue->native.get(), *event);
  return true;
}

void elapsed_time(Device* /*device*/, Event* start, Event* end, std::int64_t* nanoseconds) {
  const auto time_of = [](const Event* event) {
    return info<cl_ulong>(cl.clGetEventProfilingInfo, event->marker.get(),
                          CL_PROFILING_COMMAND_END);
  };
  *nanoseconds = static_cast<std::int64_t>(time_of(end) - time_of(start));
}

}  // namespace

void add_queues(OarlockBackend& table) {
  table.create_queue = entry<&create_queue>;
  table.adopt_queue = entry<&adopt_queue>;
  table.destroy_queue = entry<&destroy_queue>;
  table.native_queue = entry<&native_queue>;
  table.synchronize_queue = entry<&synchronize_queue>;
  table.create_event = entry<&create_event>;
  table.destroy_event = entry<&destroy_event>;
  table.record_event = entry<&record_event>;
  table.query_event = entry<&query_event>;
  table.synchronize_event = entry<&synchronize_event>;
  table.wait_event = entry<&wait_event>;
  table.elapsed_time = entry<&elapsed_time>;
}

}  // namespace oarlock::backend::opencl
