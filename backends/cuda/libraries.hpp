#pragma once

#include <atomic>
#include <memory>
#include <string>

#include <oarlock/constants.h>

#include "common/symbols.hpp"
#include "cuda/declarations.hpp"

// The toolkit's libraries. Each is loaded on first use, or throws ErrorCode::not_found and is
// looked for again at the next.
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
  int major = 0;
};

const Cublas& cublas();
const CublasLt& cublaslt();
const Cudnn& cudnn();
const Nvrtc& nvrtc();
OarlockVersion nccl_version();

/// What `Load` first returned. Unlike a static it makes no thread wait for another, because
/// loading may need the lock of a Python interpreter.
template <auto Load>
const auto& loaded() {
  using Api = decltype(Load());
  static constinit std::atomic<const Api*> kept{nullptr};
  const Api* first = kept.load(std::memory_order_acquire);
  if (first != nullptr) return *first;
  auto fresh = std::make_unique<const Api>(Load());
  return kept.compare_exchange_strong(first, fresh.get()) ? *fresh.release() : *first;
}

}  // namespace oarlock::backend::cuda
