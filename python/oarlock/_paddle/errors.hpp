#pragma once

#include <paddle/phi/backends/device_ext.h>

#include <oarlock/error.hpp>

namespace oarlock::plugin {

/// Throws the exception being handled as one of Paddle's, which reaches Python with its message.
/// Paddle ends the process on any other kind.
[[noreturn]] void rethrow_to_paddle();
/// Writes the exception being handled to standard error, unless it repeats the last one.
void print_failure() noexcept;

/// Called as a device is first used. A child that is forked before then may use it itself.
void watch_for_forks();
/// In a child forked since, where a thread that no longer exists may hold the plugin's locks.
[[nodiscard]] bool forked() noexcept;
void refuse_if_forked();

/// Runs a callback's work. A failed status would reach the user as a bare number, so this throws.
template <class Work>
C_Status throwing(const Work& work) {
  try {
    refuse_if_forked();
    work();
    return C_SUCCESS;
  } catch (...) {
    rethrow_to_paddle();
  }
}

/// For callbacks that Paddle's destructors make, where a throw or a failed status ends the process.
template <class Work>
C_Status printing(const Work& work) noexcept {
  try {
    if (!forked()) work();
  } catch (...) {
    print_failure();
  }
  return C_SUCCESS;
}

}  // namespace oarlock::plugin
