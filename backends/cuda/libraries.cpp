#include "cuda/libraries.hpp"

#include <dlfcn.h>

#include <atomic>
#include <vector>

#include "base/dynamic_library.hpp"
#include "base/format.hpp"
#include "cuda/driver.hpp"
#include "cuda/installation.hpp"

namespace oarlock::backend::cuda {
namespace {

std::atomic<GetStatusText> cublas_status_text, cudnn_status_text, nvrtc_status_text;

[[noreturn]] void fail_in_library(ErrorCode code, const char* function, int status,
                                  GetStatusText status_text) {
  std::string message = base::format("{} gave {}", function, status);
  const char* text = status_text != nullptr ? status_text(status) : nullptr;
  if (text != nullptr) message += base::format(", {}", text);
  throw Error(code, message, status);
}

/// The releases that this driver can run, newest first.
std::vector<std::string> toolkit_names(const char* stem, int oldest) {
  std::vector<std::string> names;
  for (int major = driver.version / 1000; major > oldest; --major) {
    names.push_back(base::format("{}.so.{}", stem, major));
  }
  names.push_back(base::format("{}.so.{}", stem, oldest));
  return names;
}

GetStatusText find_status_text(const base::DynamicLibrary& library, const char* symbol) {
  return reinterpret_cast<GetStatusText>(library.find(symbol));
}

#define OARLOCK_CUDA_REQUIRE(symbol, parameters) api.symbol.bind(library, Need::required);
#define OARLOCK_CUDA_BIND(symbol, parameters) api.symbol.bind(library, Need::optional);

Cublas load_cublas() {
  const auto library = open_toolkit_library({.product = "cuBLAS",
                                             .variable = "OARLOCK_CUBLAS_LIBRARY",
                                             .names = toolkit_names("libcublas", 11),
                                             .package = "cublas",
                                             .companion = "libcublasLt"});
  Cublas api;
  OARLOCK_CUBLAS(OARLOCK_CUDA_REQUIRE)
  OARLOCK_CUBLAS_OPTIONAL(OARLOCK_CUDA_BIND)
  cublas_status_text = find_status_text(library, "cublasGetStatusName");
  return api;
}

CublasLt load_cublaslt() {
  const auto library = open_toolkit_library({.product = "cuBLAS",
                                             .variable = "OARLOCK_CUBLASLT_LIBRARY",
                                             .names = toolkit_names("libcublasLt", 11),
                                             .package = "cublas"});
  CublasLt api;
  OARLOCK_CUBLASLT(OARLOCK_CUDA_REQUIRE)
  return api;
}

Cudnn load_cudnn() {
  const auto library = open_toolkit_library({.product = "cuDNN",
                                             .variable = "OARLOCK_CUDNN_LIBRARY",
                                             .names = {"libcudnn.so.9", "libcudnn.so.8"},
                                             .package = "cudnn",
                                             .wheel_names_release = true});
  Cudnn api;
  OARLOCK_CUDNN(OARLOCK_CUDA_REQUIRE)
  cudnn_status_text = find_status_text(library, "cudnnGetErrorString");
  return api;
}

Nvrtc load_nvrtc() {
  const auto library = open_toolkit_library({.product = "NVRTC",
                                             .variable = "OARLOCK_NVRTC_LIBRARY",
                                             .names = toolkit_names("libnvrtc", 12),
                                             .package = "cuda_nvrtc"});
  Nvrtc api;
  OARLOCK_NVRTC(OARLOCK_CUDA_REQUIRE)
  nvrtc_status_text = find_status_text(library, "nvrtcGetErrorString");
  api.folder = library.folder();
  // NVRTC opens its companion by name alone, which fails if their folder is not on the path.
  int minor = 0;
  api.nvrtcVersion(&api.major, &minor);
  const auto companion =
      base::format("{}/libnvrtc-builtins.so.{}.{}", api.folder, api.major, minor);
  ::dlopen(companion.c_str(), RTLD_NOW | RTLD_LOCAL);
  return api;
}

}  // namespace

void fail_in_cublas(const char* function, int status) {
  ErrorCode code = ErrorCode::vendor;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) code = ErrorCode::out_of_memory;
  if (status == CUBLAS_STATUS_ARCH_MISMATCH || status == CUBLAS_STATUS_NOT_SUPPORTED) {
    code = ErrorCode::unsupported;
  }
  fail_in_library(code, function, status, cublas_status_text);
}

void fail_in_cudnn(const char* function, int status) {
  const bool exhausted = status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                         status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  fail_in_library(exhausted ? ErrorCode::out_of_memory : ErrorCode::vendor, function, status,
                  cudnn_status_text);
}

void fail_in_nvrtc(const char* function, int status) {
  const bool exhausted = status == NVRTC_ERROR_OUT_OF_MEMORY;
  fail_in_library(exhausted ? ErrorCode::out_of_memory : ErrorCode::vendor, function, status,
                  nvrtc_status_text);
}

const Cublas& cublas() { return loaded<&load_cublas>(); }
const CublasLt& cublaslt() { return loaded<&load_cublaslt>(); }
const Cudnn& cudnn() { return loaded<&load_cudnn>(); }
const Nvrtc& nvrtc() { return loaded<&load_nvrtc>(); }

}  // namespace oarlock::backend::cuda
