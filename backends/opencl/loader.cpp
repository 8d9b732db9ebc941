#include "opencl/loader.hpp"

#include "base/dynamic_library.hpp"
#include "base/format.hpp"

namespace oarlock::backend::opencl {
namespace {

const char* name_of_status(cl_int status) {
#define OARLOCK_OPENCL_STATUS(name) \
  if (status == (name)) return ", " #name
  OARLOCK_OPENCL_STATUS(CL_DEVICE_NOT_AVAILABLE);
  OARLOCK_OPENCL_STATUS(CL_COMPILER_NOT_AVAILABLE);
  OARLOCK_OPENCL_STATUS(CL_MEM_OBJECT_ALLOCATION_FAILURE);
  OARLOCK_OPENCL_STATUS(CL_OUT_OF_RESOURCES);
  OARLOCK_OPENCL_STATUS(CL_OUT_OF_HOST_MEMORY);
  OARLOCK_OPENCL_STATUS(CL_PROFILING_INFO_NOT_AVAILABLE);
  OARLOCK_OPENCL_STATUS(CL_BUILD_PROGRAM_FAILURE);
  OARLOCK_OPENCL_STATUS(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
  OARLOCK_OPENCL_STATUS(CL_INVALID_VALUE);
  OARLOCK_OPENCL_STATUS(CL_INVALID_CONTEXT);
  OARLOCK_OPENCL_STATUS(CL_INVALID_COMMAND_QUEUE);
  OARLOCK_OPENCL_STATUS(CL_INVALID_MEM_OBJECT);
  OARLOCK_OPENCL_STATUS(CL_INVALID_BINARY);
  OARLOCK_OPENCL_STATUS(CL_INVALID_BUILD_OPTIONS);
  OARLOCK_OPENCL_STATUS(CL_INVALID_ARG_VALUE);
  OARLOCK_OPENCL_STATUS(CL_INVALID_ARG_SIZE);
  OARLOCK_OPENCL_STATUS(CL_INVALID_KERNEL_ARGS);
  OARLOCK_OPENCL_STATUS(CL_INVALID_WORK_GROUP_SIZE);
  OARLOCK_OPENCL_STATUS(CL_INVALID_WORK_ITEM_SIZE);
  OARLOCK_OPENCL_STATUS(CL_INVALID_OPERATION);
  OARLOCK_OPENCL_STATUS(CL_INVALID_BUFFER_SIZE);
  OARLOCK_OPENCL_STATUS(CL_INVALID_GLOBAL_WORK_SIZE);
  return "";
}

bool is_exhaustion(cl_int status) {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY ||
         status == CL_INVALID_BUFFER_SIZE;
}

template <auto Member, class Result, class... Parameters>
void wrap_in_mutex(Result (*&function)(Parameters...)) {
  static const auto plain = function;  // one for each Member
  if (plain == nullptr) return;
  function = [](Parameters... arguments) {
    const std::lock_guard lock(call_mutex);
    return plain(arguments...);
  };
}

}  // namespace

void fail_as(ErrorCode code, const char* function, cl_int status) {
  throw Error(code, base::format("{} gave {}{}", function, status, name_of_status(status)), status);
}

void fail_in_opencl(const char* function, cl_int status) {
  ErrorCode code = is_exhaustion(status) ? ErrorCode::out_of_memory : ErrorCode::vendor;
  if (status == CL_DEVICE_NOT_AVAILABLE) code = ErrorCode::device_lost;
  fail_as(code, function, status);
}

void check_wait(const char* function, cl_int status) {
  if (status == CL_SUCCESS) return;
  // Drivers report a crashed kernel as any of these.
  const bool crashed = status == CL_OUT_OF_RESOURCES || status == CL_INVALID_COMMAND_QUEUE ||
                       status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
  if (crashed) fail_as(ErrorCode::device_lost, function, status);
  fail_in_opencl(function, status);
}

void start_loader(const char** library_path) {
  // Never destroyed: the runtime keeps the path.
  static const auto& library = *new base::DynamicLibrary(base::DynamicLibrary::open({
      .variable = "OARLOCK_OPENCL_LIBRARY",
      .names = {"libOpenCL.so.1", "libOpenCL.so"},
      .folders = {"/vendor/lib64", "/system/vendor/lib64"},
      .remedy = "install an OpenCL loader (ocl-icd-libopencl1)",
  }));
  *library_path = library.path().c_str();
#define OARLOCK_OPENCL_REQUIRE(name) cl.name.bind(library, Need::required);
  OARLOCK_OPENCL_CALLS(OARLOCK_OPENCL_REQUIRE)
  OARLOCK_OPENCL_CREATORS(OARLOCK_OPENCL_REQUIRE)
  cl.clCreateCommandQueueWithProperties.bind(library, Need::optional);
  cl.clGetExtensionFunctionAddressForPlatform.bind(library, Need::optional);
}

void make_calls_take_turns() {
#define OARLOCK_OPENCL_WRAP(name) wrap_in_mutex<&Loader::name>(cl.name.function);
  OARLOCK_OPENCL_CALLS(OARLOCK_OPENCL_WRAP)
  OARLOCK_OPENCL_CREATORS(OARLOCK_OPENCL_WRAP)
  OARLOCK_OPENCL_WRAP(clCreateCommandQueueWithProperties)
}

}  // namespace oarlock::backend::opencl
