// All the branches of a capture go into one in-order command buffer, so their marks need nothing.
#include <vector>

#include "common/entry.hpp"
#include "opencl/command_buffer.hpp"
#include "opencl/entries.hpp"

namespace oarlock::backend::opencl {
namespace {

struct Capture {
  Capture(const Device& device, void* const* given, std::int32_t count)
      : buffer(std::make_unique<CommandBuffer>(device)), queues(given, given + count) {
    for (void* queue : queues) static_cast<Queue*>(queue)->capture = buffer.get();
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() {
    for (void* queue : queues) static_cast<Queue*>(queue)->capture = nullptr;
  }

  std::unique_ptr<CommandBuffer> buffer;
  std::vector<void*> queues;
};

// CLBlast and tasks enqueue, and a command buffer sees nothing of that.
bool can_capture(Device* /*device*/, OarlockWorkKind kind) {
  return kind == OARLOCK_WORK_COPY || kind == OARLOCK_WORK_FILL || kind == OARLOCK_WORK_LAUNCH;
}

void begin_capture(Device* device, void* const* queues, std::int32_t count, void** capture) {
  *capture = new Capture(*device, queues, count);
}

void mark_capture(Device* /*device*/, Capture* capture, Queue* /*queue*/, void** mark) {
  *mark = capture;
}

void wait_in_capture(Device* /*device*/, Capture* /*capture*/, Queue* /*queue*/, void* /*mark*/) {}

void end_capture(Device* /*device*/, Capture* open, void** graph) {
  const std::unique_ptr<Capture> capture(open);
  capture->buffer->finalize();
  *graph = capture->buffer.release();
}

void discard_capture(Device* /*device*/, Capture* capture) { delete capture; }

void launch_graph(Device* device, CommandBuffer* graph, Queue* queue) {
  issue(*device, queue, [&](cl_command_queue native) { graph->enqueue(native); });
}

void destroy_graph(Device* /*device*/, CommandBuffer* graph) { delete graph; }

}  // namespace

void add_graphs(OarlockBackend& table) {
  table.can_capture = entry<&can_capture>;
  table.begin_capture = entry<&begin_capture>;
  table.mark_capture = entry<&mark_capture>;
  table.wait_in_capture = entry<&wait_in_capture>;
  table.end_capture = entry<&end_capture>;
  table.discard_capture = entry<&discard_capture>;
  table.launch_graph = entry<&launch_graph>;
  table.destroy_graph = entry<&destroy_graph>;
}

}  // namespace oarlock::backend::opencl
