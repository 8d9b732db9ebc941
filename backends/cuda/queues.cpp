#include "base/format.hpp"
#include "common/entry.hpp"
#include "common/vendor_support.hpp"
#include "cuda/device.hpp"
#include "cuda/entries.hpp"

namespace oarlock::backend::cuda {
namespace {

void create_queue(Device* device, OarlockPriority priority, void** created) {
  const RelaxedScope scope(*device);
  int least = 0, greatest = 0;  // a lower number is more urgent
  if (priority != OARLOCK_PRIORITY_NORMAL) driver.cuCtxGetStreamPriorityRange(&least, &greatest);
  auto queue = std::make_unique<Queue>(Queue{nullptr, true});
  driver.cuStreamCreateWithPriority(&queue->stream, CU_STREAM_NON_BLOCKING,
                                    priority == OARLOCK_PRIORITY_HIGH ? greatest : least);
  *created = queue.release();
}

void adopt_queue(Device* device, CUstream stream, void** adopted) {
  if (reinterpret_cast<std::uintptr_t>(stream) == per_thread_stream) {
    base::fail(ErrorCode::unsupported,
               "cannot adopt the per-thread default stream, which is another stream on each "
               "thread; adopt a stream that was created, or null for the legacy one");
  }
  constexpr std::uintptr_t legacy_stream = 1;  // as DLPack names it; PyTorch says null
  if (reinterpret_cast<std::uintptr_t>(stream) == legacy_stream) stream = nullptr;
  const ContextScope scope(*device);
  CUcontext owner = nullptr;
  driver.cuStreamGetCtx(stream, &owner);
  if (owner != device->context) {
    base::fail(
        ErrorCode::invalid_argument,
        "stream {} was not made in this device's primary context; adopt it on its own device",
        static_cast<const void*>(stream));
  }
  *adopted = new Queue{stream, false};
}

void destroy_queue(Device* device, Queue* dropped) {
  const std::unique_ptr<Queue> queue(dropped);
  if (!queue->owned) return;
  const RelaxedScope scope(*device, std::nothrow);
  driver.cuStreamDestroy(queue->stream);
}

void* native_queue(Device* /*device*/, Queue* queue) { return queue->stream; }

void synchronize_queue(Device* device, Queue* queue) {
  const RelaxedScope scope(*device, std::nothrow);
  await_stream(queue->stream);
}

void is_capturing(Device* device, Queue* queue, std::int32_t* capturing) {
  const ContextScope scope(*device);
  int state = CU_STREAM_CAPTURE_STATUS_NONE;
  const int status = driver.cuStreamIsCapturing.unchecked(queue->stream, &state);
  // The legacy stream is unusable while a stream that it synchronises with is captured.
  const bool entangled = status == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  if (!entangled) driver.cuStreamIsCapturing.check(status);
  *capturing = entangled || state != CU_STREAM_CAPTURE_STATUS_NONE ? 1 : 0;
}

void create_event(Device* device, std::int32_t timing, void** created) {
  const RelaxedScope scope(*device);
  CUevent event = nullptr;
  driver.cuEventCreate(&event,
                       sleeping_event | (timing != 0 ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING));
  *created = event;
}

void destroy_event(Device* device, CUevent event) {
  const RelaxedScope scope(*device, std::nothrow);
  driver.cuEventDestroy(event);
}

void record_event(Device* device, CUevent event, Queue* queue) {
  const ContextScope scope(*device);
  driver.cuEventRecord(event, queue->stream);
}

void query_event(Device* device, CUevent event, std::int32_t* done) {
  const RelaxedScope scope(*device);
  const int status = driver.cuEventQuery.unchecked(event);
  *done = status != CUDA_ERROR_NOT_READY ? 1 : 0;
  if (*done != 0) driver.cuEventQuery.check(status);
}

void synchronize_event(Device* device, CUevent event) {
  const RelaxedScope scope(*device, std::nothrow);
  await_event(event);
}

void wait_event(Device* device, Queue* queue, Device* /*event_device*/, CUevent event) {
  const ContextScope scope(*device);
  driver.cuStreamWaitEvent(queue->stream, event, 0);
}

void elapsed_time(Device* device, CUevent start, CUevent end, std::int64_t* nanoseconds) {
  const RelaxedScope scope(*device);
  float milliseconds = 0;
  driver.cuEventElapsedTime(&milliseconds, start, end);
  *nanoseconds = nanoseconds_of(milliseconds);
}

}  // namespace

void add_queues(OarlockBackend& table) {
  table.create_queue = entry<&create_queue>;
  table.adopt_queue = entry<&adopt_queue>;
  table.destroy_queue = entry<&destroy_queue>;
  table.native_queue = entry<&native_queue>;
  table.synchronize_queue = entry<&synchronize_queue>;
  table.is_capturing = entry<&is_capturing>;
  table.create_event = entry<&create_event>;
  table.destroy_event = entry<&destroy_event>;
  table.record_event = entry<&record_event>;
  table.query_event = entry<&query_event>;
  table.synchronize_event = entry<&synchronize_event>;
  table.wait_event = entry<&wait_event>;
  table.elapsed_time = entry<&elapsed_time>;
}

}  // namespace oarlock::backend::cuda
