#include "manual_vendor.hpp"

#include <cstdlib>

#include "driver/built_in.hpp"

namespace oarlock::test {
namespace {

using State = ManualVendor::State;

const OarlockHost* host = nullptr;

OarlockStatus verdict(const State& state) {
  return state.fault == OARLOCK_OK ? OARLOCK_OK : host->fail(state.fault, 0, "a manual fault");
}

OarlockStatus block_until(int position) {
  vendor.change([](State& state) { ++state.blocked; });
  const State ended = vendor.await(
      [&](const State& state) { return state.finished >= position || state.fault != OARLOCK_OK; });
  vendor.change([](State& state) { --state.blocked; });
  return verdict(ended);
}

void add_memory(OarlockBackend& table) {
  table.allocate = [](void*, std::uint64_t bytes, OarlockAllocation* made) -> OarlockStatus {
    made->handle = made->address = std::aligned_alloc(256, bytes);
    return OARLOCK_OK;
  };
  table.deallocate = [](void*, void* allocation, std::uint64_t) { std::free(allocation); };
  table.write = [](void*, void*, std::uint64_t, const void*, std::uint64_t) -> OarlockStatus {
    return OARLOCK_DECLINED;
  };
  table.read = [](void*, void*, std::uint64_t, void*, std::uint64_t) -> OarlockStatus {
    return OARLOCK_DECLINED;
  };
}

void add_queues(OarlockBackend& table) {
  table.create_queue = [](void*, OarlockPriority, void** queue) -> OarlockStatus {
    *queue = &vendor;
    return OARLOCK_OK;
  };
  table.adopt_queue = [](void*, void* native, void** queue) -> OarlockStatus {
    *queue = native;
    return OARLOCK_OK;
  };
  table.destroy_queue = [](void*, void*) {};
  table.synchronize_queue = [](void*, void*) { return block_until(vendor.now().queued); };
  table.is_capturing = [](void*, void*, std::int32_t* capturing) -> OarlockStatus {
    *capturing = vendor.now().capturing ? 1 : 0;
    return OARLOCK_OK;
  };
}

// An event is the count of work that was queued when it was recorded.
void add_events(OarlockBackend& table) {
  table.create_event = [](void*, std::int32_t, void** event) -> OarlockStatus {
    *event = new int;
    vendor.change([](State& state) { ++state.events_alive; });
    return OARLOCK_OK;
  };
  table.destroy_event = [](void*, void* event) {
    delete static_cast<int*>(event);
    vendor.change([](State& state) { --state.events_alive; });
  };
  table.record_event = [](void*, void* event, void*) -> OarlockStatus {
    vendor.change([&](State& state) {
      *static_cast<int*>(event) = state.queued;
      ++state.events_recorded;
    });
    return OARLOCK_OK;
  };
  table.query_event = [](void*, void* event, std::int32_t* done) {
    const State state = vendor.now();
    *done = state.finished >= *static_cast<int*>(event) ? 1 : 0;
    return verdict(state);
  };
  table.elapsed_time = [](void*, void*, void*, std::int64_t*) -> OarlockStatus {
    return OARLOCK_DECLINED;
  };
  table.synchronize_event = [](void*, void* event) {
    return block_until(*static_cast<int*>(event));
  };
}

OarlockBackend make_table() {
  OarlockBackend table{};
  table.struct_size = sizeof table;
  table.name = "manual";
  table.count_devices = [](std::int32_t, std::int32_t* count) -> OarlockStatus {
    *count = 1;
    return OARLOCK_OK;
  };
  table.describe_device = [](std::int32_t, OarlockBackendDeviceInfo* info) -> OarlockStatus {
    info->memory_bytes = std::uint64_t{1} << 30;
    return OARLOCK_OK;
  };
  table.open_device = [](std::int32_t, void** device) -> OarlockStatus {
    *device = &vendor;
    return OARLOCK_OK;
  };
  table.has_feature = [](std::int32_t, OarlockFeature feature) -> OarlockStatus {
    const bool has = feature == OARLOCK_FEATURE_STREAMS || feature == OARLOCK_FEATURE_EVENT_TIMING;
    if (has) return OARLOCK_OK;
    return OARLOCK_DECLINED;
  };
  add_memory(table);
  add_queues(table);
  add_events(table);
  return table;
}

}  // namespace
}  // namespace oarlock::test

std::vector<const OarlockBackend*> oarlock::driver::built_in_backends(const OarlockHost* host) {
  static const OarlockBackend table = test::make_table();
  test::host = host;
  return {&table};
}
