#include "fakes/engine/graph.hpp"

#include <algorithm>
#include <queue>

#include "fakes/engine/state.hpp"

namespace fake {
namespace {

CaptureMode& thread_capture_mode() {
  thread_local CaptureMode modes[6] = {};
  return modes[machine().index];
}

int status_in_this_library(const Recording& recording, int status) {
  return codes().invalid_value == recording.codes.invalid_value ? status : codes().lost;
}

[[noreturn]] void breach(Recording& recording, int status, const char* what) {
  if (recording.status == Capture::active) recording.status = Capture::invalidated;
  refuse(status_in_this_library(recording, status), "%s", what);
}

Recording& still_valid(Recording& recording) {
  if (recording.status == Capture::invalidated) {
    decline(status_in_this_library(recording, recording.codes.invalidated));
  }
  return recording;
}

void tick(Queue& queue) {
  auto& clock = queue.frontier.clock;
  clock.resize(std::max(clock.size(), queue.branch + 1));
  ++clock[queue.branch];
}

bool has_seen(const Queue& queue, std::size_t branch, std::uint64_t ticks) {
  return branch < queue.frontier.clock.size() && queue.frontier.clock[branch] >= ticks;
}

void enlist(Queue& queue, const std::shared_ptr<Recording>& recording) {
  queue.recording = recording;
  queue.branch = recording->queues.size();
  queue.frontier = {};
  recording->queues.push_back(&queue);
  tick(queue);
}

void merge(Frontier& into, const Frontier& other) {
  into.clock.resize(std::max(into.clock.size(), other.clock.size()));
  for (std::size_t i = 0; i < other.clock.size(); ++i) {
    into.clock[i] = std::max(into.clock[i], other.clock[i]);
  }
  for (const std::size_t node : other.nodes) {
    if (std::ranges::count(into.nodes, node) == 0) into.nodes.push_back(node);
  }
}

Plan close_recording(Recording& recording) {
  for (Queue* queue : recording.queues) {
    if (queue != nullptr) queue->recording = nullptr;
  }
  recording.status = Capture::none;
  recording.plan.queues = recording.queues.size();
  recording.queues.clear();
  return std::move(recording.plan);
}

// Of the nodes that may run, the one captured last goes first, so a missing edge shows as wrong
// data. Collectives keep their order, as the libraries see to.
std::vector<std::size_t> least_convenient_order(const std::vector<Node>& nodes) {
  std::vector<std::vector<std::size_t>> followers(nodes.size());
  std::vector<std::size_t> awaited(nodes.size()), order;
  std::priority_queue<std::size_t> ready;
  std::size_t last_collective = nodes.size();
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    std::vector<std::size_t> after = nodes[i].after;
    if (nodes[i].kind == NodeKind::collective) {
      if (last_collective < i) after.push_back(last_collective);
      last_collective = i;
    }
    for (const std::size_t earlier : after) followers[earlier].push_back(i);
    awaited[i] = after.size();
    if (after.empty()) ready.push(i);
  }
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const std::size_t follower : followers[order.back()]) {
      if (--awaited[follower] == 0) ready.push(follower);
    }
  }
  return order;
}

void submit_failure(Queue& queue) {
  if (submit(queue, nullptr).queue) queue.operations.back().fails = true;
}

void issue_nodes(const Plan& plan, Queue& queue) {
  if (!std::ranges::all_of(plan.needs, [](const void* handle) { return !!object_at(handle); })) {
    violation("a replay uses a module, event or communicator that is gone");
    return submit_failure(queue);
  }
  for (const std::size_t index : plan.order) {
    Issue issue;
    if (!thaw_spans([&] { issue = plan.nodes[index].issue; })) {
      violation("node %zu of a replay touches memory that is no longer mapped or granted", index);
      return submit_failure(queue);
    }
    if (issue) issue(queue);
  }
}

template <class T = Graph>
std::vector<const T*> live_graphs() {
  std::vector<const T*> found;
  for (const auto& object : objects_of("graph")) {
    if (const auto* graph = dynamic_cast<const T*>(object.get())) found.push_back(graph);
  }
  return found;
}

}  // namespace

void refuse_graphs_at(const char* step, int status) {
  if (setting_text("refuse_graphs", "") == step) decline(status);
}

