#include "watchdog.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace oarlock::conformance {
namespace {

/// Whether a thread of the process or its descendants, other than the caller, is ready to run or
/// waits for the disk.
bool is_busy(const std::string& process) {
  const std::string caller = std::to_string(syscall(SYS_gettid));
  std::error_code gone;
  for (std::filesystem::directory_iterator thread("/proc/" + process + "/task", gone), end;
       thread != end; thread.increment(gone)) {
    if (thread->path().filename() == caller) continue;
    std::string stat;  // "id (name) state ..."
    std::getline(std::ifstream(thread->path() / "stat"), stat);
    const std::size_t name_end = stat.rfind(") ");
    const char state = name_end == stat.npos ? 'X' : stat[name_end + 2];
    if (state == 'R' || state == 'D') return true;
    std::ifstream children(thread->path() / "children");
    for (std::string child; children >> child;) {
      if (is_busy(child)) return true;
    }
  }
  return false;
}

}  // namespace

bool ends_in_time(const Gate& ended, std::chrono::seconds timeout,
                  std::chrono::seconds compile_time) {
  // Steps are counted in place of the clock, which runs on while the process is stopped.
  constexpr auto step = 50ms;
  for (auto idle = 0ms, total = 0ms; idle < timeout && total < timeout + compile_time;
       total += step) {
    if (ended.pass(step)) return true;
    // Work wins back the pauses around it, but a thread that mostly sleeps between polls cannot.
    idle = is_busy("self") ? std::max(idle - step, 0ms) : idle + step;
  }
  return false;
}

}  // namespace oarlock::conformance
