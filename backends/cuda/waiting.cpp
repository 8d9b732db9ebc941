#include "cuda/waiting.hpp"

#include <memory>

#include "base/deadline.hpp"
#include "base/thread.hpp"
#include "cuda/driver.hpp"

namespace oarlock::backend::cuda {
namespace {

// Waking takes tens of microseconds. A caller polls until that is a small part of its wait, and a
// thread of ours for about as long as the waking itself would take.
constexpr std::chrono::microseconds callers_polling{1000}, own_polling{20};

void sleep_until_idle(CUstream stream) {
  CUevent event = nullptr;
  std::unique_ptr<CUevent_st, int (*)(CUevent)> owner(nullptr, driver.cuEventDestroy.function);
  try {
    driver.cuEventCreate(&event, sleeping_event | CU_EVENT_DISABLE_TIMING);
    owner.reset(event);
    driver.cuEventRecord(event, stream);
  } catch (...) {  // a failure from here must mean that the work has ended
    driver.cuStreamSynchronize(stream);
    throw;
  }
  await_event(event);
}

}  // namespace

void await_event(CUevent event) {
  const base::Deadline end(base::on_own_thread() ? own_polling : callers_polling);
  int status = driver.cuEventQuery.unchecked(event);
  // The last poll follows the deadline, which may have passed while this thread had no core.
  for (bool last = false; status == CUDA_ERROR_NOT_READY && !last;) {
    base::cpu_relax();
    last = end.passed();
    status = driver.cuEventQuery.unchecked(event);
  }
  // After a failed query too, since a failure from here must mean that the work has ended.
  if (status != CUDA_SUCCESS) driver.cuEventSynchronize(event);
  // Any call may return the error of earlier work, which the wait need not repeat.
  if (status != CUDA_ERROR_NOT_READY) driver.cuEventQuery.check(status);
}

void await_stream(CUstream stream) {
  base::on_own_thread() ? sleep_until_idle(stream) : driver.cuStreamSynchronize(stream);
}

}  // namespace oarlock::backend::cuda
