#include "opencl/device.hpp"

#include <algorithm>

#include "common/entry.hpp"
#include "opencl/clblast.hpp"
#include "opencl/entries.hpp"

namespace oarlock::backend::opencl {
namespace {

cl_context make_context(const Listed& device) {
  const cl_context_properties properties[] = {
      CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(device.platform), 0};
  return cl.clCreateContext(properties, 1U, &device.id, nullptr, nullptr);
}

void open_device(std::int32_t index, void** device) { *device = new Device(listed_device(index)); }

void close_device(Device* opened) {
  const std::unique_ptr<Device> device(opened);
  if (!device->used_clblast) return;
  const std::lock_guard lock(call_mutex);
  clblast().CLBlastClearCache();  // its programs would keep the context alive
}

void* native_context(Device* device) { return device->context.get(); }

}  // namespace

Device::Device(const Listed& device)
    : listed(device),
      alignment(std::max<cl_uint>(device.get<cl_uint>(CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8, 8)),
      is_cpu(device.is_cpu()),
      context(make_context(device)),
      blocking_queue(make_queue(0)) {}

Owned<cl_command_queue> Device::make_queue(cl_command_queue_properties properties) const {
  return Owned<cl_command_queue>(cl.clCreateCommandQueue(context.get(), listed.id, properties));
}

void Device::finish(cl_command_queue queue) const {
  if (!listed.quirks.finishes_early) {
    return check_wait(cl.clFinish.name, cl.clFinish.unchecked(queue));
  }
  cl_event last = nullptr;
  cl.clEnqueueMarkerWithWaitList(queue, 0, nullptr, &last);
  const Owned<cl_event> marker(last);
  cl.clFlush(queue);
  check_wait(cl.clWaitForEvents.name, cl.clWaitForEvents.unchecked(1, &last));
}

void add_device(OarlockBackend& table) {
  table.open_device = entry<&open_device>;
  table.close_device = entry<&close_device>;
  table.native_context = entry<&native_context>;
}

}  // namespace oarlock::backend::opencl
