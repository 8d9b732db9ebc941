#include "ascend/graphs.hpp"

#include "ascend/device.hpp"
#include "ascend/runtime.hpp"
#include "common/stream_capture.hpp"

namespace oarlock::backend::ascend {
namespace {

struct ModelCapture : PointerCapture<Npu> {
  static void begin(void* stream) { must(acl().aclmdlRICaptureBegin, stream, relaxed_capture); }
  static void* end(Npu* /*npu*/, void* stream) {
    void* model = nullptr;
    must(acl().aclmdlRICaptureEnd, stream, &model);
    return model;
  }
  static void abandon(void* stream) noexcept {
    void* model = nullptr;
    if (succeeded(acl().aclmdlRICaptureEnd(stream, &model)) && model != nullptr) {
      succeeded(acl().aclmdlRIDestroy(model));
    }
  }
  static void launch(Npu* npu, void* model, void* stream) {
    const Bound bound(npu);
    must(acl().aclmdlRIExecuteAsync, model, stream);
  }
  static void destroy(Npu* /*npu*/, void* model) { must(acl().aclmdlRIDestroy, model); }

  static void destroy_event(void* event) noexcept { succeeded(acl().aclrtDestroyEvent(event)); }
  static void record(void* event, void* stream) { must(acl().aclrtRecordEvent, event, stream); }
  static void wait(void* stream, void* event) { must(acl().aclrtStreamWaitEvent, stream, event); }
};

}  // namespace

bool has_graphs() {
  const Acl& api = acl();
  const std::string& family = api.chip.family;
  return (family == "a2" || family == "a3" || family == "950" || family == "310p") &&
         api.aclmdlRICaptureBegin && api.aclmdlRICaptureEnd && api.aclmdlRIExecuteAsync &&
         api.aclmdlRIDestroy && api.aclrtCreateEventExWithFlag;
}

void add_graphs(OarlockBackend& table) { StreamCapture<ModelCapture>::add_to(table); }

}  // namespace oarlock::backend::ascend
