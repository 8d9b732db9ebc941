// The driver and cuBLAS that oarlock has loaded, to be called directly.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

#include <oarlock/oarlock.hpp>

#include "common/symbols.hpp"
#include "cuda/declarations.hpp"

namespace oarlock::backend::cuda {

[[noreturn]] inline void fail_raw(const char* function, int status) {
  throw std::runtime_error(std::string(function) + " gave " + std::to_string(status));
}

inline void* loaded_symbol(const std::string& library, const char* symbol) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_NOLOAD);
  void* address = handle != nullptr ? dlsym(handle, symbol) : nullptr;
  if (address == nullptr) throw std::runtime_error(library + " has no " + symbol);
  return address;
}

inline void* driver_symbol(const char* name, int version) {
  static const auto get =
      reinterpret_cast<GetProcAddress>(loaded_symbol("libcuda.so.1", "cuGetProcAddress_v2"));
  void* address = nullptr;
  int found = 0;
  get(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &found);
  return address;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define RAW_FUNCTION(name, parameters, address)        \
  CheckedSymbol<&fail_raw, int parameters> name{#name, \
                                                reinterpret_cast<int(*) parameters>(address)};
// NOLINTEND(bugprone-macro-parentheses)
#define RAW_DRIVER(name, version, parameters) \
  RAW_FUNCTION(name, parameters, driver_symbol(#name, version))
#define RAW_CUBLAS(name, parameters) RAW_FUNCTION(name, parameters, loaded_symbol(file, #name))

struct RawDriver {
  OARLOCK_CUDA_DRIVER(RAW_DRIVER)
  OARLOCK_CUDA_BASELINES(RAW_DRIVER)
};

struct RawCublas {
  std::string file;
  OARLOCK_CUBLAS(RAW_CUBLAS)
};

}  // namespace oarlock::backend::cuda