void begin_capture(Queue& queue, int mode, const CaptureCodes& statuses) {
  require(mode >= 0 && mode <= 2, "the capture mode is unknown");
  if (queue.recording) refuse(statuses.wrong_state, "the stream is capturing already");
  refuse_graphs_at("begin", codes().unsupported);
  const auto recording = std::make_shared<Recording>();
  recording->plan.id = ++machine().captures_begun;
  recording->codes = statuses;
  recording->mode = static_cast<CaptureMode>(mode);
  recording->thread = this_thread();
  enlist(queue, recording);
}

std::shared_ptr<const Plan> end_capture(Queue& queue, const CaptureCodes& statuses) {
  const std::shared_ptr<Recording> recording = queue.recording;
  if (!recording) refuse(statuses.wrong_state, "the stream is not capturing");
  if (queue.branch != 0) breach(*recording, statuses.unmatched, "another stream began the capture");
  if (recording->mode != CaptureMode::relaxed && recording->thread != this_thread()) {
    refuse(statuses.wrong_thread, "another thread began the capture");
  }
  const bool valid = recording->status == Capture::active && !queue.device().lost;
  const bool joined = std::ranges::all_of(recording->queues, [&](const Queue* fork) {
    return fork == nullptr || has_seen(queue, fork->branch, fork->frontier.clock[fork->branch]);
  });
  Plan plan = close_recording(*recording);
  if (is_failing()) return nullptr;
  if (!valid) decline(statuses.invalidated);
  if (!joined) refuse(statuses.unjoined, "a stream that the capture forked was not joined");
  if (recording->calls_in_progress != 0) {
    refuse(statuses.invalidated, "the capture ends with a communicator's call in progress");
  }
  refuse_graphs_at("end", statuses.invalidated);
  plan.order = least_convenient_order(plan.nodes);
  return std::make_shared<Plan>(std::move(plan));
}

void abandon_capture(Queue& queue) {
  const std::shared_ptr<Recording> recording = std::move(queue.recording);
  if (!recording) return;
  violation("a stream is destroyed during its capture");
  recording->status = Capture::invalidated;
  recording->queues[queue.branch] = nullptr;
  if (queue.branch == 0) close_recording(*recording);
}

void exchange_capture_mode(int* mode) {
  require(out(mode) >= 0 && *mode <= 2, "the capture mode is unknown");
  const CaptureMode previous = thread_capture_mode();
  thread_capture_mode() = static_cast<CaptureMode>(*mode);
  *mode = static_cast<int>(previous);
}

void forbid_while_capturing(Queue& queue, int status) {
  if (!queue.recording) return;
  breach(*queue.recording, status,
         "the call is not allowed during a capture, which it invalidated");
}

void forbid_if_captured(const Event& event) {
  if (!event.recording) return;
  breach(*event.recording, event.recording->codes.captured_event,
         "the event was last recorded in a capture");
}

void forbid_during_captures(int status) {
  const CaptureMode own = thread_capture_mode();
  if (own == CaptureMode::relaxed) return;
  for (const auto& queue : machine().queues) {
    const Recording* recording = queue->recording.get();
    if (recording == nullptr || recording->mode == CaptureMode::relaxed) continue;
    if (recording->thread == this_thread() ||
        (own == CaptureMode::global && recording->mode == CaptureMode::global)) {
      forbid_while_capturing(*queue, status);
    }
  }
}

void spoil_captures(const Context& context, const char* cause, bool only_relaxed) {
  for (const auto& queue : machine().queues) {
    if (queue->context != &context || capture_of(*queue) != Capture::active) continue;
    if (only_relaxed && queue->recording->mode != CaptureMode::relaxed) continue;
    queue->recording->status = Capture::invalidated;
    violation("%s waits for the device, which invalidated a capture", cause);
  }
}

void capture_node(Queue& queue, NodeKind kind, const Issue& issue) {
  Recording& recording = *queue.recording;
  if (setting_text("refuse_graphs", "") == "work") recording.status = Capture::invalidated;
  still_valid(recording);
  if (recording.calls_in_progress != 0 && kind != NodeKind::collective) {
    breach(recording, recording.codes.forbidden, "a communicator's call is still in progress");
  }
  Node node = {kind, queue.frontier.nodes, nullptr};
  if (!freeze_spans([&] { node.issue = issue; })) {
    breach(recording, recording.codes.forbidden, "a capture cannot name pageable memory");
  }
  queue.frontier.nodes = {recording.plan.nodes.size()};
  recording.plan.nodes.push_back(std::move(node));
  tick(queue);
  count(Counter::captured_nodes);
  if (kind != NodeKind::allocation) return;
  recording.plan.allocates = true;
  count(Counter::allocation_nodes);
}

