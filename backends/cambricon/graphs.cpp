#include "cambricon/graphs.hpp"

#include "cambricon/device.hpp"
#include "cambricon/runtime.hpp"
#include "common/stream_capture.hpp"

namespace oarlock::backend::cambricon {
namespace {

struct TopologyCapture : PointerCapture<Mlu> {
  struct DestroyTopology {
    void operator()(void* topology) const { succeeded(cnrt().cnrtTaskTopoDestroy(topology)); }
  };
  using Topology = std::unique_ptr<void, DestroyTopology>;

  static void begin(void* queue) { must(cnrt().cnrtQueueBeginCapture, queue, relaxed_capture); }
  static void* end(Mlu* /*mlu*/, void* queue) {
    void *captured = nullptr, *entity = nullptr;
    must(cnrt().cnrtQueueEndCapture, queue, &captured);
    const Topology topology(captured);
    must(cnrt().cnrtTaskTopoInstantiate, &entity, captured, nullptr, nullptr, 0);
    return entity;
  }
  static void abandon(void* queue) noexcept {
    void* captured = nullptr;
    succeeded(cnrt().cnrtQueueEndCapture(queue, &captured));
    const Topology topology(captured);
  }
  static void launch(Mlu* mlu, void* entity, void* queue) {
    const Bound bound(mlu);
    must(cnrt().cnrtTaskTopoEntityInvoke, entity, queue);
  }
  static void destroy(Mlu* /*mlu*/, void* entity) {
    must(cnrt().cnrtTaskTopoEntityDestroy, entity);
  }

  static void destroy_event(void* notifier) noexcept {
    succeeded(cnrt().cnrtNotifierDestroy(notifier));
  }
  static void record(void* notifier, void* queue) {
    must(cnrt().cnrtPlaceNotifier, notifier, queue);
  }
  static void wait(void* queue, void* notifier) {
    must(cnrt().cnrtQueueWaitNotifier, notifier, queue, 0);
  }
};

}  // namespace

bool has_graphs() {
  const Cnrt& api = cnrt();
  // The number of the relaxed mode has been seen for CNRT 6 only.
  return api.numbers_known() && api.cnrtQueueBeginCapture && api.cnrtQueueEndCapture &&
         api.cnrtTaskTopoInstantiate && api.cnrtTaskTopoDestroy && api.cnrtTaskTopoEntityInvoke &&
         api.cnrtTaskTopoEntityDestroy;
}

void add_graphs(OarlockBackend& table) { StreamCapture<TopologyCapture>::add_to(table); }

}  // namespace oarlock::backend::cambricon
