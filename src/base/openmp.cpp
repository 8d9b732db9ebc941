#include "base/openmp.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <new>
#include <string>

#include "base/settings.hpp"
#include "base/text.hpp"

namespace oarlock::base {
namespace {

bool told_to_bind() {
  const std::string bind = lower(setting("OMP_PROC_BIND").value_or("false"));
  return bind != "false" || setting("OMP_PLACES") || setting("GOMP_CPU_AFFINITY") ||
         setting("KMP_AFFINITY");
}

/// Wheels bring their own copies, as libgomp-a34b3233.so.1, and keep the symbols to themselves.
std::vector<std::string> runtime_files() {
  const auto visit = [](dl_phdr_info* loaded, std::size_t /*size*/, void* files) noexcept {
    const std::string_view path = loaded->dlpi_name != nullptr ? loaded->dlpi_name : "";
    const std::string_view name = path.substr(path.rfind('/') + 1);
    const std::string_view stem = name.substr(0, name.find_first_of(".-"));
    if (stem != "libgomp" && stem != "libomp" && stem != "libiomp5") return 0;
    try {
      static_cast<std::vector<std::string>*>(files)->emplace_back(path);
      return 0;
    } catch (const std::bad_alloc&) {
      return 1;
    }
  };
  std::vector<std::string> files;
  ::dl_iterate_phdr(visit, &files);
  return files;
}

/// Asking LLVM's or Intel's runtime starts it, if nothing has yet. It then takes the asking
/// thread's mask for the job's, and pins that thread.
class StandInForMainThread {
 public:
  explicit StandInForMainThread(const CpuMask& main_thread) {
    if (own_ != main_thread) static_cast<void>(main_thread.bind_this_thread());
  }
  StandInForMainThread(const StandInForMainThread&) = delete;
  StandInForMainThread& operator=(const StandInForMainThread&) = delete;
  ~StandInForMainThread() {
    if (CpuMask::of_this_thread() != own_) static_cast<void>(own_.bind_this_thread());
  }

 private:
  const CpuMask own_ = CpuMask::of_this_thread();
};

/// The processors of all the runtime's places, or none unless the first is `main_thread`.
std::vector<int> processors_of(const std::string& file, const CpuMask& main_thread) {
  const std::unique_ptr<void, int (*)(void*)> runtime(
      ::dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD), ::dlclose);
  if (!runtime) return {};
  const auto count_places =
      reinterpret_cast<int (*)()>(::dlsym(runtime.get(), "omp_get_num_places"));
  const auto size_of =
      reinterpret_cast<int (*)(int)>(::dlsym(runtime.get(), "omp_get_place_num_procs"));
  const auto list =
      reinterpret_cast<void (*)(int, int*)>(::dlsym(runtime.get(), "omp_get_place_proc_ids"));
  if (count_places == nullptr || size_of == nullptr || list == nullptr) return {};

  const StandInForMainThread stand_in(main_thread);
  std::vector<int> ids;
  for (int place = 0, places = count_places(); place < places; ++place) {
    const std::size_t start = ids.size();
    ids.resize(start + std::max(size_of(place), 0));
    list(place, ids.data() + start);
    if (place == 0 && CpuMask(ids) != main_thread) return {};
  }
  return ids;
}

struct Binding {
  CpuMask main_thread, job;
};
/// Places never change. Keeping them spares the loader's lock at the start of each thread.
constinit std::atomic<const Binding*> known_binding{nullptr};

}  // namespace

CpuMask undo_openmp_binding(const CpuMask& main_thread) {
  if (const Binding* known = known_binding) {
    return main_thread == known->main_thread ? known->job : main_thread;
  }
  if (!told_to_bind() || main_thread.count() >= ::sysconf(_SC_NPROCESSORS_ONLN)) return main_thread;
  for (const std::string& file : runtime_files()) {
    const CpuMask job(processors_of(file, main_thread));
    // A copy that started after another had pinned the thread knows only that one place.
    if (job.count() <= main_thread.count()) continue;
    const auto* found = new Binding{main_thread, job};
    if (const Binding* none = nullptr; !known_binding.compare_exchange_strong(none, found)) {
      delete found;
    }
    return job;
  }
  return main_thread;
}

}  // namespace oarlock::base
