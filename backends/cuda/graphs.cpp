#include "common/stream_capture.hpp"
#include "cuda/device.hpp"
#include "cuda/entries.hpp"

namespace oarlock::backend::cuda {
namespace {

struct GraphCapture {
  using Device = cuda::Device;
  using Queue = cuda::Queue;

  struct Scope : RelaxedScope {
    explicit Scope(const Device* device) : RelaxedScope(*device) {}
  };

  class Pause {
   public:
    explicit Pause(Device* device) : gate_(device->releases) { gate_.open_capture(); }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { gate_.close_capture(); }

   private:
    ReleaseGate& gate_;
  };

  using Source = std::unique_ptr<CUgraph_st, int (*)(CUgraph)>;
  using Executable = std::unique_ptr<CUgraphExec_st, int (*)(CUgraphExec)>;

  static CUstream native(const Queue* queue) { return queue->stream; }

  static void begin(CUstream stream) {
    driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  }
  static void* end(Device* device, CUstream stream) {
    CUgraph captured = nullptr;
    driver.cuStreamEndCapture(stream, &captured);
    const Source source(captured, driver.cuGraphDestroy.function);
    CUgraphExec made = nullptr;
    driver.cuGraphInstantiateWithFlags(&made, captured, 0);
    Executable executable(made, driver.cuGraphExecDestroy.function);
    driver.cuGraphUpload(made, device->blocking_stream);  // or the first replay would be slower
    return executable.release();
  }
  static void abandon(CUstream stream) noexcept {
    CUgraph captured = nullptr;
    driver.cuStreamEndCapture.unchecked(stream, &captured);
    if (captured != nullptr) driver.cuGraphDestroy.unchecked(captured);
  }
  static void launch(Device* device, void* executable, CUstream stream) {
    const ContextScope scope(*device);
    driver.cuGraphLaunch(static_cast<CUgraphExec>(executable), stream);
  }
  static void destroy(Device* device, void* executable) {
    device->releases.release(
        [](void* dropped) { driver.cuGraphExecDestroy(static_cast<CUgraphExec>(dropped)); },
        executable);
  }

  static void* create_event(Device* /*device*/) {
    CUevent event = nullptr;
    driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    return event;
  }
  static void destroy_event(void* event) noexcept {
    driver.cuEventDestroy.unchecked(static_cast<CUevent>(event));
  }
  static void record(void* event, CUstream stream) {
    driver.cuEventRecord(static_cast<CUevent>(event), stream);
  }
  static void wait(CUstream stream, void* event) {
    driver.cuStreamWaitEvent(stream, static_cast<CUevent>(event), 0);
  }
};

}  // namespace

void add_graphs(OarlockBackend& table) { StreamCapture<GraphCapture>::add_to(table); }

}  // namespace oarlock::backend::cuda
