#pragma once

#include <mutex>

#include "common/symbols.hpp"
#include "sophgo/abi.hpp"

namespace oarlock::backend::sophgo {

struct Bmlib : RuntimeFile {
  OARLOCK_SYMBOLS(OARLOCK_BMLIB_FUNCTIONS)

  bool simulator_build = false;

  [[nodiscard]] bool has_modules() const {
    return tpu_kernel_load_module && tpu_kernel_unload_module && tpu_kernel_get_function &&
           tpu_kernel_launch;
  }
};

void start(const char** library);

/// Valid once start() has succeeded.
const Bmlib& bmlib();

/// Hold this around calls: the simulator crashes if two threads use it. It locks nothing on
/// hardware.
[[nodiscard]] std::unique_lock<std::mutex> take_turn();

[[noreturn]] void raise(const char* call, int status);
inline constexpr Checked<raise> must;

}  // namespace oarlock::backend::sophgo
