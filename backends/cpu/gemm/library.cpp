#include "cpu/gemm/library.hpp"

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <thread>

#include "base/log.hpp"
#include "base/process.hpp"
#include "base/settings.hpp"

namespace oarlock::backend::cpu {
namespace {

constexpr const char* library_variable = "OARLOCK_CPU_LIBRARY";

/// With OMP_PROC_BIND set, loading OpenMP pins the thread that does it.
class KeepAffinity {
 public:
  KeepAffinity() : known_(::sched_getaffinity(0, sizeof cpus_, &cpus_) == 0) {}
  KeepAffinity(const KeepAffinity&) = delete;
  KeepAffinity& operator=(const KeepAffinity&) = delete;
  ~KeepAffinity() {
    cpu_set_t now;
    if (known_ && ::sched_getaffinity(0, sizeof now, &now) == 0 && !CPU_EQUAL(&now, &cpus_)) {
      ::sched_setaffinity(0, sizeof cpus_, &cpus_);
    }
  }

 private:
  cpu_set_t cpus_;
  const bool known_;
};

std::atomic<int> library_calls{0}, waiting_forks{0};

void pause_briefly() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

}  // namespace

const LoadedLibrary& LoadedLibrary::get() {
  static constinit base::PerProcess<LoadedLibrary> loaded;
  return *loaded;
}

bool LoadedLibrary::is_named() {
  struct Setting {
    bool named = base::setting(library_variable).has_value();
  };
  static constinit base::PerProcess<Setting> setting;
  return (*setting).named;
}

LoadedLibrary::LoadedLibrary() {
  const bool named = is_named();
  if (!named && !onednn_serves(Processor::host())) return;
  try {
    const KeepAffinity affinity;
    // A child would inherit it half loaded. But OpenBLAS registers fork handlers as it loads, which
    // must run after ours, and so be registered first.
    std::optional<NoFork> no_fork;
    if (!named) no_fork.emplace();
    const auto file = base::DynamicLibrary::open({.variable = library_variable,
                                                  .names = {"libdnnl.so.3", "libdnnl.so.2"},
                                                  .remedy = "install oneDNN"});
    base::arm_exit_hook();
    if (named) no_fork.emplace();
    const bool is_onednn = file.find("dnnl_version") != nullptr;
    library = (is_onednn ? use_onednn : use_cblas)(file, Processor::host());
  } catch (const Error& error) {
    if (named && error.code() == ErrorCode::not_found) {
      problem = error.what();
    } else {
      base::log(named ? LogLevel::warning : LogLevel::info, "gemm on cpu uses its own kernels: {}",
                error.what());
    }
  }
}

NoFork::NoFork() {
  static constinit std::atomic<bool> watching{false};
  if (!watching.exchange(true)) {
    const auto before = [] {
      ++waiting_forks;
      while (library_calls != 0) pause_briefly();
    };
    ::pthread_atfork(
        before, [] { --waiting_forks; }, [] { waiting_forks = library_calls = 0; });
  }
  for (++library_calls; waiting_forks != 0; ++library_calls) {
    --library_calls;
    while (waiting_forks != 0) pause_briefly();
  }
}

NoFork::~NoFork() { --library_calls; }

}  // namespace oarlock::backend::cpu
