// A device's entries for capturing and launching graphs.
#include <algorithm>

#include "device.hpp"

namespace oarlock::backend::sim {
namespace {

// The last branch always runs as far as its waits allow, so work whose order was left out comes
// too early, where the order of its capture would have hidden that.
std::vector<Recipe> in_hostile_order(Capture& capture) {
  std::vector<Recipe> order;
  std::vector<std::size_t> done(capture.branches.size());
  for (std::size_t branch = done.size(); branch-- > 0;) {
    std::vector<Capture::Node>& nodes = capture.branches[branch].nodes;
    if (done[branch] == nodes.size()) continue;
    Capture::Node& next = nodes[done[branch]];
    if (done[next.after.branch] < next.after.nodes) continue;
    if (next.recipe) order.push_back(std::move(next.recipe));
    ++done[branch];
    branch = done.size();
  }
  return order;
}

}  // namespace

std::size_t Capture::branch_of(const Queue& queue) const {
  for (std::size_t index = 0; index < branches.size(); ++index) {
    if (branches[index].queue.get() == &queue) return index;
  }
  base::fail(ErrorCode::invalid_argument, "the queue is not in this capture");
}

std::shared_ptr<Queue> Device::running_queue(void* queue) const {
  std::shared_ptr<Queue> found = queues_.get(queue);
  if (found->capture != nullptr) {
    base::fail(ErrorCode::invalid_argument, "a queue that is being captured takes only work");
  }
  return found;
}

bool Device::can_capture(OarlockWorkKind kind) {
  require(Feature::graphs);
  return kind == OARLOCK_WORK_COPY || kind == OARLOCK_WORK_FILL || kind == OARLOCK_WORK_GEMM;
}

void Device::begin_capture(void* const* queues, std::int32_t count, void** capture) {
  driver_call("begin_capture");
  require(Feature::graphs);
  const auto made = std::make_shared<Capture>();
  for (void* queue : std::span(queues, count)) made->branches.push_back({running_queue(queue)});
  *capture = captures_.add(made);
  for (const Capture::Branch& branch : made->branches) branch.queue->capture = made.get();
}

void Device::mark_capture(void* capture, void* queue, void** mark) {
  driver_call("mark_capture");
  const std::shared_ptr<Capture> open = captures_.get(capture);
  const std::size_t branch = open->branch_of(*queues_.get(queue));
  *mark = &open->marks.emplace_back(Capture::Mark{branch, open->branches[branch].nodes.size()});
}

void Device::wait_in_capture(void* capture, void* queue, void* mark) {
  driver_call("wait_in_capture");
  const std::shared_ptr<Capture> open = captures_.get(capture);
  open->branches[open->branch_of(*queues_.get(queue))].nodes.push_back(
      {.after = *static_cast<const Capture::Mark*>(mark)});
}

std::shared_ptr<Capture> Device::close_capture(void* capture) {
  std::shared_ptr<Capture> closed = captures_.remove(capture);
  for (const Capture::Branch& branch : closed->branches) branch.queue->capture = nullptr;
  return closed;
}

void Device::end_capture(void* capture, void** graph) {
  const std::shared_ptr<Capture> closed = close_capture(capture);
  driver_call("end_capture");
  *graph = graphs_.add(std::make_shared<std::vector<Recipe>>(in_hostile_order(*closed)));
}

void Device::discard_capture(void* capture) { close_capture(capture); }

void Device::launch_graph(void* graph, void* queue) {
  driver_call("launch_graph");
  std::vector<Function<void()>> bodies;
  const auto recipes = graphs_.get(graph);
  bodies.reserve(recipes->size());
  for (Recipe& recipe : *recipes) bodies.push_back(recipe());
  scheduler::add(running_queue(queue), {[bodies = std::move(bodies)]() mutable {
                   for (Function<void()>& body : bodies) body();
                 }});
}

void Device::destroy_graph(void* graph) { graphs_.remove(graph); }

}  // namespace oarlock::backend::sim
