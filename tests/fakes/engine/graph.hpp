// Captures, and the graphs that they make. A node keeps addresses and values, never memory.
#pragma once

#include <map>
#include <set>

#include "fakes/engine/queue.hpp"

#pragma GCC visibility push(default)
namespace fake {

enum class Capture { none, active, invalidated };
enum class CaptureMode { global, this_thread, relaxed };

/// A vendor's statuses for each breach. Its libraries give their own status for a failed launch.
struct CaptureCodes {
  int invalid_value;  // tells the runtime from its libraries
  int forbidden, invalidated, merged, unmatched, unjoined, isolated, implicit, captured_event;
  int wrong_thread, wrong_state;
};

/// Numbered as CUDA's.
enum class NodeKind {
  kernel,
  copy,
  fill,
  host,
  wait = 6,
  record,
  allocation = 10,
  release,
  collective = 100  // a kernel, to the vendor
};

/// Gives a node's work to the queue of a launch.
using Issue = std::function<void(Queue&)>;

struct Node {
  NodeKind kind;
  std::vector<std::size_t> after;
  Issue issue;
};

struct Plan {
  std::uint64_t id = 0;
  std::vector<Node> nodes;
  std::vector<std::size_t> order;  // in which a launch runs them
  std::set<const void*> needs;     // handles that must be alive at a launch
  std::size_t queues = 0;
  bool allocates = false;
};

struct Recording {
  struct Workspace {
    std::uint64_t size, tick;
  };
  Plan plan;
  CaptureCodes codes = {};
  Capture status = Capture::active;
  CaptureMode mode = CaptureMode::global;
  std::uintptr_t thread = 0;
  std::vector<Queue*> queues;  // the origin first; null for one that was destroyed
  std::map<std::pair<std::size_t, Address>, Workspace> workspaces;  // last uses, by branch
  int calls_in_progress = 0;                                        // of communicators
};

struct Graph : Object {
  std::shared_ptr<const Plan> plan;
};

struct Executable : Graph {
  Mark last;
};

inline Capture capture_of(const Queue& queue) {
  return queue.recording ? queue.recording->status : Capture::none;
}

void begin_capture(Queue& queue, int mode, const CaptureCodes& statuses);
/// Null if the call is failing anyway.
std::shared_ptr<const Plan> end_capture(Queue& queue, const CaptureCodes& statuses);
/// For a queue that is being destroyed.
void abandon_capture(Queue& queue);
void exchange_capture_mode(int* mode);
/// Refuses a call that a capturing queue does not allow, and invalidates the capture.
void forbid_while_capturing(Queue& queue, int status);
/// Refuses a wait for, or query of, an event that was last recorded in a capture.
void forbid_if_captured(const Event& event);
/// Refuses a call that some thread's capture makes unsafe.
void forbid_during_captures(int status);
/// For a call that succeeds but waits for the device.
void spoil_captures(const Context& context, const char* cause, bool only_relaxed = false);

void capture_node(Queue& queue, NodeKind kind, const Issue& issue);
/// These two describe the node just captured, and do nothing outside a capture.
void capture_need(Queue& queue, const void* handle);
void capture_workspace(Queue& queue, const Span& workspace);
void capture_record(Event& event, Queue& queue);
/// Makes the queue wait for the event, which in a capture is an edge, a fork or a join.
void wait_for_event(Queue& queue, const Event& event);
/// Nodes that signal, or wait for, an event outside the graph.
void capture_external_record(Event& event, Queue& queue);
void capture_external_wait(Queue& queue, const Event& event);

/// Declines the call if the `refuse_graphs` setting names this step.
void refuse_graphs_at(const char* step, int status);
Executable& instantiate(void** handle, const std::shared_ptr<const Plan>& plan, Context& context);
/// Queues the nodes. The caller decides what becomes of launches that overlap.
void launch_graph(Executable& executable, Queue& queue);
bool have_same_shape(const Plan& a, const Plan& b);
bool some_graph_needs(const void* handle);
std::int64_t queues_held_by_graphs(const Device& device);

}  // namespace fake
#pragma GCC visibility pop
