// A device's queue and event entries.
#include "device.hpp"

namespace oarlock::backend::sim {

void Device::create_queue(OarlockPriority priority, void** queue) {
  driver_call("create_queue");
  require(Feature::streams);
  void* name = fresh_name();
  const int urgency = has(Feature::stream_priority) ? priority : 0;
  *queue = queues_.add(std::make_shared<Queue>(Queue{&engine_, name, urgency}), name);
}

void Device::adopt_queue(void* native, void** queue) {
  driver_call("adopt_queue");
  require(Feature::streams);
  *queue = queues_.add(native != nullptr ? queues_.get(native) : default_queue_);
}

void Device::destroy_queue(void* queue) {
  const std::shared_ptr<Queue> gone = queues_.remove(queue);
  const bool adopted = gone->native != queue;
  if (adopted || scheduler::reached(scheduler::end_of(gone))) return;
  complain("a queue was destroyed before its work had ended");
  scheduler::wait(scheduler::end_of(gone));
}

void* Device::native_queue(void* queue) { return queues_.get(queue)->native; }

void Device::wait_for(const char* entry, const Mark& goal) {
  driver_call(entry, goal);
  scheduler::wait(goal);
  throw_if_lost(entry);
}

void Device::synchronize_queue(void* queue) {
  wait_for("synchronize_queue", scheduler::end_of(running_queue(queue)));
}

bool Device::create_event(std::int32_t timing, void** event) {
  if (!has(timing != 0 ? Feature::event_timing : Feature::streams)) return false;
  driver_call("create_event");
  *event = events_.add(std::make_shared<Event>(Event{timing != 0}));
  return true;
}

void Device::destroy_event(void* event) { events_.remove(event); }

void Device::record_event(void* event, void* queue) {
  driver_call("record_event");
  const std::shared_ptr<Event> target = events_.get(event);
  if (!scheduler::reached(target->mark)) {
    base::fail(ErrorCode::invalid_argument, "an event was recorded again before it had completed");
  }
  const std::shared_ptr<Queue> line = running_queue(queue);
  target->mark = target->timing ? scheduler::add(line, {[target] { target->time = Clock::now(); }})
                                : scheduler::end_of(line);
}

Mark Device::recorded(void* event) const {
  Mark mark = events_.get(event)->mark;
  if (!mark.queue) base::fail(ErrorCode::invalid_argument, "an event was used but never recorded");
  return mark;
}

void Device::query_event(void* event, std::int32_t* done) {
  const Mark mark = recorded(event);
  driver_call("query_event", mark);
  *done = scheduler::poll(mark);
}

void Device::synchronize_event(void* event) { wait_for("synchronize_event", recorded(event)); }

bool Device::wait_event(void* queue, Device* event_device, void* event) {
  // A seeded device's order must not hang on what another device does.
  if (event_device != this && (options_.seed || event_device->options_.seed)) return false;
  driver_call("wait_event");
  scheduler::add(running_queue(queue), {.after = event_device->recorded(event)});
  return true;
}

void Device::elapsed_time(void* start, void* end, std::int64_t* nanoseconds) {
  driver_call("elapsed_time");
  const auto time_of = [this](void* event) {
    const std::shared_ptr<Event> timed = events_.get(event);
    if (!timed->timing || !scheduler::reached(recorded(event))) {
      base::fail(ErrorCode::invalid_argument, "only a completed event with timing has a time");
    }
    return timed->time;
  };
  *nanoseconds = std::chrono::nanoseconds(time_of(end) - time_of(start)).count();
}

}  // namespace oarlock::backend::sim
