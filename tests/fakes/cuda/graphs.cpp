// The driver's captures and graphs.
#include "fakes/cuda/common.hpp"

namespace fake::cuda {

struct UpdateResult {
  int result;
  void *node, *from_node;
};

struct InstantiateParameters {
  std::uint64_t flags;
  void *upload_stream, *bad_node;
  int result;
};

namespace {

constexpr CaptureCodes capture_codes = {.invalid_value = driver_codes.invalid_value,
                                        .forbidden = capture_unsupported,
                                        .invalidated = 901,
                                        .merged = 902,
                                        .unmatched = 903,
                                        .unjoined = 904,
                                        .isolated = 905,
                                        .implicit = 906,
                                        .captured_event = 907,
                                        .wrong_thread = 908,
                                        .wrong_state = 401};
constexpr std::uint64_t upload_flag = 2;

struct SourceGraph : Graph {};

// A node's handle holds its capture's id and its position. It is not a valid address.
constexpr Address first_node = 0x00f0'0000'0000'0000, nodes_per_graph = 1 << 24;

void* node_handle(const Plan& plan, std::size_t index) {
  return pointer_to(first_node + plan.id * nodes_per_graph + index);
}

const Node& node_named(const void* handle) {
  for (const auto& object : objects_of("graph")) {
    const auto* graph = dynamic_cast<const SourceGraph*>(object.get());
    if (graph == nullptr) continue;
    const Address index = address_of(handle) - address_of(node_handle(*graph->plan, 0));
    if (index < graph->plan->nodes.size()) return graph->plan->nodes[index];
  }
  refuse(codes().invalid_value, "%p is no node of a live graph", handle);
}

// With no array it gives the count. Otherwise it fills the array, with nulls past the end.
void give_list(const std::vector<void*>& all, void** list, std::size_t* count) {
  const std::size_t room = list != nullptr ? out(count) : 0;
  for (std::size_t i = 0; i < room; ++i) list[i] = i < all.size() ? all[i] : nullptr;
  out(count) = list != nullptr ? std::min(room, all.size()) : all.size();
}

void give_nodes(void* graph, bool only_roots, void** list, std::size_t* count) {
  const Plan& plan = *find<SourceGraph>(graph).plan;
  std::vector<void*> all;
  for (std::size_t i = 0; i < plan.nodes.size(); ++i) {
    if (!only_roots || plan.nodes[i].after.empty()) all.push_back(node_handle(plan, i));
  }
  give_list(all, list, count);
}

void make_executable(void** handle, void* graph, std::uint64_t flags) {
  require(flags < 16 && (flags & upload_flag) == 0, "the flags are unknown, or ask for an upload");
  unsafe_in_captures();
  instantiate(handle, find<SourceGraph>(graph).plan, current_context());
}

void upload_graph(void* handle, void* stream) {
  Queue& queue = stream_for_work(stream);
  forbid_while_capturing(queue, capture_unsupported);
  submit_wait(queue, Mark(find_own<Executable>(handle).last));
}

const Queue& asked_about_capture(void* stream) {
  const Queue& queue = stream_named(stream);
  if (&queue != queue.context->default_queue.get()) return queue;
  for (const auto& other : queues_of(*queue.context)) {
    if (other->recording && (other->flags & non_blocking) == 0) decline(capture_codes.implicit);
  }
  return queue;
}

}  // namespace

FAKE_API int cuStreamBeginCapture_v2(void* stream, int mode) {
  return driver(__func__, [&] {
    if (address_of(stream) < 2) refuse(capture_unsupported, "the legacy stream cannot be captured");
    begin_capture(stream_named(stream), mode, capture_codes);
  });
}

FAKE_API int cuStreamEndCapture(void* stream, void** graph) {
  return driver.finishing(__func__, [&] {
    out(graph) = nullptr;
    if (auto plan = end_capture(stream_named(stream), capture_codes)) {
      create<SourceGraph>(graph, "graph").plan = std::move(plan);
    }
  });
}

FAKE_API int cuStreamIsCapturing(void* stream, int* status) {
  return driver(__func__,
                [&] { out(status) = static_cast<int>(capture_of(asked_about_capture(stream))); });
}

FAKE_API int cuStreamGetCaptureInfo_v3(void* stream, int* status, std::uint64_t* id, void** graph,
                                       void** dependencies, void** edges, std::size_t* count) {
  return driver(__func__, [&] {
    const Queue& queue = asked_about_capture(stream);
    out(status) = static_cast<int>(capture_of(queue));
    if (capture_of(queue) != Capture::active) return;
    if (id != nullptr) *id = queue.recording->plan.id;
    // The graph in the making is not modelled.
    if (graph != nullptr || dependencies != nullptr || edges != nullptr) {
      decline(codes().unsupported);
    }
    if (count != nullptr) *count = queue.frontier.nodes.size();
  });
}
FAKE_API int cuStreamGetCaptureInfo_v2(void* stream, int* status, std::uint64_t* id, void** graph,
                                       void** dependencies, std::size_t* count) {
  return cuStreamGetCaptureInfo_v3(stream, status, id, graph, dependencies, nullptr, count);
}
FAKE_API int cuStreamGetCaptureInfo(void* stream, int* status, std::uint64_t* id) {
  return cuStreamGetCaptureInfo_v3(stream, status, id, nullptr, nullptr, nullptr, nullptr);
}

FAKE_API int cuThreadExchangeStreamCaptureMode(int* mode) {
  return driver.finishing(__func__, [&] { exchange_capture_mode(mode); });
}

FAKE_API int cuGraphDestroy(void* graph) {
  return driver.finishing(__func__, [&] {
    remove_object(find<SourceGraph>(graph));
    wake_all();
    unsafe_in_captures();
  });
}

FAKE_API int cuGraphExecDestroy(void* executable) {
  return driver.finishing(__func__, [&] {
    remove_object(find<Executable>(executable));
    wake_all();
    unsafe_in_captures();
  });
}

FAKE_API int cuGraphInstantiateWithFlags(void** executable, void* graph, std::uint64_t flags) {
  return driver(__func__, [&] { make_executable(executable, graph, flags); });
}

FAKE_API int cuGraphInstantiate(void** executable, void* graph, void** bad_node, char* log,
                                std::size_t log_bytes) {
  return driver(__func__, [&] {
    if (bad_node != nullptr) *bad_node = nullptr;
    if (log != nullptr && log_bytes != 0) *log = 0;
    make_executable(executable, graph, 0);
  });
}

FAKE_API int cuGraphInstantiateWithParams(void** executable, void* graph,
                                          InstantiateParameters* parameters) {
  return driver(__func__, [&] {
    out(parameters).result = 1;
    parameters->bad_node = nullptr;
    make_executable(executable, graph, parameters->flags & ~upload_flag);
    if ((parameters->flags & upload_flag) != 0)
      upload_graph(*executable, parameters->upload_stream);
    parameters->result = 0;
  });
}

FAKE_API int cuGraphUpload(void* executable, void* stream) {
  return driver(__func__, [&] { upload_graph(executable, stream); });
}

FAKE_API int cuGraphLaunch(void* handle, void* stream) {
  return driver(__func__, [&] {
    upload_graph(handle, stream);  // which waits for the launch before
    launch_graph(find<Executable>(handle), stream_named(stream));
  });
}

FAKE_API int cuGraphExecUpdate_v2(void* handle, void* graph, UpdateResult* result) {
  return driver(__func__, [&] {
    auto& executable = find<Executable>(handle);
    const auto& plan = find<SourceGraph>(graph).plan;
    const bool same = have_same_shape(*executable.plan, *plan);
    out(result) = {same ? 0 : 2, nullptr, nullptr};
    if (!same) decline(910);
    executable.plan = plan;
  });
}

FAKE_API int cuGraphGetNodes(void* graph, void** nodes, std::size_t* count) {
  return driver(__func__, [&] { give_nodes(graph, false, nodes, count); });
}

FAKE_API int cuGraphGetRootNodes(void* graph, void** nodes, std::size_t* count) {
  return driver(__func__, [&] { give_nodes(graph, true, nodes, count); });
}

FAKE_API int cuGraphGetEdges_v2(void* graph, void** from, void** to, std::uint64_t* data,
                                std::size_t* count) {
  return driver(__func__, [&] {
    require((from == nullptr) == (to == nullptr), "both arrays are needed, or neither");
    const Plan& plan = *find<SourceGraph>(graph).plan;
    std::vector<void*> starts, ends;
    for (std::size_t i = 0; i < plan.nodes.size(); ++i) {
      for (const std::size_t earlier : plan.nodes[i].after) {
        starts.push_back(node_handle(plan, earlier));
        ends.push_back(node_handle(plan, i));
      }
    }
    std::size_t room = out(count);
    if (data != nullptr) std::fill_n(data, room, 0);
    give_list(starts, from, &room);
    give_list(ends, to, count);
  });
}
FAKE_API int cuGraphGetEdges(void* graph, void** from, void** to, std::size_t* count) {
  return cuGraphGetEdges_v2(graph, from, to, nullptr, count);
}

FAKE_API int cuGraphNodeGetType(void* node, int* type) {
  return driver(__func__, [&] {
    const NodeKind kind = node_named(node).kind;
    out(type) = static_cast<int>(kind == NodeKind::collective ? NodeKind::kernel : kind);
  });
}

}  // namespace fake::cuda
