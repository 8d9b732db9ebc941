#include "capi/handles.hpp"

using namespace oarlock;
using namespace oarlock::capi;

OarlockStatus oarlock_recording_create(OarlockDevice* device, const OarlockGraphOptions* options,
                                       OarlockRecording** recording) {
  return guarded([&] {
    const OarlockGraphOptions given = read(options);
    GraphOptions own{.name = std::string(or_empty(given.name)),
                     .native = given.emulated == 0,
                     .free_after_last_use = given.free_after_last_use != 0};
    if (given.share_memory != nullptr) own.share_memory = given.share_memory->value;
    if (given.pool != nullptr) own.pool = given.pool->value;
    OARLOCK_GIVE(recording, Recording(OARLOCK_OF(device), std::move(own)));
  });
}

void oarlock_recording_destroy(OarlockRecording* recording) { delete recording; }

OarlockStatus oarlock_recording_stream(OarlockRecording* recording, int32_t index,
                                       OarlockStream** stream) {
  return guarded([&] { OARLOCK_GIVE(stream, OARLOCK_OF(recording).stream(index)); });
}

OarlockStatus oarlock_recording_finish(OarlockRecording* recording, OarlockGraph** graph) {
  return guarded([&] { OARLOCK_GIVE(graph, OARLOCK_OF(recording).finish()); });
}

OarlockStatus oarlock_graph_share(OarlockGraph* graph, OarlockGraph** same) {
  return guarded([&] { OARLOCK_GIVE(same, OARLOCK_OF(graph)); });
}

OarlockStatus oarlock_graph_identity(OarlockGraph* graph, size_t* identity) {
  return guarded([&] { *OARLOCK_NEED(identity) = identity_of(OARLOCK_OF(graph)); });
}

void oarlock_graph_destroy(OarlockGraph* graph) { delete graph; }

OarlockStatus oarlock_graph_device(OarlockGraph* graph, OarlockDevice** device) {
  return guarded([&] { OARLOCK_GIVE(device, OARLOCK_OF(graph).device()); });
}

OarlockStatus oarlock_graph_info(OarlockGraph* graph, OarlockGraphInfo* info) {
  return guarded([&] {
    const GraphInfo own = OARLOCK_OF(graph).info();
    write(OARLOCK_NEED(info), {0, own.operations, own.vendor_graphs, own.memory_bytes});
  });
}

OarlockStatus oarlock_graph_dot(OarlockGraph* graph, char* items, size_t capacity, size_t* count) {
  return guarded(
      [&] { write_list(items, capacity, count, OARLOCK_OF(graph).dot() + '\0', std::identity()); });
}

OarlockStatus oarlock_stream_replay(OarlockStream* stream, OarlockGraph* graph,
                                    const OarlockAccess* only, size_t only_count) {
  return guarded([&] {
    OARLOCK_OF(stream).replay(OARLOCK_OF(graph), AccessList(OARLOCK_SPAN(only, only_count)),
                              callers_line());
  });
}
