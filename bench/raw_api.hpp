// Measures oarlock beside the vendor's own API, for benchmarks that run on a device.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <stdexcept>
#include <vector>

#include <oarlock/oarlock.hpp>

namespace oarlock::bench {

/// Seconds for one run of each side, and the ratio of ours to the raw API's.
struct Pairing {
  double ours, raw, ratio;
};

/// The sides take turns, in alternating order, and each figure is a median. The ratio is that of
/// neighbouring runs, so a machine whose speed drifts does not bend it.
inline Pairing pair_up(int rounds, const std::function<void()>& ours,
                       const std::function<void()>& raw) {
  const auto seconds_for = [](const std::function<void()>& run) {
    const auto start = std::chrono::steady_clock::now();
    run();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  const auto middle_of = [](std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
  };
  ours();
  raw();
  std::vector<double> our_times(rounds), raw_times(rounds), ratios(rounds);
  for (int round = 0; round < rounds; ++round) {
    if (round % 2 == 0) our_times[round] = seconds_for(ours);
    raw_times[round] = seconds_for(raw);
    if (round % 2 == 1) our_times[round] = seconds_for(ours);
    ratios[round] = our_times[round] / raw_times[round];
  }
  return {middle_of(our_times), middle_of(raw_times), middle_of(ratios)};
}

inline void print_heading(Device device) {
  std::printf("%s: %s\n%-34s %12s %12s %8s  %s\n", device.id().data(), device.info().name.c_str(),
              "work", "oarlock", "raw", "ratio", "target");
}

/// For `count` operations a run, whose time may be at most `target` times the raw API's.
inline void print_time(const char* work, Pairing pairing, int count, double target) {
  std::printf("%-34s %9.3f us %9.3f us %8.3f  time <= %.2f: %s\n", work, pairing.ours / count * 1e6,
              pairing.raw / count * 1e6, pairing.ratio, target,
              pairing.ratio <= target ? "met" : "MISSED");
  std::fflush(stdout);
}

/// For `amount` units a run, whose rate must be at least `target` times the raw API's.
inline void print_rate(const char* work, Pairing pairing, double amount, const char* unit,
                       double target) {
  std::printf("%-34s %7.1f %s %7.1f %s %8.3f  rate >= %.2f: %s\n", work, amount / pairing.ours,
              unit, amount / pairing.raw, unit, 1 / pairing.ratio, target,
              1 / pairing.ratio >= target ? "met" : "MISSED");
  std::fflush(stdout);
}

/// Launches an empty kernel in batches, and one at a time. `raw(batches, size)` does that many
/// batches of launches through the raw API, and waits after each.
inline void compare_launches(const Stream& stream, const Kernel& empty, int rounds,
                             const std::function<void(int, int)>& raw) {
  const auto compare = [&](const char* work, int batches, int size) {
    const auto ours = [&] {
      for (int batch = 0; batch < batches; ++batch) {
        for (int i = 0; i < size; ++i) stream.launch(empty, {});
        stream.synchronize();
      }
    };
    print_time(work, pair_up(rounds, ours, [&] { raw(batches, size); }), batches * size, 1.1);
  };
  compare("launch, in batches of 500", 1, 500);
  compare("launch and synchronize", 100, 1);
}

inline constexpr int launches_in_a_graph = 300;

/// Replays that many launches of an empty kernel. `raw(replays)` launches the vendor's own graph of
/// them that often, and waits after each.
inline void compare_graphs(const Stream& stream, const Kernel& empty, int rounds,
                           const std::function<void(int)>& raw) {
  constexpr int replays = 4;
  Recording recording(stream.device());
  for (int i = 0; i < launches_in_a_graph; ++i) recording.stream().launch(empty, {});
  const Graph graph = recording.finish();
  if (graph.info().vendor_graphs != 1) throw std::runtime_error("the launches were not captured");
  const auto ours = [&] {
    for (int i = 0; i < replays; ++i) {
      stream.replay(graph);
      stream.synchronize();
    }
  };
  print_time("a graph of 300 launches", pair_up(rounds, ours, [&] { raw(replays); }), replays,
             1.05);
}

/// A benchmark's main: runs `measure` on the backend's first device, or says why there is none.
inline int run_on_first_device(const char* backend, const std::function<void(Device)>& measure) {
  try {
    const std::vector<Device> found = devices(backend);
    if (found.empty()) {
      std::printf("skipped: there is no %s device; `oarlock info` says why\n", backend);
    } else {
      print_heading(found[0]);
      measure(found[0]);
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "failed: %s\n", error.what());
    return 1;
  }
}

}  // namespace oarlock::bench
