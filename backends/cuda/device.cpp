#include "cuda/device.hpp"

#include "common/entry.hpp"
#include "cuda/entries.hpp"

namespace oarlock::backend::cuda {
namespace {

void open_device(std::int32_t index, void** opened) {
  auto device = std::make_unique<Device>(index);
  driver.cuDevicePrimaryCtxRetain(&device->context, device->handle);
  try {
    const RelaxedScope scope(*device);
    driver.cuStreamCreateWithPriority(&device->blocking_stream, CU_STREAM_NON_BLOCKING, 0);
  } catch (...) {
    driver.cuDevicePrimaryCtxRelease.unchecked(device->handle);
    throw;
  }
  *opened = device.release();
}

// The context is only released, never reset: other libraries may be using it.
void close_device(Device* opened) {
  const std::unique_ptr<Device> device(opened);
  {
    const RelaxedScope scope(*device, std::nothrow);
    destroy_spare_handles(*device);
    driver.cuStreamDestroy.unchecked(device->blocking_stream);
  }
  driver.cuDevicePrimaryCtxRelease(device->handle);
}

void* native_context(Device* device) { return device->context; }

void enter_device(Device* device, std::uintptr_t* previous) {
  CUcontext current = nullptr;
  driver.cuCtxGetCurrent(&current);
  if (current != device->context) driver.cuCtxSetCurrent(device->context);
  *previous = reinterpret_cast<std::uintptr_t>(current);
}

// Unconditional, since the user's code may have bound yet another context in between.
void leave_device(Device* /*device*/, std::uintptr_t previous) {
  auto* context = reinterpret_cast<CUcontext>(previous);
  if (driver.cuCtxSetCurrent.unchecked(context) != CUDA_SUCCESS) driver.cuCtxSetCurrent(context);
}

void enable_peer(Device* device, Device* peer) {
  {
    const RelaxedScope scope(*device);
    const int status = driver.cuCtxEnablePeerAccess.unchecked(peer->context, 0);
    if (status != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
      driver.cuCtxEnablePeerAccess.check(status);
  }
  const RelaxedScope scope(*peer);
  peer->virtual_memory.share_with(device->identity);
}

}  // namespace

Device::Device(int device_index)
    : index(device_index),
      handle(device_at(index)),
      architecture(architecture_of(handle)),
      max_pitch(attribute_of(handle, CU_DEVICE_ATTRIBUTE_MAX_PITCH)),
      virtual_memory(handle),
      identity(std::make_shared<const CUdevice>(handle)) {}

void add_device(OarlockBackend& table) {
  table.open_device = entry<&open_device>;
  table.close_device = entry<&close_device>;
  table.native_context = entry<&native_context>;
  table.enter_device = entry<&enter_device>;
  table.leave_device = entry<&leave_device>;
  table.enable_peer = entry<&enable_peer>;
}

}  // namespace oarlock::backend::cuda
