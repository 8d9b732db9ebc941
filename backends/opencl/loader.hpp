#pragma once

#include <CL/cl.h>
#include <CL/cl_ext.h>

#include <memory>
#include <mutex>
#include <string>
#include <type_traits>

#include <oarlock/error.hpp>

#include "common/symbols.hpp"

// clang-format off
#define OARLOCK_OPENCL_CALLS(X) \
  X(clGetPlatformIDs) X(clGetPlatformInfo) X(clGetDeviceIDs) X(clGetDeviceInfo) \
  X(clReleaseContext) X(clGetCommandQueueInfo) X(clRetainCommandQueue) X(clReleaseCommandQueue) \
  X(clFlush) X(clFinish) X(clGetMemObjectInfo) X(clRetainMemObject) X(clReleaseMemObject) \
  X(clEnqueueUnmapMemObject) X(clEnqueueReadBuffer) X(clEnqueueWriteBuffer) \
  X(clEnqueueCopyBuffer) X(clEnqueueReadBufferRect) X(clEnqueueWriteBufferRect) \
  X(clEnqueueCopyBufferRect) X(clEnqueueFillBuffer) X(clEnqueueMarkerWithWaitList) \
  X(clEnqueueBarrierWithWaitList) X(clWaitForEvents) X(clGetEventInfo) \
  X(clGetEventProfilingInfo) X(clReleaseEvent) X(clBuildProgram) X(clGetProgramInfo) \
  X(clGetProgramBuildInfo) X(clReleaseProgram) X(clGetKernelInfo) X(clGetKernelArgInfo) \
  X(clGetKernelWorkGroupInfo) X(clSetKernelArg) X(clReleaseKernel) X(clEnqueueNDRangeKernel)

#define OARLOCK_OPENCL_CREATORS(X) \
  X(clCreateContext) X(clCreateCommandQueue) X(clCreateBuffer) X(clCreateSubBuffer) \
  X(clEnqueueMapBuffer) X(clCreateProgramWithSource) X(clCreateProgramWithBinary) \
  X(clCreateKernel)
// clang-format on

namespace oarlock::backend::opencl {

[[noreturn]] void fail_as(ErrorCode code, const char* function, cl_int status);
[[noreturn]] void fail_in_opencl(const char* function, cl_int status);
/// For a call that waits: queued work that failed leaves its context in an unspecified state.
void check_wait(const char* function, cl_int status);

/// A function that returns an object, and gives its status through a last parameter.
template <class Signature>
struct Creator : Symbol<Signature> {
  constexpr explicit Creator(const char* symbol) : Symbol<Signature>{symbol} {}

  template <class... Args>
  auto unchecked(Args... args) const {
    return this->function(args...);
  }
  template <class... Args>
  auto operator()(Args... args) const {
    cl_int status = CL_SUCCESS;
    const auto object = unchecked(args..., &status);
    Checked<&fail_in_opencl>::check(this->name, status);
    return object;
  }
};

/// The ICD loader.
struct Loader {
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define OARLOCK_OPENCL_CALL(name) CheckedSymbol<&fail_in_opencl, decltype(::name)> name{#name};
#define OARLOCK_OPENCL_CREATOR(name) Creator<decltype(::name)> name{#name};
  // NOLINTEND(bugprone-macro-parentheses)
  OARLOCK_OPENCL_CALLS(OARLOCK_OPENCL_CALL)
  OARLOCK_OPENCL_CREATORS(OARLOCK_OPENCL_CREATOR)
  OARLOCK_OPENCL_CREATOR(clCreateCommandQueueWithProperties)  // null before OpenCL 2.0
  Symbol<decltype(::clGetExtensionFunctionAddressForPlatform)>
      clGetExtensionFunctionAddressForPlatform{"clGetExtensionFunctionAddressForPlatform"};
};

/// Filled in by the entry `start`, and constant from then on.
inline constinit Loader cl;

void start_loader(const char** library);

/// Held around each call into CLBlast, so that two streams do not both spend seconds on compiling
/// one kernel. Call nothing else under it.
inline constinit std::mutex call_mutex;

/// From now on every function of `cl` holds call_mutex too. Only for the entry `start`.
void make_calls_take_turns();

struct Release {
  void operator()(cl_context object) const { cl.clReleaseContext.unchecked(object); }
  void operator()(cl_command_queue object) const { cl.clReleaseCommandQueue.unchecked(object); }
  void operator()(cl_mem object) const { cl.clReleaseMemObject.unchecked(object); }
  void operator()(cl_event object) const { cl.clReleaseEvent.unchecked(object); }
  void operator()(cl_program object) const { cl.clReleaseProgram.unchecked(object); }
  void operator()(cl_kernel object) const { cl.clReleaseKernel.unchecked(object); }
};

/// One reference to an OpenCL object.
template <class Object>
using Owned = std::unique_ptr<std::remove_pointer_t<Object>, Release>;

/// `info<cl_uint>(cl.clGetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS)`
template <class T, class Get, class... Subject>
T info(const Get& get, Subject... subject) {
  T value{};
  if constexpr (std::is_same_v<T, std::string>) {
    std::size_t bytes = 0;
    get(subject..., 0, nullptr, &bytes);
    value.resize(bytes);
    if (bytes != 0) get(subject..., bytes, value.data(), nullptr);
    value.resize(std::char_traits<char>::length(value.c_str()));
  } else {
    get(subject..., sizeof value, &value, nullptr);  // NOLINT(bugprone-sizeof-expression)
  }
  return value;
}

}  // namespace oarlock::backend::opencl
