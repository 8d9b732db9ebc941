#include "base/thread.hpp"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace oarlock::base {
namespace {

constinit thread_local bool is_own_thread = false;

}  // namespace

bool on_own_thread() noexcept { return is_own_thread; }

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
    std::thread([name, body = std::move(body)]() mutable {
      is_own_thread = true;
      ::pthread_setname_np(::pthread_self(), name);
      // The thread that happened to start this one may be pinned.
      cpu_set_t cpus;
      if (::sched_getaffinity(::getpid(), sizeof cpus, &cpus) == 0) {
        ::sched_setaffinity(0, sizeof cpus, &cpus);
      }
      body();
    }).detach();
  } catch (const std::exception&) {
    started = false;
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

}  // namespace oarlock::base
