// Launches and graphs beside raw OpenCL, on the first OpenCL device.
#include <CL/cl.h>

#include <stdexcept>
#include <string>

#include "opencl/command_buffer_abi.hpp"
#include "raw_api.hpp"

namespace {

using namespace oarlock;
using namespace backend::opencl;

const char* source = "kernel void empty() {}";

void check(cl_int status) {
  if (status != CL_SUCCESS) throw std::runtime_error("OpenCL gave " + std::to_string(status));
}

template <class Signature>
Signature* extension(cl_device_id device, const char* name) {
  cl_platform_id platform = nullptr;
  check(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(void*), &platform, nullptr));
  return reinterpret_cast<Signature*>(clGetExtensionFunctionAddressForPlatform(platform, name));
}

void measure_graph(const Stream& stream, const Kernel& empty, cl_device_id id,
                   cl_command_queue queue, cl_kernel kernel) {
  if (stream.device().supports(Feature::graphs) != Support::native) {
    std::puts("a graph of 300 launches: skipped, for want of cl_khr_command_buffer");
    return;
  }
  cl_int status = CL_SUCCESS;
  // Without the flag, a driver may refuse a buffer for a moment after clFinish has returned.
  const cl_ulong properties[] = {command_buffer_flags, may_be_pending_twice, 0};
  void* buffer = extension<CreateCommandBuffer>(id, "clCreateCommandBufferKHR")(
      1, &queue, properties, &status);
  check(status);
  const auto record = extension<RecordKernel>(id, "clCommandNDRangeKernelKHR");
  const std::size_t one = 1;
  for (int i = 0; i < bench::launches_in_a_graph; ++i) {
    check(record(buffer, nullptr, nullptr, kernel, 1, nullptr, &one, &one, 0, nullptr, nullptr,
                 nullptr));
  }
  check(extension<UseCommandBuffer>(id, "clFinalizeCommandBufferKHR")(buffer));
  const auto enqueue = extension<EnqueueCommandBuffer>(id, "clEnqueueCommandBufferKHR");
  bench::compare_graphs(stream, empty, 201, [&](int replays) {
    for (int i = 0; i < replays; ++i) {
      check(enqueue(0, nullptr, buffer, 0, nullptr, nullptr));
      check(clFinish(queue));
    }
  });
  extension<UseCommandBuffer>(id, "clReleaseCommandBufferKHR")(buffer);
}

void measure(Device device) {
  const Stream stream(device);
  auto* context = static_cast<cl_context>(device.native_context());
  cl_device_id id = nullptr;
  check(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof(void*), &id, nullptr));
  cl_int status = CL_SUCCESS;
  cl_command_queue queue = clCreateCommandQueue(context, id, 0, &status);
  check(status);
  cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, &status);
  check(status);
  check(clBuildProgram(program, 1, &id, "", nullptr, nullptr));
  cl_kernel kernel = clCreateKernel(program, "empty", &status);
  check(status);

  const Kernel empty = Program::compile(device, source).kernel("empty");
  bench::compare_launches(stream, empty, 401, [&](int batches, int size) {
    const std::size_t one = 1;
    for (int batch = 0; batch < batches; ++batch) {
      for (int i = 0; i < size; ++i) {
        check(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &one, &one, 0, nullptr, nullptr));
      }
      check(clFinish(queue));
    }
  });
  measure_graph(stream, empty, id, queue, kernel);
  clReleaseKernel(kernel);
  clReleaseProgram(program);
  clReleaseCommandQueue(queue);
}

}  // namespace

int main() { return bench::run_on_first_device("opencl", measure); }
