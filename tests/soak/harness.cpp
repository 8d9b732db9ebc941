#include "harness.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

#include "fakes/control.h"
#include "host_faults.hpp"

namespace oarlock::soak {
namespace {

struct Watch {
  std::mutex mutex;
  std::string current_case;
  std::vector<std::string> complaints;
  std::atomic<bool> progressed{false};
};

Watch& watch() {
  static Watch& only = *new Watch;  // the watchdog outlives main
  return only;
}

void watch_for_hangs() {
  for (;;) {
    std::this_thread::sleep_for(std::chrono::seconds(30));
    require(watch().progressed.exchange(false), "it hangs: no call has returned for 30 seconds");
  }
}

}  // namespace

Bytes Dice::bytes(std::size_t size) {
  Bytes result(size);
  const std::size_t period = std::min<std::size_t>(size, 251);  // divides no offset that matters
  std::generate_n(result.begin(), period, [this] { return static_cast<std::uint8_t>(roll()); });
  for (std::size_t done = period; done < size; done *= 2) {
    std::memcpy(&result[done], result.data(), std::min(done, size - done));
  }
  return result;
}

void begin_case(std::string description) {
  note_progress();
  const std::lock_guard lock(watch().mutex);
  watch().current_case = std::move(description);
}

void give_up(std::string_view problem) {
  NewFailure::end();
  watch().mutex.lock();
  std::printf("FAILED: %s\n  %s\n", watch().current_case.c_str(), std::string(problem).c_str());
  for (const std::string& line : watch().complaints) std::printf("  logged: %s\n", line.c_str());
  std::fflush(stdout);
  ::_exit(1);
}

void require(bool holds, std::string_view problem) {
  if (!holds) give_up(problem);
}

void require_bytes(const void* actual, const Bytes& expected, std::string_view where) {
  if (std::memcmp(actual, expected.data(), expected.size()) == 0) return;
  NewFailure::end();
  const auto [wanted, found] =
      std::mismatch(expected.begin(), expected.end(), static_cast<const std::uint8_t*>(actual));
  give_up(std::string(where) + ": byte " + std::to_string(wanted - expected.begin()) + " of " +
          std::to_string(expected.size()) + " is " + std::to_string(*found) + ", not " +
          std::to_string(*wanted));
}

void start_watching() {
  set_log_handler(LogLevel::warning, [](LogLevel /*level*/, std::string_view message) {
    const Spared spared;
    const std::lock_guard lock(watch().mutex);
    watch().complaints.emplace_back(message);
  });
  std::thread(watch_for_hangs).detach();
}

void note_progress() { watch().progressed.store(true, std::memory_order_relaxed); }

std::vector<std::string> take_complaints() {
  const std::lock_guard lock(watch().mutex);
  return std::exchange(watch().complaints, {});
}

bool is_fake(Device device) { return device.backend() != "cpu" && device.backend() != "sim"; }

void reset_without_leaks(const std::vector<Device>& devices) {
  for (const Device device : devices) device.reset();  // refuses while an object lives
  for (const Device device : devices) {
    if (!is_fake(device)) continue;  // a sim device logs its leaks as it closes
    const std::string vendor(device.backend());
    for (const char* kind : {"stream", "event", "memory", "pinned", "reservation", "physical",
                             "mapping", "module", "handle", "descriptor"}) {
      require(oarlock_fake_live(vendor.c_str(), kind) == 0, vendor + " leaked: " + kind);
    }
    require(oarlock_fake_violations(vendor.c_str()) == 0,
            oarlock_fake_violation_text(vendor.c_str()));
  }
}

}  // namespace oarlock::soak
