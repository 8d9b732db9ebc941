// What a replay saves, how much memory a graph takes, and how recording grows with its length.
// The traces are in a folder: the argument, else $OARLOCK_TEST_DATA/traces, else the examples.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <set>

#include <oarlock/oarlock.hpp>

#include "replay/trace.hpp"

namespace {

using namespace oarlock;

constexpr double mib = 1 << 20;

template <class Body>
double seconds_of(Body body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Each task reads the last one's result, and leaves its own in a new buffer.
void enqueue_tasks(const Stream& stream, View input, int count) {
  Buffer last;
  for (int index = 0; index < count; ++index) {
    Buffer next = stream.allocate(256 * (1 + index % 7));
    const View from = index == 0 ? input : View(last), to = next;
    stream.submit({reads(from), writes(to)},
                  [=](Task& task) { *task.data<int>(to) = *task.data<int>(from) + 1; });
    last = std::move(next);
  }
}

void measure_replay(const Stream& stream, View input) {
  constexpr int tasks = 400, rounds = 1001;
  Recording recording(stream.device());
  enqueue_tasks(recording.stream(), input, tasks);
  const Graph graph = recording.finish();
  std::vector<double> live, replayed;
  for (int round = 0; round < rounds; ++round) {
    live.push_back(seconds_of([&] { enqueue_tasks(stream, input, tasks), stream.synchronize(); }));
    replayed.push_back(seconds_of([&] { stream.replay(graph), stream.synchronize(); }));
  }
  std::ranges::sort(live);
  std::ranges::sort(replayed);
  std::printf("%d small tasks: %.1f us live, %.1f us replayed, %.2f of it (target 0.25)\n\n", tasks,
              1e6 * live[rounds / 2], 1e6 * replayed[rounds / 2],
              replayed[rounds / 2] / live[rounds / 2]);
}

struct Planned {
  Graph graph;
  std::uint64_t peak;
};

/// The first 5,000 events on one stream, with each size divided by `divisor`.
Planned plan_trace(Device device, const std::filesystem::path& trace, GraphOptions options,
                   std::uint64_t divisor = 1) {
  Recording recording(device, std::move(options));
  const Stream stream = recording.stream();
  const auto touch = [&](View view) { stream.submit({writes(view)}, [](Task& /*task*/) {}); };
  std::map<std::string, Buffer> held;
  std::uint64_t live = 0, peak = 0;
  replay::TraceReader reader(trace.string());
  replay::Row row;
  for (int events = 0; events < 5000 && reader.next(row); ++events) {
    if (row.allocates) {
      const Buffer& buffer = held[row.id] = stream.allocate(row.bytes.value_or(0) / divisor);
      touch(buffer);
      peak = std::max(peak, live += buffer.size());
    } else if (const auto freed = held.extract(row.id)) {
      touch(freed.mapped());
      live -= freed.mapped().size();
    }
  }
  return {recording.finish(), peak};
}

void measure_memory(const std::filesystem::path& folder) {
  const Device device = sim::add_device({.memory_bytes = std::uint64_t{1} << 40});
  std::set<std::filesystem::path> traces;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().string().ends_with(".csv.gz")) traces.insert(entry.path());
  }
  std::printf("%-22s %10s %8s %10s   (targets 1.05, the first with 2 MiB more)\n", "trace",
              "peak MiB", "graph", "8 sharing");
  for (const std::filesystem::path& trace : traces) {
    const Pool pool(device);
    const Planned largest = plan_trace(device, trace, {.pool = pool});
    const auto alone = static_cast<double>(pool.stats().in_use_bytes);
    std::vector<Planned> others;
    for (std::uint64_t divisor = 2; divisor <= 8; ++divisor) {
      others.push_back(
          plan_trace(device, trace, {.share_memory = largest.graph, .pool = pool}, divisor));
    }
    const auto peak = static_cast<double>(largest.peak);
    std::printf("%-22s %10.1f %8.3f %10.3f\n", trace.stem().stem().c_str(), peak / mib,
                static_cast<double>(largest.graph.info().memory_bytes) / peak,
                static_cast<double>(pool.stats().in_use_bytes) / alone);
  }
}

/// Chains of 50 tasks go to the streams in turn, and every third waits for its neighbour.
void record_and_finish(Device device, View input, int operations, int streams) {
  constexpr int chain = 50;
  Recording recording(device);
  for (int turn = 0; turn < operations / chain; ++turn) {
    const Stream stream = recording.stream(turn % streams);
    if (turn % 3 == 0) stream.wait(recording.stream((turn + 1) % streams));
    enqueue_tasks(stream, input, chain);
  }
  static_cast<void>(recording.finish());
}

void measure_growth(Device device, View input) {
  std::printf("\n%-22s %10s %10s %8s   (target 12)\n", "record and finish, ms", "10,000", "100,000",
              "ratio");
  for (const bool checked : {false, true}) {
    set_race_checking(checked);
    for (const int streams : {1, 4}) {
      double few = 1e9, many = 1e9;
      for (int round = 0; round < 3; ++round) {
        few = std::min(few, seconds_of([&] { record_and_finish(device, input, 10'000, streams); }));
        many =
            std::min(many, seconds_of([&] { record_and_finish(device, input, 100'000, streams); }));
      }
      std::printf("%d stream(s)%-11s %10.1f %10.1f %8.1f\n", streams, checked ? ", checked" : "",
                  1e3 * few, 1e3 * many, many / few);
    }
  }
  set_race_checking(false);
}

}  // namespace

int main(int count, char** words) try {
  const char* data = std::getenv("OARLOCK_TEST_DATA");
  const Stream stream(Device("cpu"));
  const Buffer input = stream.allocate(sizeof(int));
  stream.zero(input);
  measure_replay(stream, input);
  measure_memory(count > 1         ? words[1]
                 : data != nullptr ? std::filesystem::path(data) / "traces"
                                   : OARLOCK_EXAMPLE_TRACES);
  measure_growth(stream.device(), input);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
