#include <cstdio>

#include <oarlock/oarlock.hpp>

#include "../command.hpp"
#include "../progress.hpp"
#include "../stopwatch.hpp"
#include "../text.hpp"
#include "pipeline.hpp"

namespace oarlock::cli {
namespace {

constexpr double tolerance = 1e-4;  // f32 rounding stays a hundred times under it

/// Nullopt if it has gemm. Otherwise it tries one, because the refusal says what to install.
std::optional<Error> why_no_gemm(Device device) {
  if (device.supports(Feature::gemm) != Support::none) return std::nullopt;
  try {
    const Stream stream(device);
    const Buffer factor = stream.allocate(sizeof(float)), product = stream.allocate(sizeof(float));
    gemm(stream, {product, 1, 1}, {factor, 1, 1}, {factor, 1, 1});
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

struct Choice {
  Device device;
  std::vector<std::pair<Device, Error>> passed_over;
};

Choice choose_device(const Arguments& arguments) {
  std::vector<std::pair<Device, Error>> passed_over;
  const auto candidates =
      arguments.has("--device") ? std::vector{arguments.device()} : selected_devices();
  for (const Device device : candidates) {
    const std::optional<Error> refusal = why_no_gemm(device);
    if (!refusal) return {device, std::move(passed_over)};
    passed_over.emplace_back(device, *refusal);
  }
  std::string reasons;
  for (const auto& [device, refusal] : passed_over) reasons.append(refusal.what()).append("\n");
  throw Error(passed_over.at(0).second.code(),
              reasons +
                  "The demo needs gemm. `oarlock info` shows which devices have it; `oarlock demo "
                  "--device sim` needs nothing installed.");
}

struct DemoRun {
  std::uint64_t batches = 0;
  double seconds = 0, worst_error = 0;
  PoolStats memory;
  std::uint64_t allocations = 0, driver_allocations = 0;  // after the warm-up
};

DemoRun run_pipeline(Device device, Pipeline& pipeline, double seconds) {
  Progress progress;
  progress.show("warming up", 0, 1);
  for (std::size_t batch = 0; batch <= Pipeline::batches_in_flight; ++batch) pipeline.push();
  pipeline.drain();
  const PoolStats warm = device.pool().stats();

  DemoRun run;
  const Stopwatch watch;
  for (; run.batches < Pipeline::batches_in_flight || watch.seconds() < seconds; ++run.batches) {
    pipeline.push();
    progress.show("running the network", static_cast<std::size_t>(watch.seconds() * 1e3),
                  static_cast<std::size_t>(seconds * 1e3));
  }
  pipeline.drain();
  run.seconds = watch.seconds();
  run.worst_error = pipeline.worst_error();
  run.memory = device.pool().stats();
  run.allocations = run.memory.allocations - warm.allocations;
  run.driver_allocations = run.memory.driver_allocations - warm.driver_allocations;
  return run;
}

std::string verdict(bool verified, double worst_error) {
  char text[120];
  std::snprintf(text, sizeof text, "%s an f64 reference (worst error %.1e, limit %.0e)",
                verified ? "yes, each result matches" : "NO, results differ from", worst_error,
                tolerance);
  return text;
}

Report run_demo(const Arguments& arguments) {
  const int batch_size = arguments.integer("--batch", 1, 65536).value_or(128);
  const int seconds = arguments.integer("--seconds", 0, 86400).value_or(2);
  const Choice choice = choose_device(arguments);
  const Device device = choice.device;
  const Network network;
  const Activation activation(device, arguments.has("--host-activation"));
  Pipeline pipeline(device, network, activation, batch_size);
  const DemoRun run = run_pipeline(device, pipeline, seconds);

  const bool verified = run.worst_error <= tolerance;
  const double sample_rate = static_cast<double>(run.batches * batch_size) / run.seconds;
  const double flop_rate = 2 * static_cast<double>(network.parameters()) * sample_rate;
  std::vector<std::string> widths(Network::widths.size());
  for (std::size_t index = 0; index < widths.size(); ++index)
    widths[index] = std::to_string(Network::widths[index]);

  std::string notes;
  Json passed_over = Json::array();
  for (const auto& [other, refusal] : choice.passed_over) {
    notes.append("Passed over ")
        .append(other.id())
        .append(", because ")
        .append(refusal.what())
        .append("\n");
    passed_over.add(Json::object({{"device", other.id()}, {"reason", refusal.what()}}));
  }

  Table table;
  table.add({"network", join(widths, "-") + " in f32, with ReLU as a " +
                            std::string(activation.name()) +
                            (activation.name() == "host" ? " callback" : "")});
  table.add({"pipeline", "upload, compute and download overlap on three streams"});
  table.add({"work", std::to_string(run.batches) + " batches of " + std::to_string(batch_size) +
                         " in " + format_seconds(run.seconds)});
  table.add(
      {"throughput", fixed(sample_rate, 0) + " samples/s, " + format_rate(flop_rate, "FLOP/s")});
  table.add({"memory", format_bytes(run.memory.peak_in_use_bytes) + " in use at the peak, " +
                           format_bytes(run.memory.peak_reserved_bytes) + " reserved"});
  table.add({"allocations", std::to_string(run.allocations) + ", of which " +
                                std::to_string(run.driver_allocations) + " reached the driver"});
  table.add({"verified", verdict(verified, run.worst_error)});
  return {notes + "Inference on " + std::string(device.id()) + "  " + device.info().name + "\n" +
              table.text(),
          Json::object({{"device", device.id()},
                        {"passed_over", passed_over},
                        {"verified", verified},
                        {"worst_error", run.worst_error},
                        {"activation", activation.name()},
                        {"batch_size", batch_size},
                        {"batches", run.batches},
                        {"seconds", run.seconds},
                        {"samples_per_second", sample_rate},
                        {"flops_per_second", flop_rate},
                        {"peak_in_use_bytes", run.memory.peak_in_use_bytes},
                        {"peak_reserved_bytes", run.memory.peak_reserved_bytes},
                        {"allocations", run.allocations},
                        {"driver_allocations", run.driver_allocations}}),
          !verified};
}

}  // namespace

Command demo_command() {
  return {
      {"demo",
       "Run a pipelined inference workload, and verify it",
       {{"--device", "ID", "By default the first selected device that has gemm"},
        {"--batch", "N", "Samples in each batch; by default 128"},
        {"--seconds", "N", "How long to run; by default 2"},
        {"--host-activation", "", "Apply ReLU in a host callback, as devices without kernels do"}}},
      run_demo};
}

}  // namespace oarlock::cli
