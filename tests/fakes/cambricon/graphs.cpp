// CNRT's captures, task topologies and their entities.
#include "fakes/cambricon/common.hpp"

namespace fake::cambricon {
namespace {

constexpr CaptureCodes capture_codes = {.invalid_value = cnrt.codes.invalid_value,
                                        .forbidden = capture_forbids,
                                        .invalidated = 100361,
                                        .merged = 100363,
                                        .unmatched = 100366,
                                        .unjoined = 100364,
                                        .isolated = 100365,
                                        .implicit = capture_forbids,
                                        .captured_event = capture_forbids,
                                        .wrong_thread = 100362,
                                        .wrong_state = cnrt.codes.invalid_value};

struct Topology : Graph {};

void require_supported_mode(int mode) {
  if (mode == 1) refuse(codes().unsupported, "the thread-local capture mode is not supported");
}

}  // namespace

FAKE_API int cnrtQueueBeginCapture(void* handle, int mode) {
  return cnrt(__func__, [&] {
    Queue& queue = queue_for_work(handle);
    if (&queue == queue.context->default_queue.get()) {
      refuse(capture_forbids, "the default queue cannot be captured");
    }
    require_supported_mode(mode);
    begin_capture(queue, mode, capture_codes);
  });
}

FAKE_API int cnrtQueueEndCapture(void* queue, void** topology) {
  return cnrt.finishing(__func__, [&] {
    out(topology) = nullptr;
    if (auto plan = end_capture(queue_named(queue), capture_codes)) {
      create<Topology>(topology, "graph").plan = std::move(plan);
    }
  });
}

FAKE_API int cnrtQueueIsCapturing(void* queue, int* status) {
  return cnrt(__func__, [&] { out(status) = static_cast<int>(capture_of(queue_named(queue))); });
}

FAKE_API int cnrtQueueGetCaptureInfo(void* handle, int* status, std::uint64_t* id, void** topology,
                                     void** dependencies, std::size_t* count) {
  return cnrt(__func__, [&] {
    const Queue& queue = queue_named(handle);
    out(status) = static_cast<int>(capture_of(queue));
    if (capture_of(queue) != Capture::active) return;
    if (id != nullptr) *id = queue.recording->plan.id;
    // The topology in the making is not modelled.
    if (topology != nullptr || dependencies != nullptr) decline(codes().unsupported);
    if (count != nullptr) *count = queue.frontier.nodes.size();
  });
}

FAKE_API int cnrtThreadExchangeQueueCaptureMode(int* mode) {
  return cnrt.finishing(__func__, [&] {
    require_supported_mode(out(mode));
    exchange_capture_mode(mode);
  });
}

FAKE_API int cnrtTaskTopoDestroy(void* topology) {
  return cnrt.finishing(__func__, [&] { remove_object(find<Topology>(topology)); });
}

FAKE_API int cnrtTaskTopoInstantiate(void** entity, void* topology, void** bad_node, char* log,
                                     std::size_t log_bytes) {
  return cnrt(__func__, [&] {
    if (bad_node != nullptr) *bad_node = nullptr;
    if (log != nullptr && log_bytes != 0) *log = 0;
    const auto& plan = find<Topology>(topology).plan;
    const std::int64_t held = queues_held_by_graphs(current_device());
    if (held + static_cast<std::int64_t>(plan->queues) > setting("max_queues", 4096)) {
      decline(codes().out_of_memory);
    }
    instantiate(entity, plan, current_context());
  });
}

FAKE_API int cnrtTaskTopoEntityInvoke(void* entity, void* handle) {
  return cnrt(__func__, [&] {
    Queue& queue = queue_for_work(handle);
    forbid_while_capturing(queue, capture_forbids);
    submit_wait(queue, Mark(find_own<Executable>(entity).last));
    launch_graph(find<Executable>(entity), queue);
  });
}

FAKE_API int cnrtTaskTopoEntityUpdate(void* handle, void* topology, void** bad_node, int* result) {
  return cnrt(__func__, [&] {
    auto& entity = find_own<Executable>(handle);
    const auto& plan = find<Topology>(topology).plan;
    const bool same = have_same_shape(*entity.plan, *plan);
    if (bad_node != nullptr) *bad_node = nullptr;
    out(result) = same ? 0 : 2;
    if (!same) decline(100400);
    entity.plan = plan;
  });
}

FAKE_API int cnrtTaskTopoEntityDestroy(void* entity) {
  return cnrt.finishing(__func__, [&] { remove_object(find<Executable>(entity)); });
}

}  // namespace fake::cambricon
