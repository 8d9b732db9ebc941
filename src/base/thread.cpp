#include "base/thread.hpp"

#include <pthread.h>

#include <thread>

#include "base/affinity.hpp"
#include "base/signals.hpp"

namespace oarlock::base {
namespace {

constinit thread_local bool is_own_thread = false;

}  // namespace

bool on_own_thread() noexcept { return is_own_thread; }

bool start_thread(const char* name, Function<void()> body) {
  const SignalsBlocked blocked;
  try {
    std::thread([name, cpus = CpuMask::of_process(), body = std::move(body)]() mutable {
      SignalsBlocked::inherited();
      is_own_thread = true;
      ::pthread_setname_np(::pthread_self(), name);
      // The thread that happened to start this one may be pinned.
      static_cast<void>(cpus.bind_this_thread());
      body();
    }).detach();
  } catch (const std::exception&) {
    return false;
  }
  return true;
}

}  // namespace oarlock::base
