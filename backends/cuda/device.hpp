#pragma once

#include <cstdint>
#include <memory>
#include <new>

#include <oarlock/backend.h>
#include <oarlock/error.hpp>

#include "cuda/driver.hpp"
#include "cuda/release_gate.hpp"
#include "cuda/spare_handles.hpp"
#include "cuda/virtual_memory.hpp"
#include "cuda/waiting.hpp"

namespace oarlock::backend::cuda {

/// An open GPU. It works in the primary context, which it shares with the CUDA runtime.
struct Device {
  explicit Device(int device_index);

  const int index;
  const CUdevice handle;
  const int architecture;
  const std::uint64_t max_pitch;
  CUcontext context = nullptr;
  /// For transfers that belong to no queue.
  CUstream blocking_stream = nullptr;
  SpareHandles spare_cublas, spare_cublaslt, spare_cudnn;
  VirtualMemory virtual_memory;
  ReleaseGate releases;
  /// Other devices' grants to this one hold this weakly, and so lapse when it closes.
  const std::shared_ptr<const CUdevice> identity;
};

/// As the device closes. Its context must be current.
void destroy_spare_handles(const Device& device);

/// The backend's handle for a stream, since the legacy stream's own is null.
struct Queue {
  CUstream stream;
  bool owned;
  bool captured = false;  ///< By us, now.
};

/// Tries twice a call that has nobody to report to. A thread left in the wrong context would leak
/// what it frees, and might later return to a context that has ended.
template <class Call, class Argument>
bool insist(const Call& call, Argument argument) noexcept {
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (call.unchecked(argument) == CUDA_SUCCESS) return true;
  }
  return false;
}

/// Makes a device's context current, and restores the caller's.
class ContextScope {
 public:
  explicit ContextScope(const Device& device) {
    driver.cuCtxGetCurrent(&previous_);
    if (previous_ == device.context) return;
    driver.cuCtxSetCurrent(device.context);
    switched_ = true;
  }
  /// For releasing something, which is worth trying even on a device that has failed.
  ContextScope(const Device& device, std::nothrow_t) noexcept
      : switched_(insist(driver.cuCtxGetCurrent, &previous_) && previous_ != device.context &&
                  insist(driver.cuCtxSetCurrent, device.context)) {}
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    if (switched_) insist(driver.cuCtxSetCurrent, previous_);
  }

 private:
  CUcontext previous_ = nullptr;
  bool switched_ = false;
};

/// A ContextScope for calls that allocate, free or wait. While any thread captures a graph, the
/// driver refuses such calls and spoils the capture, unless the calling thread opts out.
class RelaxedScope {
 public:
  template <class... Tag>
  explicit RelaxedScope(const Device& device, Tag... tag)
      : context_(device, tag...),
        relaxed_(driver.cuThreadExchangeStreamCaptureMode.unchecked(&mode_) == CUDA_SUCCESS) {}
  RelaxedScope(const RelaxedScope&) = delete;
  RelaxedScope& operator=(const RelaxedScope&) = delete;
  ~RelaxedScope() {
    if (relaxed_) driver.cuThreadExchangeStreamCaptureMode.unchecked(&mode_);
  }

 private:
  ContextScope context_;
  int mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool relaxed_;
};

/// Calls allocate(), and again if it lacked memory whose release a capture was holding up.
template <class Allocate>
void allocating(Device& device, const Allocate& allocate) {
  try {
    allocate();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory || !device.releases.await_releases()) throw;
    allocate();
  }
}

/// Calls add(stream) with the work's stream. Work that has no queue is waited for.
template <class Add>
void issue(const Device& device, void* queue, Add&& add) {
  if (queue != nullptr) [[likely]] {
    const ContextScope scope(device);
    add(static_cast<const Queue*>(queue)->stream);
    return;
  }
  const RelaxedScope scope(device);
  try {
    add(device.blocking_stream);
  } catch (...) {  // the part that was added must not outlive the caller's memory
    driver.cuStreamSynchronize.unchecked(device.blocking_stream);
    throw;
  }
  await_stream(device.blocking_stream);
}

/// Whether GPUs of this architecture have instructions for the type.
constexpr bool computes_in(OarlockDataType type, int architecture) {
  if (type == OARLOCK_F16) return architecture >= 53;
  if (type == OARLOCK_BF16) return architecture >= 80;
  if (type == OARLOCK_I8) return architecture >= 61;
  return true;
}

}  // namespace oarlock::backend::cuda
