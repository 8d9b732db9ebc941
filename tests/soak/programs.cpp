// The campaign of random programs.
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <numeric>
#include <thread>

#include "campaigns.hpp"
#include "host_faults.hpp"
#include "player.hpp"

namespace oarlock::soak {
namespace {

/// Devices are never removed, so the programs share these, and each resets those that it used.
std::vector<Device> make_fleet(const std::vector<std::string>& vendors) {
  using enum Feature;
  const std::vector<std::vector<Feature>> lacks{
      {},
      {virtual_memory},
      {streams},
      {async_copy, fill, event_timing},
      {pinned_memory, virtual_memory},
      {pointers, streams, fill, virtual_memory, pinned_memory}};
  std::vector<Device> fleet(2, Device("cpu"));
  for (const std::vector<Feature>& without : lacks) {
    fleet.push_back(sim::add_device({.without = without}));
    fleet.push_back(sim::add_device({.seed = fleet.size(), .without = without}));
  }
  for (const std::string& vendor : vendors) {
    fleet.emplace_back(vendor, 0);
    fleet.emplace_back(vendor, 1);
  }
  return fleet;
}

std::vector<Device> choose_devices(Dice& dice, const std::vector<Device>& fleet) {
  std::vector<Device> chosen;
  std::size_t index = dice.below(fleet.size());
  for (std::size_t count = 1 + dice.below(3); count > 0; --count) {
    if (std::ranges::find(chosen, fleet[index]) == chosen.end()) chosen.push_back(fleet[index]);
    index = dice.one_in(3) ? index ^ 1 : dice.below(fleet.size());  // a peer, or a stranger
  }
  return chosen;
}

struct Totals {
  std::uint64_t operations = 0, refusals = 0;
};

void play_on_threads(Stage& stage, Dice& dice, std::size_t threads, std::size_t operations) {
  const Spared spared;
  std::vector<std::jthread> players;
  while (players.size() < threads) {
    players.emplace_back([&stage, operations, seed = dice.roll()] {
      try {
        Player(stage, seed).play(operations);
      } catch (const Error& error) {
        give_up(error.what());
      }
    });
  }
}

// Leaves work queued, on streams that have all been dropped.
void play(Stage& stage, std::uint64_t seed, const std::vector<Device>& fleet) {
  Dice dice(seed);
  stage.devices = choose_devices(dice, fleet);
  stage.limited = !dice.one_in(3);
  // A few programs have buffers of several pages and staging chunks, and so fewer operations.
  const bool huge = dice.one_in(200), large = dice.one_in(20);
  stage.largest_buffer = huge ? 10 * mib : large ? 256 * kib : 4 * kib;
  const std::size_t operations = huge ? 60 : large ? 300 : 1100;
  const std::size_t threads = dice.one_in(2) ? 1 : 2 + dice.below(2);
  set_race_checking(dice.one_in(4));

  std::string description = "the program of seed " + std::to_string(seed) + ", with " +
                            std::to_string(threads) + " threads on";
  for (const Device device : stage.devices) description.append(" ").append(device.id());
  begin_case(description + (race_checking() ? ", checked" : ""));

  for (const Device device : stage.devices) {
    const std::uint64_t limit = (2 + dice.below(6)) * stage.largest_buffer;
    device.set_memory_limit(stage.limited ? std::optional(limit) : std::nullopt);
  }
  for (std::size_t shared = dice.below(3); shared > 0; --shared) {
    stage.streams.emplace_back(dice.among(stage.devices));
  }
  play_on_threads(stage, dice, threads, operations);
  stage.streams.clear();
  stage.parcels.clear();
}

// Each failure that the program made was on a stream that it dropped, and a callback saw it.
void run_program(std::uint64_t seed, const std::vector<Device>& fleet, Totals& totals) {
  Stage stage;
  play(stage, seed, fleet);
  for (const Device device : stage.devices) device.synchronize();
  shutdown();
  reset_without_leaks(stage.devices);
  require(*stage.owed == 0, "a task, call, callback or release did not run exactly once");
  require(stage.owed.use_count() == 1, "what user code captured was not destroyed");
  for (const std::string& complaint : take_complaints()) give_up("it logged: " + complaint);
  totals.operations += stage.operations;
  totals.refusals += stage.refusals;
}

// Made before main, so that it is destroyed after all that oarlock does at exit.
struct Audit {
  ~Audit() {
    if (owed) require(*owed == 0, "exit did not finish a task, call, callback or release");
  }
  std::shared_ptr<std::atomic<std::int64_t>> owed;
} after_exit;

[[noreturn]] void play_and_exit(std::uint64_t seed) try {
  start_watching();
  const std::vector<Device> fleet = make_fleet({});
  refuse_threads(seed % 3);  // none, all, or every other
  Stage stage;
  after_exit.owed = stage.owed;
  play(stage, seed, fleet);
  std::exit(0);
} catch (const Error& error) {
  give_up(error.what());
}

// What malloc has handed out. Resident memory would count its free space too.
double kib_in_use() {
  const struct mallinfo2 heap = ::mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd) / kib;
}

}  // namespace

void run_endings(std::uint64_t first, std::uint64_t count) {
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    const pid_t child = ::fork();
    if (child == 0) play_and_exit(seed);
    int status = -1;
    ::waitpid(child, &status, 0);
    begin_case("the ending of seed " + std::to_string(seed));
    require(status == 0, "its wait status is " + std::to_string(status));
  }
  std::printf("%" PRIu64 " programs ended with all their work done\n", count);
}

void run_programs(std::uint64_t first, std::uint64_t count,
                  const std::vector<std::string>& vendors) {
  constexpr std::uint64_t reports = 20;
  const std::vector<Device> fleet = make_fleet(vendors);
  const auto start = std::chrono::steady_clock::now();
  Totals totals;
  std::vector<double> in_use;
  std::printf("%9s %10s %12s %10s %13s\n", "seconds", "schedules", "operations", "refusals",
              "KiB in use");
  for (std::uint64_t done = 1; done <= count; ++done) {
    run_program(first + done - 1, fleet, totals);
    if (done * reports / count == (done - 1) * reports / count) continue;
    in_use.push_back(kib_in_use());
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    std::printf("%9.1f %10" PRIu64 " %12" PRIu64 " %10" PRIu64 " %13.0f\n", elapsed.count(), done,
                totals.operations, totals.refusals, in_use.back());
    std::fflush(stdout);
  }
  // A short run is still filling caches.
  if (count < 2000) return;
  // Each reading moves by several hundred KiB with the threads that are alive, and their caches.
  const auto middle = in_use.begin() + reports / 2;
  const double growth =
      (std::accumulate(middle, in_use.end(), 0.0) - std::accumulate(in_use.begin(), middle, 0.0)) /
      (reports / 2.0);
  begin_case("the whole run");
  require(growth < 512, "the bytes in use keep growing");
}

}  // namespace oarlock::soak
