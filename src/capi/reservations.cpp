// Reservations, and what a pool says of its use.
#include "base/format.hpp"
#include "capi/handles.hpp"

using namespace oarlock;
using namespace oarlock::capi;

struct OarlockUsage : Boxed<std::vector<LabelUsage>> {};

OarlockStatus oarlock_pool_reserve(OarlockPool* pool, OarlockStream* stream, size_t bytes,
                                   const OarlockReserveOptions* options, OarlockBuffer** buffer) {
  return guarded([&] {
    const OarlockReserveOptions given = read(options);
    const ReserveOptions own{or_empty(given.label), given.page_bytes};
    OARLOCK_GIVE(buffer, OARLOCK_OF(pool).reserve(OARLOCK_OF(stream), bytes, own));
  });
}

OarlockStatus oarlock_stream_commit(OarlockStream* stream, OarlockView range) {
  return guarded([&] { OARLOCK_OF(stream).commit(from_c(range)); });
}

OarlockStatus oarlock_stream_try_commit(OarlockStream* stream, OarlockView range,
                                        int32_t* committed) {
  return guarded([&] {
    int32_t& output = *OARLOCK_NEED(committed);
    output = OARLOCK_OF(stream).try_commit(from_c(range)) ? 1 : 0;
  });
}

OarlockStatus oarlock_stream_decommit(OarlockStream* stream, OarlockView range) {
  return guarded([&] { OARLOCK_OF(stream).decommit(from_c(range)); });
}

OarlockStatus oarlock_view_committed_bytes(OarlockView view, size_t* bytes) {
  return guarded([&] { *OARLOCK_NEED(bytes) = from_c(view).committed_bytes(); });
}

OarlockStatus oarlock_pool_find_raw(OarlockPool* pool, const void* address, size_t bytes,
                                    OarlockView* view, int32_t* found) {
  return guarded([&] {
    const std::optional<View> range = OARLOCK_OF(pool).find_raw(address, bytes);
    std::tie(*OARLOCK_NEED(view), *OARLOCK_NEED(found)) =
        std::pair(to_c(range.value_or(View())), range ? 1 : 0);
  });
}

OarlockStatus oarlock_pool_usage(OarlockPool* pool, OarlockUsage** usage) {
  return guarded([&] { OARLOCK_GIVE(usage, OARLOCK_OF(pool).usage()); });
}

OarlockStatus oarlock_usage_count(OarlockUsage* usage, size_t* count) {
  return guarded([&] { *OARLOCK_NEED(count) = OARLOCK_OF(usage).size(); });
}

OarlockStatus oarlock_usage_at(OarlockUsage* usage, size_t index, OarlockLabelUsage* label) {
  return guarded([&] {
    const std::vector<LabelUsage>& labels = OARLOCK_OF(usage);
    if (index >= labels.size()) {
      base::fail(ErrorCode::invalid_argument, "there is no label {}; the usage has {}", index,
                 labels.size());
    }
    const LabelUsage& one = labels[index];
    write(OARLOCK_NEED(label), {0, one.label.c_str(), one.bytes, one.buffers});
  });
}

void oarlock_usage_destroy(OarlockUsage* usage) { delete usage; }

OarlockStatus oarlock_device_pools(OarlockDevice* device, OarlockPool** items, size_t capacity,
                                   size_t* count) {
  return guarded([&] {
    const std::vector<Pool> pools = OARLOCK_OF(device).pools();
    // All are made before any is given, so that a failure leaves the caller nothing to destroy.
    std::vector<std::unique_ptr<OarlockPool>> made;
    for (std::size_t index = 0; index < std::min(capacity, pools.size()); ++index) {
      made.push_back(std::make_unique<OarlockPool>(OarlockPool{{pools[index]}}));
    }
    write_list(items, capacity, count, pools,
               [&](const Pool& pool) { return made[&pool - pools.data()].release(); });
  });
}
