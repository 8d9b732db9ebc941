#include <algorithm>

#include <oarlock/oarlock.hpp>

#include "bench_ranks.hpp"
#include "command.hpp"
#include "progress.hpp"
#include "stopwatch.hpp"
#include "text.hpp"

namespace oarlock::cli {
namespace {

/// Times work on one device, and keeps the figures as table rows and as JSON.
class Bench {
 public:
  Bench(Device device, double seconds_each) : stream(device), seconds_each_(seconds_each) {}

  /// `work` does `count` operations.
  void latency(const char* key, const std::string& label, int count, Function<void()> work) {
    const double seconds = median_seconds(label, work) / count;
    json.set(key, seconds);
    table.add({label, format_seconds(seconds)});
  }

  /// `work` moves or computes `amount` of `unit`.
  void rate(const char* key, const std::string& label, double amount, const char* unit,
            Function<void()> work) {
    const double per_second = amount / median_seconds(label, work);
    json.set(key, per_second);
    table.add({label, format_rate(per_second, unit)});
  }

  /// One run of `work`, until the stream has finished it.
  double seconds_of(Function<void()>& work) const {
    const Stopwatch watch;
    work();
    stream.synchronize();
    return watch.seconds();
  }

  const Stream stream;
  Table table{"lr"};
  Json json = Json::object();

 private:
  double median_seconds(const std::string& label, Function<void()>& work) {
    constexpr std::size_t measurements = 13;
    progress_.show(std::string(stream.device().id()) + ": " + label, measured_++, measurements);
    seconds_of(work);  // grows the pools, touches the pages and loads the libraries
    std::vector<double> times;
    for (const Stopwatch watch; times.size() < 3 || watch.seconds() < seconds_each_;) {
      times.push_back(seconds_of(work));
    }
    std::sort(times.begin(), times.end());
    return times[times.size() / 2];
  }

