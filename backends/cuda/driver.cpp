#include "cuda/driver.hpp"

#include <climits>
#include <cstdlib>
#include <string_view>

#include "base/dynamic_library.hpp"
#include "base/format.hpp"
#include "base/text.hpp"

namespace oarlock::backend::cuda {
namespace {

constexpr int oldest_driver = 12000;

ErrorCode code_of_driver_status(int status) {
  switch (status) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return ErrorCode::out_of_memory;
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED:
    case CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
      return ErrorCode::unsupported;
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
      return ErrorCode::device_lost;
    default:
      return ErrorCode::vendor;
  }
}

std::string why_driver_did_not_start(int status) {
  switch (status) {
    case CUDA_ERROR_STUB_LIBRARY:
      return "it is the toolkit's link-time stub; install the NVIDIA driver, and keep the "
             "toolkit's stubs folder off the library path";
    case CUDA_ERROR_NO_DEVICE:
      if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
        return base::format("it shows no GPU while CUDA_VISIBLE_DEVICES is {}",
                            base::quoted(visible));
      }
      return "it found no GPU";
    case CUDA_ERROR_NOT_INITIALIZED:
      return "CUDA cannot start in a process that was forked after its parent used CUDA; fork "
             "first, or start a new process";
    case CUDA_ERROR_SYSTEM_NOT_READY:
      return "the system is not ready; check that the driver's services, such as the fabric "
             "manager, are running";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
      return "its version does not match the kernel module's; reboot, or reinstall the driver";
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return "it is a forward-compatibility package that this GPU does not support; take it off "
             "the library path";
    default:
      return "it did not start; check the driver's installation with nvidia-smi";
  }
}

[[noreturn]] void fail_to_start(const std::string& path, const char* function, int status) {
  throw Error(ErrorCode::not_found,
              base::format("{}: {} ({})", path, why_driver_did_not_start(status),
                           describe_status(function, status)),
              status);
}

/// Kunlun's runtime installs its imitation of the driver under NVIDIA's name, as a link.
bool is_kunlun_imitation(const base::DynamicLibrary& library) {
  char target[PATH_MAX];
  const std::string_view path =
      ::realpath(library.path().c_str(), target) != nullptr ? target : library.path().c_str();
  const std::string_view file = path.substr(path.rfind('/') + 1);
  return file.starts_with("libxpucuda") || file.ends_with(".kunlun") ||
         library.find("xpu_device_count") != nullptr;
}

template <class Function>
void look_up(const base::DynamicLibrary& library, GetProcAddress get, Function& symbol,
             int version) {
  if (version > oldest_driver && version > driver.version) return;
  void* address = nullptr;
  int found = 0;
  const int status = get(symbol.name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &found);
  if (status != CUDA_SUCCESS) fail_to_start(library.path(), "cuGetProcAddress_v2", status);
  if (address == nullptr && version <= oldest_driver) {
    base::fail(ErrorCode::not_found, "{} has no {}; install NVIDIA driver 525 or later",
               library.path(), symbol.name);
  }
  symbol.function = reinterpret_cast<decltype(symbol.function)>(address);
}

}  // namespace

void start_driver(const char** library_path) {
  // Never destroyed: the runtime keeps the path.
  static const auto& library = *new base::DynamicLibrary(base::DynamicLibrary::open({
      .variable = "OARLOCK_CUDA_LIBRARY",
      .names = {"libcuda.so.1", "libcuda.so"},
      .folders = {"/usr/local/nvidia/lib64", "/usr/lib/wsl/lib"},
      .remedy = "install the NVIDIA driver",
  }));
  *library_path = library.path().c_str();
  if (is_kunlun_imitation(library)) {
    base::fail(ErrorCode::not_found,
               "{} is Kunlun's imitation of the CUDA driver; its cards are the kunlun devices",
               library.path());
  }
  GetProcAddress get = nullptr;
  if (!library.bind(get, {"cuGetProcAddress_v2"})) {
    base::fail(ErrorCode::not_found,
               "{} has no cuGetProcAddress_v2, so it is not a driver for CUDA 12.0 or later; "
               "install NVIDIA driver 525 or later",
               library.path());
  }

  look_up(library, get, driver.cuDriverGetVersion, 2020);
  driver.cuDriverGetVersion(&driver.version);
#define OARLOCK_CUDA_LOOK_UP(name, version, parameters) look_up(library, get, driver.name, version);
  OARLOCK_CUDA_DRIVER(OARLOCK_CUDA_LOOK_UP)

  const int status = driver.cuInit.unchecked(0);
  if (status != CUDA_SUCCESS) fail_to_start(library.path(), "cuInit", status);
}

std::string describe_status(const char* function, int status) {
  const char *name = nullptr, *text = nullptr;  // the stub writes neither
  if (driver.cuGetErrorName) driver.cuGetErrorName.unchecked(status, &name);
  if (driver.cuGetErrorString) driver.cuGetErrorString.unchecked(status, &text);
  std::string description = base::format("{} gave {}", function, status);
  if (name != nullptr) description += base::format(", {}", name);
  if (text != nullptr) description += base::format(": {}", text);
  return description;
}

void fail_in_driver(const char* function, int status) {
  throw Error(code_of_driver_status(status), describe_status(function, status), status);
}

CUdevice device_at(int index) {
  CUdevice device = 0;
  driver.cuDeviceGet(&device, index);
  return device;
}

int attribute_of(CUdevice device, int attribute) {
  int value = 0;
  driver.cuDeviceGetAttribute(&value, attribute, device);
  return value;
}

int architecture_of(CUdevice device) {
  return attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
         attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

}  // namespace oarlock::backend::cuda
