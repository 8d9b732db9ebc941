#include "fakes/engine/queue.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "fakes/engine/state.hpp"

namespace fake {
namespace {

constexpr std::size_t kept_destroyed_queues = 64;

thread_local std::uint32_t last_number = 0;

std::shared_ptr<Queue> add_queue(Context& context) {
  auto& queues = machine().queues;
  const auto is_destroyed = [](const auto& queue) { return queue->destroyed; };
  if (std::count_if(queues.begin(), queues.end(), is_destroyed) > long{kept_destroyed_queues}) {
    for (const auto& queue : queues) {
      if (queue->destroyed) advance(queue->tail());
    }
  }
  std::erase_if(queues, [](const auto& old) { return old->destroyed && old->operations.empty(); });
  auto queue = queues.emplace_back(std::make_shared<Queue>());
  queue->kind = "stream";
  queue->context = &context;
  queue->depth = setting("queue_depth", machine().vendor == std::string("ascend") ? 2048 : 16384);
  return queue;
}

void fail(Queue& queue, Queue::Operation& task) {
  count(Counter::failed_tasks);
  task.fails = false;
  task.work = nullptr;
  task.ready = nullptr;
  if (machine().on_fault != nullptr) return machine().on_fault(queue, task);
  lose(queue.device());
}

bool run_first(Queue& queue) {
  // Copied, because a condition that advances other queues can lose this one's device.
  const Condition ready = queue.operations.front().ready;
  if (ready && !ready()) return false;
  if (queue.operations.empty()) return true;
  if (queue.operations.front().fails) {
    fail(queue, queue.operations.front());
    return true;
  }
  const Queue::Operation operation = std::move(queue.operations.front());
  queue.operations.pop_front();
  if (operation.replayed) --queue.replayed;
  ++queue.finished;
  const double began = now_ms();
  queue.clock_ms = std::max(queue.clock_ms, ready ? began : operation.submitted_ms);
  const bool skipped = operation.task != Task::none && queue.health != Health::sound;
  if (operation.work && !skipped) operation.work();
  queue.clock_ms += now_ms() - began;
  return true;
}

void call_back_after(Mark before, std::function<void(bool)> callback,
                     std::shared_ptr<bool> returned) {
  std::thread([vendor = machine().vendor, before = std::move(before),
               returned = std::move(returned), callback = std::move(callback)]() mutable {
    const Frame call(vendor, "a host callback");
    const Mark mark = std::move(before);  // let go of under the lock
    wait(mark);
    const bool lost =
        mark.queue && (mark.queue->device().lost || mark.queue->health != Health::sound);
    run_callback([&] { callback(lost); });
    *returned = true;
    wake_all();
  }).detach();
}

bool has_word(std::string_view name, std::string_view word) { return name.find(word) != name.npos; }

}  // namespace

std::uintptr_t this_thread() { return pthread_self(); }

Queue& create_queue(void** handle, Context& context) {
  void*& result = out(handle);
  const auto queue = add_queue(context);
  result = add_object(queue, "stream", &context);
  return *queue;
}

void destroy_queue(Queue& queue) {
  queue.destroyed = true;
  abandon_capture(queue);
  remove_object(queue);
}

Queue& default_queue(Context& context) {
  if (!context.default_queue) context.default_queue = add_queue(context);
  return *context.default_queue;
}

Queue& thread_queue(Context& context) {
  for (const auto& queue : queues_of(context)) {
    if (queue->handle == nullptr && queue->thread == this_thread()) return *queue;
  }
  const auto queue = add_queue(context);
  queue->thread = this_thread();
  return *queue;
}

std::vector<std::shared_ptr<Queue>> queues_of(const Context& context) {
  auto queues = machine().queues;
  std::erase_if(queues, [&](const auto& queue) { return queue->context != &context; });
  return queues;
}

Mark submit(Queue& queue, Work work, Condition ready, Task task) {
  const auto kept = queue.shared_from_this();
  if (queue.recording) {
    capture_node(queue, task == Task::copy ? NodeKind::copy : NodeKind::kernel,
                 [work, ready, task](Queue& on) { submit(on, work, ready, task); });
    return {};
  }
  while (!queue.replaying && queue.operations.size() - queue.replayed >= queue.depth) {
    wait({kept, queue.finished + 1});
  }
  if (queue.device().lost || queue.context->fault != 0) return {};
  std::int64_t& countdown = machine().tasks_until_fault;
  const bool fails = task != Task::none && countdown > 0 && --countdown == 0;
  if (task != Task::none) count(Counter::tasks);
  thread_local const int submitter = gettid();
  last_number = static_cast<std::uint32_t>(++queue.submitted);
  queue.operations.push_back({std::move(work), std::move(ready), now_ms(), task, fails, last_number,
                              submitter, queue.replaying});
  if (queue.replaying) ++queue.replayed;
  wake_all();
  return queue.tail();
}

Mark submit_barrier(Queue& queue, Condition ready) {
  return submit(queue, nullptr, std::move(ready), Task::none);
}

void submit_wait(Queue& queue, const Mark& mark) {
  if (!reached(mark)) submit_barrier(queue, [mark] { return advance(mark); });
}

Mark submit_copy(Queue& queue, const Span& destination, const Span& source, const Rows& rows) {
  require(destination.writable(), "the destination is read-only");
  return submit(
      queue, [=] { copy(destination, source, rows); }, nullptr, Task::copy);
}

Mark submit_copies(Queue& queue, const std::vector<Ends>& copies) {
  require_independent(copies);
  const auto work = [backwards = std::vector(copies.rbegin(), copies.rend())] {
    for (const Ends& each : backwards) copy(each.destination, each.source, {each.source.size()});
  };
  return submit(queue, work, nullptr, Task::copy);
}

Mark submit_fill(Queue& queue, const Span& destination, std::uint32_t pattern, int pattern_bytes) {
  require(destination.writable(), "the destination is read-only");
  if (queue.recording) {
    capture_node(queue, NodeKind::fill, [=](Queue& on) {
      submit(
          on, [=] { destination.fill(&pattern, pattern_bytes); }, nullptr, Task::copy);
    });
    return {};
  }
  return submit(
      queue, [=] { destination.fill(&pattern, pattern_bytes); }, nullptr, Task::copy);
}

void submit_callback(Queue& queue, std::function<void(bool)> callback) {
  if (queue.recording) {
    return capture_node(queue, NodeKind::host,
                        [callback](Queue& on) { submit_callback(on, callback); });
  }
  const auto returned = std::make_shared<bool>(false);
  Mark before = submit_barrier(queue, [returned] { return *returned; });
  if (!before.queue) return;
  --before.count;
  call_back_after(std::move(before), std::move(callback), returned);
}

Condition start_callback(Work callback) {
  const auto returned = std::make_shared<bool>(false);
  call_back_after(
      {}, [callback = std::move(callback)](bool) { callback(); }, returned);
  return [returned] { return *returned; };
}

void record(Event& event, Queue& queue) {
  if (queue.recording) return capture_record(event, queue);
  const auto kept = object_at(event.handle);
  const auto time = std::make_shared<double>(0);
  event.recording = nullptr;
  event.mark = submit(
      queue, [time, &queue] { *time = queue.clock_ms; }, nullptr, Task::none);
  event.time_ms = time;
  event.recorded = true;
}

bool reached(const Mark& mark) { return !mark.queue || mark.queue->finished >= mark.count; }

bool advance(const Mark& mark) {
  if (reached(mark)) return true;
  Queue& queue = *mark.queue;
  if (queue.advancing || queue.device().held) return false;
  const std::uint64_t before = queue.finished;
  queue.advancing = true;
  while (!reached(mark) && run_first(queue)) continue;
  queue.advancing = false;
  if (queue.finished != before) wake_all();
  return reached(mark);
}

bool poll(const Mark& mark) {
  if (reached(mark)) return true;
  if (!is_failing() && mark.queue->polls++ < setting("polls", 1)) return false;
  mark.queue->polls = 0;
  return advance(mark);
}

bool wait_until(const Condition& condition, double timeout_ms) {
  const double deadline = now_ms() + timeout_ms;
  while (!condition()) {
    if (timeout_ms >= 0 && now_ms() >= deadline) return false;
    block();
  }
  return true;
}

// By value, because the mark's owner may change or die while this blocks.
bool wait(Mark mark, double timeout_ms) {
  return wait_until([kept = std::move(mark)] { return advance(kept); }, timeout_ms);
}

bool wait(const Context& context, double timeout_ms) {
  std::vector<Mark> tails;
  for (const auto& queue : queues_of(context)) tails.push_back(queue->tail());
  return wait_until([&] { return std::all_of(tails.begin(), tails.end(), advance); }, timeout_ms);
}

std::uint32_t last_operation_number() { return last_number; }

void drop_work(Queue& queue) {
  queue.operations.clear();
  queue.replayed = 0;
  queue.finished = queue.submitted;
  wake_all();
}

void handle_faults_with(FaultHandler handler) { machine().on_fault = handler; }

void break_queue(Queue& queue, Queue::Operation&) {
  queue.health = std::max(queue.health, Health::broken);
}

void report_if_broken(Queue& queue, int status) {
  if (queue.health == Health::sound) return;
  queue.health = Health::known_broken;
  report_fault(status);
}

Queue& unless_known_broken(Queue& queue) {
  if (queue.health == Health::known_broken) report_fault(codes().lost);
  return queue;
}

bool has_queued_work() {
  return std::any_of(machine().queues.begin(), machine().queues.end(),
                     [](const auto& queue) { return !queue->operations.empty(); });
}

bool is_built_in_kernel(std::string_view name) {
  return has_word(name, "empty") || has_word(name, "saxpy") || has_word(name, "trap");
}

Work kernel_work(std::string_view name, Device& device,
                 const std::function<const void*(int, std::size_t)>& argument) {
  if (has_word(name, "trap")) return [&device] { lose(device); };
  if (!has_word(name, "saxpy")) return nullptr;
  std::int32_t count = 0;
  float scale = 0;
  Address x_address = 0, y_address = 0;
  std::memcpy(&count, argument(0, 4), 4);
  std::memcpy(&scale, argument(1, 4), 4);
  std::memcpy(&x_address, argument(2, 8), 8);
  std::memcpy(&y_address, argument(3, 8), 8);
  require(count >= 0, "saxpy's count is negative");
  const auto operand = [&](Address address) {
    const bool pinned = pinned_block_at(pointer_to(address)) != nullptr;
    return pinned ? host_span(pointer_to(address), count * sizeof(float))
                  : device_span(device, address, count * sizeof(float));
  };
  return [count, scale, x_span = operand(x_address), y_span = operand(y_address)] {
    std::vector<float> x(count), y(count);
    x_span.read(0, x.data(), x_span.size());
    y_span.read(0, y.data(), y_span.size());
    for (std::int32_t i = 0; i < count; ++i) y[i] += scale * x[i];
    y_span.write(0, y.data(), y_span.size());
  };
}

}  // namespace fake
