#include "base/thread.hpp"

#include <pthread.h>

#include <csignal>
#include <thread>

#include "base/affinity.hpp"

namespace oarlock::base {

bool start_thread(const char* name, Function<void()> body) {
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGPROF}) {
    sigdelset(&blocked, fault);
  }
  ::pthread_sigmask(SIG_SETMASK, &blocked, &before);
  bool started = true;
  try {
    std::thread([name, cpus = CpuMask::of_process(), body = std::move(body)]() mutable {
      ::pthread_setname_np(::pthread_self(), name);
      // The thread that happened to start this one may be pinned.
      static_cast<void>(cpus.bind_this_thread());
      body();
    }).detach();
  } catch (const std::exception&) {
    started = false;
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

}  // namespace oarlock::base
