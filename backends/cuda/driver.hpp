#pragma once

#include <string>

#include "common/symbols.hpp"
#include "cuda/declarations.hpp"

namespace oarlock::backend::cuda {

[[noreturn]] void fail_in_driver(const char* function, int status);

/// libcuda. A function that is newer than the driver is null.
struct Driver {
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define OARLOCK_CUDA_DRIVER_MEMBER(name, version, parameters) \
  CheckedSymbol<&fail_in_driver, int parameters> name{#name};
  // NOLINTEND(bugprone-macro-parentheses)
  OARLOCK_CUDA_DRIVER(OARLOCK_CUDA_DRIVER_MEMBER)

  int version = 0;  ///< 12040 for CUDA 12.4.
};

/// Filled in by start_driver, and constant from then on.
inline constinit Driver driver;

/// Loads and initialises the driver, or throws with the reason and the remedy.
void start_driver(const char** library);

/// "cuInit gave 100, CUDA_ERROR_NO_DEVICE: ..."
std::string describe_status(const char* function, int status);

CUdevice device_at(int index);
int attribute_of(CUdevice device, int attribute);
/// 86 for compute capability 8.6.
int architecture_of(CUdevice device);

}  // namespace oarlock::backend::cuda
