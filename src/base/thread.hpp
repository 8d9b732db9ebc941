#pragma once

#include <oarlock/function.hpp>

namespace oarlock::base {

/// Starts a detached thread that blocks signals, as signals.hpp describes, and may run on any of
/// the job's processors. `name` is at most 15 characters. False if the system has no thread to
/// give.
[[nodiscard]] bool start_thread(const char* name, Function<void()> body);

/// Whether start_thread made the calling thread.
[[nodiscard]] bool on_own_thread() noexcept;

/// One turn of a polling loop.
inline void cpu_relax() noexcept {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__) || defined(__arm__)
  asm volatile("yield");
#endif
}

}  // namespace oarlock::base
