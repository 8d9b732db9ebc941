// Whether any cost grows faster than the work: scale_bench [DEVICE [PART OF A SCENE'S NAME]]
#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <optional>

#include "scenes.hpp"

namespace oarlock::bench {
namespace {

constexpr double most_growth = 3;  // for 10 times the items; n log n gives 1.3, and n squared 10
constexpr long most_threads = 64;
constexpr unsigned patience_seconds = 20;

struct Cost {
  double microseconds = 0, heap_bytes = 0;  // for each item
  long threads = 0;
};

double heap_bytes() {
  const auto heap = ::mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
}

Cost play(const Scene& scene, const char* device, std::size_t count) {
  Cost cost;
  double heap_before = 0;
  std::clock_t spent = 0;  // by all threads
  const auto look = [&] {
    spent += std::clock();
    cost.heap_bytes = std::max(cost.heap_bytes, (heap_bytes() - heap_before) / count);
    const std::filesystem::directory_iterator threads("/proc/self/task");
    cost.threads = std::max<long>(cost.threads, std::distance(threads, {}));
    spent -= std::clock();
  };
  scene.play({Device(device), 2, [] {}});  // opens the device
  heap_before = heap_bytes();
  spent -= std::clock();
  scene.play({Device(device), count, look});
  spent += std::clock();
  cost.microseconds = 1e6 * spent / CLOCKS_PER_SEC / count;
  return cost;
}

// In a process of its own, which has no threads or cached memory from other scenes.
std::optional<Cost> measure(const Scene& scene, const char* device, std::size_t count,
                            bool checking) {
  static void* const shared =
      ::mmap(nullptr, sizeof(Cost), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  std::fflush(stdout);
  const pid_t child = shared != MAP_FAILED ? ::fork() : -1;
  if (child == 0) {
    try {
      ::alarm(patience_seconds);
      set_race_checking(checking);
      new (shared) Cost(play(scene, device, count));
      ::_exit(0);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s: %s\n", scene.name, error.what());
      ::_exit(1);
    }
  }
  int status = 0;
  if (child < 0 || ::waitpid(child, &status, 0) != child || status != 0) return std::nullopt;
  return *static_cast<const Cost*>(shared);
}

// Returns whether it met the target.
bool report(const Scene& scene, const char* device, bool checking) {
  std::printf("%-26s %-4s %6zu", scene.name, checking ? "on" : "off", scene.usual_count);
  std::vector<Cost> costs;
  for (const std::size_t times : {1, 10, 100}) {
    const auto cost = measure(scene, device, times * scene.usual_count, checking);
    if (!cost) {
      std::printf(" | MISSED: it failed, or took over %u s\n", patience_seconds);
      return false;
    }
    std::printf(" | %7.2f %6.0f %4ld", cost->microseconds, cost->heap_bytes, cost->threads);
    costs.push_back(*cost);
  }
  const double time = costs[2].microseconds / costs[1].microseconds;
  // Below a cache line an item, what is left is noise.
  const double heap = std::max(costs[2].heap_bytes, 64.0) / std::max(costs[1].heap_bytes, 64.0);
  const bool met = std::max(time, heap) <= most_growth && costs[2].threads <= most_threads;
  std::printf(" | %4.1f %4.1f  %s\n", time, heap, met ? "met" : "MISSED");
  return met;
}

}  // namespace
}  // namespace oarlock::bench

int main(int count, char** arguments) {
  using namespace oarlock::bench;
  const char* device = count > 1 ? arguments[1] : "cpu";
  const std::string_view wanted = count > 2 ? arguments[2] : "";
  std::printf(
      "On %s, at the usual count and at 10 and 100 times that: microseconds of all threads and\n"
      "heap bytes for each item, and threads. Then the growth of the first two from 10 to 100\n"
      "times. The target is a growth of at most %.0f, with at most %ld threads.\n\n"
      "%-23s checker  usual | %-19s | %-19s | %-19s | growth\n",
      device, most_growth, most_threads, "", "x 1", "x 10", "x 100");
  int played = 0, met = 0;
  for (const Scene& scene : scenes()) {
    if (std::string_view(scene.name).find(wanted) == std::string_view::npos) continue;
    for (const bool checking : {false, true}) {
      ++played;
      met += report(scene, device, checking) ? 1 : 0;
    }
  }
  if (played == 0) {
    std::fprintf(stderr, "no scene's name holds \"%s\"; leave it out to see all\n", wanted.data());
    return 2;
  }
  std::printf("%d of %d met\n", met, played);
}