  double seconds_each_;
  std::size_t measured_ = 0;
  Progress progress_;
};

void measure_latencies(Bench& bench) {
  constexpr int many = 5000, few = 20;
  const Stream& stream = bench.stream;
  const Stream other(stream.device());
  const Buffer small = stream.allocate(256);
  const auto repeated = [&](const char* key, const char* label, int count, auto step) {
    bench.latency(key, label, count, [&] {
      for (int index = 0; index < count; ++index) step();
    });
  };
  repeated("allocate_seconds", "allocate and free, cached", many,
           [&] { static_cast<void>(stream.allocate(4096)); });
  repeated("queued_fill_seconds", "small fill, 5,000 in a row", many, [&] { stream.zero(small); });
  repeated("fill_and_wait_seconds", "small fill, then synchronize", few, [&] {
    stream.zero(small);
    stream.synchronize();
  });
  repeated("event_seconds", "small fill, then wait for an event", few, [&] {
    stream.zero(small);
    stream.record().synchronize();
  });
  repeated("stream_round_trip_seconds", "small fills, to another stream and back", few, [&] {
    stream.zero(small);
    other.wait(stream);
    other.zero(small);
    stream.wait(other);
  });
  repeated("call_seconds", "small fill, then a host callback", few, [&] {
    stream.zero(small);
    stream.call({}, [] {});
  });
}

void measure_bandwidths(Bench& bench, std::size_t bytes) {
  const Stream& stream = bench.stream;
  const Buffer first = stream.allocate(bytes), second = stream.allocate(bytes);
  const Buffer host = stream.allocate_host(bytes);
  std::vector<char> ordinary(bytes, 1);
  stream.upload(host, ordinary);
  const auto moves = [&](const char* key, const std::string& label, Function<void()> work) {
    bench.rate(key, label + ", " + format_bytes(bytes), bytes, "B/s", std::move(work));
  };
  moves("fill_bytes_per_second", "fill", [&] { stream.fill(first, std::uint8_t{1}); });
  moves("copy_bytes_per_second", "copy on the device", [&] { stream.copy(second, first); });
  moves("to_device_bytes_per_second", "copy from a host buffer", [&] { stream.copy(first, host); });
  moves("to_host_bytes_per_second", "copy to a host buffer", [&] { stream.copy(host, first); });
  moves("upload_bytes_per_second", "upload", [&] { stream.upload(first, ordinary); });
  moves("download_bytes_per_second", "download", [&] { stream.download(ordinary, first); });
}

/// Doubles the matrices until a product is long enough to time well, or they pass `bytes` each.
void measure_gemm(Bench& bench, std::size_t bytes) {
  constexpr double long_enough_seconds = 0.01;
  const Stream& stream = bench.stream;
  for (std::int64_t side = 32;; side *= 2) {
    const std::size_t matrix_bytes = side * side * sizeof(float);
    const Buffer factors = stream.allocate(2 * matrix_bytes),
                 product = stream.allocate(matrix_bytes);
    stream.fill(factors, 0.5F);
    Function<void()> multiply = [&] {
      gemm(stream, {product, side, side}, {factors.slice(0, matrix_bytes), side, side},
           {factors.slice(matrix_bytes, matrix_bytes), side, side});
    };
    bench.seconds_of(multiply);
    if (4 * matrix_bytes <= bytes && bench.seconds_of(multiply) < long_enough_seconds) continue;
    bench.json.set("gemm_size", side);
    bench.rate("gemm_flops_per_second", "f32 gemm, " + std::to_string(side) + " cubed",
               2.0 * side * side * side, "FLOP/s", std::move(multiply));
    return;
  }
}

/// Null for a process on its own. A training job's shell has its launcher's variables, such as
/// WORLD_SIZE, though nothing started other ranks of this command.
std::optional<Communicator> hosts_under_mpi() {
  try {
    const Communicator hosts = Communicator::world(Device("cpu"));
    return hosts.size() > 1 ? std::optional(hosts) : std::nullopt;
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("offers no MPI") == std::string_view::npos) throw;
    return std::nullopt;
  }
}

Report run_bench(const Arguments& arguments) {
  const auto size = arguments.bytes("--size");
  if (size == 0U) throw Error(ErrorCode::invalid_argument, "--size: give at least 1 byte, not 0");
  const double seconds_each = arguments.integer("--milliseconds", 0, 60000).value_or(150) / 1e3;
  constexpr std::uint64_t usual_bytes = std::uint64_t{64} << 20;
  if (const auto hosts = hosts_under_mpi()) {
    return bench_ranks(arguments, *hosts, size.value_or(usual_bytes), seconds_each);
  }
  std::vector<std::string> sections;
  Json list = Json::array();
  for (const Device device :
       arguments.has("--device") ? std::vector{arguments.device()} : selected_devices()) {
    std::uint64_t bytes = usual_bytes;
    const std::uint64_t room = device.memory().available_bytes / 8;
    while (room != 0 && bytes > room) bytes /= 2;
    bytes = size.value_or(bytes);

    Bench bench(device, seconds_each);
    bench.json = Json::object({{"id", device.id()}, {"transfer_bytes", bytes}});
    measure_latencies(bench);
    measure_bandwidths(bench, bytes);
    if (device.supports(Feature::gemm) != Support::none) measure_gemm(bench, bytes);
    sections.push_back(std::string(device.id()) + "  " + device.info().name + "\n" +
                       bench.table.text());
    list.add(bench.json);
  }
  return {join(sections, "\n"), Json::object({{"devices", list}})};
}

}  // namespace

Command bench_command() {
  return {{"bench",
           "Measure latencies and bandwidths",
           {{"--device", "ID", "The device to measure; by default every selected one"},
            {"--size", "SIZE", "Of each large transfer; by default 64MiB"},
            {"--milliseconds", "N", "How long to repeat each measurement; by default 150"}}},
          run_bench};
}

}  // namespace oarlock::cli
