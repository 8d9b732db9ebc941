#pragma once

#include <string>
#include <vector>

#include <oarlock/constants.h>

#include "base/dynamic_library.hpp"
#include "common/symbols.hpp"
#include "cuda/declarations.hpp"

// The toolkit's libraries. Each is loaded on first use, or throws ErrorCode::not_found.
namespace oarlock::backend::cuda {

[[noreturn]] void fail_in_cublas(const char* function, int status);
[[noreturn]] void fail_in_cudnn(const char* function, int status);
[[noreturn]] void fail_in_nvrtc(const char* function, int status);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define OARLOCK_CUDA_MEMBER(symbol, parameters) CheckedSymbol<fail, int parameters> symbol{#symbol};
// NOLINTEND(bugprone-macro-parentheses)

struct Cublas {
  static constexpr auto fail = &fail_in_cublas;
  OARLOCK_CUBLAS(OARLOCK_CUDA_MEMBER)
  OARLOCK_CUBLAS_OPTIONAL(OARLOCK_CUDA_MEMBER)
};

struct CublasLt {
  static constexpr auto fail = &fail_in_cublas;
  OARLOCK_CUBLASLT(OARLOCK_CUDA_MEMBER)
};

struct Cudnn {
  static constexpr auto fail = &fail_in_cudnn;
  OARLOCK_CUDNN(OARLOCK_CUDA_MEMBER)
};

struct Nvrtc {
  static constexpr auto fail = &fail_in_nvrtc;
  OARLOCK_NVRTC(OARLOCK_CUDA_MEMBER)
  std::string folder;
};

const Cublas& cublas();
const CublasLt& cublaslt();
const Cudnn& cudnn();
const Nvrtc& nvrtc();
OarlockVersion nccl_version();

base::DynamicLibrary open_toolkit_library(const char* variable, std::vector<std::string> names,
                                          const char* product);

}  // namespace oarlock::backend::cuda
