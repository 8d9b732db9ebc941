// Queues that run their work as late as they may: when a wait or a query needs it.
#pragma once

#include <deque>
#include <functional>

#include "fakes/engine/memory.hpp"

#pragma GCC visibility push(default)
namespace fake {

using Work = std::function<void()>;
using Condition = std::function<bool()>;

/// The point on a queue after its first `count` operations. An empty mark is always reached.
struct Mark {
  std::shared_ptr<Queue> queue;
  std::uint64_t count = 0;
};

struct Recording;

/// A point in a capture: the nodes that come just before it, and how far it has seen each branch.
struct Frontier {
  std::vector<std::size_t> nodes;
  std::vector<std::uint64_t> clock;
};

/// Records, waits and callbacks are not tasks, and never fail.
enum class Task { none, kernel, copy };
/// A broken queue skips its tasks. Once a wait has reported that, it takes no more work.
enum class Health { sound, broken, known_broken };

struct Queue : Object, std::enable_shared_from_this<Queue> {
  struct Operation {
    Work work;
    Condition ready;
    double submitted_ms;
    Task task;
    bool fails;
    std::uint32_t number;  // on its queue
    int submitter;         // the system's id of that thread
    bool replayed;
  };

  Device& device() const { return *context->device; }
  Mark tail() { return {shared_from_this(), submitted}; }

  std::deque<Operation> operations;
  std::uint64_t submitted = 0, finished = 0;
  std::size_t depth = 0;  // a fuller queue blocks its submitter
  double clock_ms = 0;    // when the last operation would have ended, had it not been put off
  int polls = 0;
  bool advancing = false, destroyed = false;

  int fault = 0;  // the status of a failed task, for a wait to report
  Health health = Health::sound;

  int id = -1;  // for vendors that number their queues
  int priority = 0;
  unsigned flags = 0;
  std::uintptr_t thread = 0;  // for a per-thread queue, or one with a callback thread

  std::shared_ptr<Recording> recording;  // the capture that it is in
  std::size_t branch = 0;
  Frontier frontier;
  bool replaying = false;
  std::size_t replayed = 0;  // operations of graphs, which do not count against the depth
};

struct Event : Object {
  unsigned flags = 0;
  bool recorded = false;
  std::shared_ptr<Recording> recording;  // if it was last recorded in a capture
  Frontier frontier;
  Mark mark;
  std::shared_ptr<double> time_ms;
};

std::uintptr_t this_thread();

Queue& create_queue(void** handle, Context& context);
/// Returns at once. The work stays queued.
void destroy_queue(Queue& queue);
Queue& default_queue(Context& context);
Queue& thread_queue(Context& context);
/// Every queue of a context, destroyed ones with work left included.
std::vector<std::shared_ptr<Queue>> queues_of(const Context& context);

/// Queues `work`, to run once `ready` holds. Either may be empty, and neither may throw.
Mark submit(Queue& queue, Work work, Condition ready = nullptr, Task task = Task::kernel);
/// Holds the queue back until `ready` holds.
Mark submit_barrier(Queue& queue, Condition ready);
void submit_wait(Queue& queue, const Mark& mark);
Mark submit_copy(Queue& queue, const Span& destination, const Span& source, const Rows& rows);
/// One task, whose copies run last to first. Refuses copies that depend on each other.
Mark submit_copies(Queue& queue, const std::vector<Ends>& copies);
Mark submit_fill(Queue& queue, const Span& destination, std::uint32_t pattern, int pattern_bytes);
/// Runs a callback on a thread of its own, holding the queue back until it returns. It is told
/// whether the device was lost, or the queue broken, first.
void submit_callback(Queue& queue, std::function<void(bool lost)> callback);
/// Starts a callback on a thread of its own. The condition holds once it has returned.
Condition start_callback(Work callback);
void record(Event& event, Queue& queue);
/// The number of the last operation that this thread queued.
std::uint32_t last_operation_number();
/// Ends all of the queue's operations without running them.
void drop_work(Queue& queue);

/// Called when a task's turn to fail has come. Its work and condition are empty by then, and the
/// handler may give it others.
using FaultHandler = void (*)(Queue& queue, Queue::Operation& task);
/// Without a handler, a failed task loses its device.
void handle_faults_with(FaultHandler handler);
/// The handler of vendors whose failed task breaks its own queue.
void break_queue(Queue& queue, Queue::Operation& task);
/// Fails a wait with `status` if the queue is broken.
void report_if_broken(Queue& queue, int status);
/// Fails a call that gives work to a queue which is known to be broken.
Queue& unless_known_broken(Queue& queue);

bool reached(const Mark& mark);
/// Runs what can run on the way to the mark, and says whether it was reached.
bool advance(const Mark& mark);
/// The same, but unfinished work is first reported as not ready.
bool poll(const Mark& mark);
/// Blocks until the mark is reached, or returns false after a timeout that is not negative.
bool wait(Mark mark, double timeout_ms = -1);
bool wait(const Context& context, double timeout_ms = -1);
bool wait_until(const Condition& condition, double timeout_ms);

/// The work of a built-in test kernel. `argument(i, bytes)` points at the next parameter.
Work kernel_work(std::string_view name, Device& device,
                 const std::function<const void*(int index, std::size_t bytes)>& argument);
bool is_built_in_kernel(std::string_view name);

}  // namespace fake
#pragma GCC visibility pop