void capture_need(Queue& queue, const void* handle) {
  if (queue.recording) queue.recording->plan.needs.insert(handle);
}

void capture_workspace(Queue& queue, const Span& workspace) {
  if (!queue.recording || workspace.size() == 0) return;
  auto& uses = queue.recording->workspaces;
  for (const auto& [where, last] : uses) {
    const auto [branch, address] = where;
    if (address < workspace.address() + workspace.size() &&
        workspace.address() < address + last.size && !has_seen(queue, branch, last.tick)) {
      violation("two branches of a graph that may run side by side share a workspace");
    }
  }
  uses[{queue.branch, workspace.address()}] = {workspace.size(),
                                               queue.frontier.clock[queue.branch]};
}

void capture_record(Event& event, Queue& queue) {
  const Recording& recording = still_valid(*queue.recording);
  if (recording.calls_in_progress != 0) violation("a communicator's call is still in progress");
  event.recording = queue.recording;
  event.frontier = queue.frontier;
  event.mark = {};
  event.recorded = true;
}

void wait_for_event(Queue& queue, const Event& event) {
  if (queue.recording) still_valid(*queue.recording);
  if (!event.recording) {
    if (!queue.recording) return submit_wait(queue, event.mark);
    if (!event.recorded) return;
    breach(*queue.recording, queue.recording->codes.isolated,
           "a capture waits for an event that was recorded outside it");
  }
  Recording& recording = still_valid(*event.recording);
  if (recording.status == Capture::none) {
    breach(queue.recording ? *queue.recording : recording, recording.codes.captured_event,
           "the event was last recorded in a capture that has ended");
  }
  if (&queue == queue.context->default_queue.get()) {
    breach(recording, recording.codes.implicit, "the default stream cannot join a capture");
  }
  if (!queue.recording) enlist(queue, event.recording);
  if (queue.recording != event.recording) {
    queue.recording->status = Capture::invalidated;
    breach(recording, recording.codes.merged, "the wait would merge two captures");
  }
  merge(queue.frontier, event.frontier);
}

void capture_external_record(Event& event, Queue& queue) {
  require(queue.recording != nullptr, "an external record is only for captures");
  capture_node(queue, NodeKind::record,
               [handle = event.handle](Queue& on) { record(find<Event>(handle), on); });
  capture_need(queue, event.handle);
}

void capture_external_wait(Queue& queue, const Event& event) {
  require(queue.recording != nullptr, "an external wait is only for captures");
  capture_node(queue, NodeKind::wait,
               [handle = event.handle](Queue& on) { submit_wait(on, find<Event>(handle).mark); });
  capture_need(queue, event.handle);
}

Executable& instantiate(void** handle, const std::shared_ptr<const Plan>& plan, Context& context) {
  refuse_graphs_at("instantiate", codes().out_of_memory);
  if (plan->allocates) {
    for (const Executable* other : live_graphs<Executable>()) {
      require(other->plan != plan, "a graph with allocation nodes allows one executable at a time");
    }
  }
  auto& executable = create<Executable>(handle, "graph", &context);
  executable.plan = plan;
  return executable;
}

void launch_graph(Executable& executable, Queue& queue) {
  if (queue.recording) forbid_while_capturing(queue, queue.recording->codes.forbidden);
  if (queue.context != executable.context) {
    refuse(codes().wrong_context, "the graph and the stream are in different contexts");
  }
  // The launch takes one place in the queue, and may block for it. Its nodes take none.
  const auto kept = object_at(executable.handle);
  const auto kept_queue = queue.shared_from_this();
  submit(queue, nullptr, nullptr, Task::none);
  count(Counter::replays);
  queue.replaying = true;
  issue_nodes(*executable.plan, queue);
  queue.replaying = false;
  executable.last = queue.tail();
}

bool have_same_shape(const Plan& a, const Plan& b) {
  return std::ranges::equal(a.nodes, b.nodes, [](const Node& x, const Node& y) {
    return x.kind == y.kind && x.after == y.after;
  });
}

bool some_graph_needs(const void* handle) {
  return std::ranges::any_of(
      live_graphs(), [&](const Graph* graph) { return graph->plan->needs.contains(handle); });
}

std::int64_t queues_held_by_graphs(const Device& device) {
  std::size_t held = 0;
  for (const Executable* each : live_graphs<Executable>()) {
    if (each->context->device == &device) held += each->plan->queues;
  }
  return static_cast<std::int64_t>(held);
}

}  // namespace fake
