#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <system_error>

#include <oarlock/pool.hpp>

#include "command.hpp"
#include "progress.hpp"
#include "replay/plot.hpp"
#include "replay/replayer.hpp"
#include "replay_origin.hpp"
#include "text.hpp"

namespace oarlock::cli {
namespace {

void check_plot_path(const std::filesystem::path& plot, const std::string& trace) {
  std::error_code ignored;
  if (std::filesystem::equivalent(plot, trace, ignored)) {
    throw Error(ErrorCode::invalid_argument,
                "--plot: " + trace + " is the trace; name another file");
  }
  for (const char* other : {".png", ".jpg", ".jpeg", ".gif", ".pdf"}) {
    if (plot.extension() != other) continue;
    throw Error(ErrorCode::invalid_argument,
                "--plot: the picture is SVG; name it " + plot.stem().string() + ".svg");
  }
}

void write_plot(const std::string& path, const std::string& svg) {
  std::FILE* file = std::fopen(path.c_str(), "w");
  const bool written = file != nullptr && std::fputs(svg.c_str(), file) >= 0;
  if (file != nullptr && std::fclose(file) == 0 && written) return;
  throw Error(ErrorCode::invalid_argument,
              "--plot: cannot write " + path + ": " + std::generic_category().message(errno));
}

/// The shell that recorded a trace may still say OARLOCK_POOL=record=, which would overwrite it.
void stop_recording() {
  const char* setting = std::getenv("OARLOCK_POOL");
  if (setting == nullptr) return;
  std::string kept;
  std::istringstream items(setting);
  for (std::string item; std::getline(items, item, ',');) {
    std::erase_if(item, [](char c) { return c == '"' || c == '\'' || c == ' ' || c == '\t'; });
    if (!replay::lowered(item).starts_with("record=")) kept += item + ",";
  }
  ::setenv("OARLOCK_POOL", kept.c_str(), 1);
}

Json replay_json(const replay::Result& result) {
  const PoolStats& stats = result.stats;
  Json json = Json::object({{"fits", !result.out_of_memory},
                            {"events", result.events},
                            {"in_use_bytes", stats.in_use_bytes},
                            {"peak_in_use_bytes", stats.peak_in_use_bytes},
                            {"reserved_bytes", stats.reserved_bytes},
                            {"peak_reserved_bytes", stats.peak_reserved_bytes},
                            {"largest_free_bytes", stats.largest_free_bytes},
                            {"allocations", stats.allocations},
                            {"driver_allocations", stats.driver_allocations},
                            {"pending_bytes", stats.pending_bytes},
                            {"refusals", stats.refusals},
                            {"driver_pieces", stats.driver_pieces},
                            {"waste", result.waste()}});
  if (const auto& error = result.out_of_memory) {
    json.set("error",
             Json::object({{"code", to_string(error->code())}, {"message", error->what()}}));
  }
  return json;
}

std::string replay_table(const replay::Result& result) {
  const PoolStats& stats = result.stats;
  Table table("lr");
  table.add({"peak in use", format_bytes(stats.peak_in_use_bytes)});
  table.add({"peak reserved", format_bytes(stats.peak_reserved_bytes)});
  if (const auto theirs = result.origin.peak_reserved_bytes) {
    table.add({"peak reserved in the file", format_bytes(*theirs)});
  }
  table.add({"waste", fixed(100 * result.waste(), 1) + "%"});
  table.add({"allocations", std::to_string(stats.allocations)});
  table.add({"driver allocations", std::to_string(stats.driver_allocations)});
  table.add({"driver pieces", std::to_string(stats.driver_pieces)});
  table.add({"in use at the end", format_bytes(stats.in_use_bytes)});
  table.add({"reserved at the end", format_bytes(stats.reserved_bytes)});
  table.add({"largest free block", format_bytes(stats.largest_free_bytes)});
  return table.text();
}

Report run_replay(const Arguments& arguments) {
  const std::string trace = arguments.text("TRACE").value_or("");
  const std::optional<std::string> plot_path = arguments.text("--plot");
  const std::optional<std::uint64_t> limit = arguments.bytes("--limit");
  const std::uint64_t ahead = arguments.integer("--ahead", 0, 1000000).value_or(0);
  if (plot_path) check_plot_path(*plot_path, trace);
  stop_recording();
  const Device device = arguments.has("--device") ? arguments.device() : replay::unbounded_device();
  if (limit && !arguments.has("--device")) {  // the question is about this limit alone
    device.set_memory_limit(std::nullopt);
    device.set_memory_reserve(0);
  }
  const bool paged = !arguments.has("--no-virtual-memory") &&
                     device.supports(Feature::virtual_memory) != Support::none;
  const Pool pool(device, {.name = "replay", .limit_bytes = limit, .virtual_memory = paged});

  std::error_code unknown_size;
  const std::uintmax_t file_bytes = std::filesystem::file_size(trace, unknown_size);
  replay::Plot plot;
  const replay::Result result = [&] {
    Progress progress;
    const replay::TraceFile file(trace, arguments.text("--recorded-device").value_or(""));
    const auto observe = [&](replay::Step step) {
      if (plot_path) {
        const PoolStats now = pool.stats();
        plot.add(now.in_use_bytes, now.reserved_bytes);
      }
      if (step.events % 4096 != 0 || unknown_size) return;
      progress.show("replaying, KiB", step.file_bytes_read / 1024, file_bytes / 1024);
    };
    return replay::run(file, pool, observe, {.ahead = ahead});
  }();

  const std::string name = std::filesystem::path(trace).filename().string();
  const std::string growth = paged ? "with virtual memory" : "without virtual memory";
  if (result.out_of_memory) {
    std::fprintf(stderr, "oarlock: %s\n", printable(result.out_of_memory->what()).c_str());
  }
  if (plot_path) {
    const std::string summary = "Peak in use " + format_bytes(result.stats.peak_in_use_bytes) +
                                ", peak reserved " +
                                format_bytes(result.stats.peak_reserved_bytes) + ": " +
                                fixed(100 * result.waste(), 1) + "% waste, " + growth;
    write_plot(*plot_path, plot.svg({name, summary, limit, result.out_of_memory.has_value()}));
  }

  std::string verdict = result.out_of_memory ? " does not fit" : " fits";
  if (limit) verdict += " in " + format_bytes(*limit);
  if (!limit && !result.out_of_memory) verdict = " ran";
  Report report{name + verdict + " on " + std::string(device.id()) + ", " + growth + "\n" +
                    replay_table(result) + origin_text(result.origin),
                replay_json(result), result.out_of_memory.has_value()};
  report.json.set("device", device.id());
  report.json.set("virtual_memory", paged);
  report.json.set("limit_bytes", limit);
  report.json.set("ahead", ahead);
  report.json.set("recording", origin_json(result.origin));
  return report;
}

}  // namespace

Command replay_command() {
  return {
      {"replay",
       "Run an allocation trace through the real pool: will it fit, and with how much waste?",
       {{"TRACE", "",
         "An oarlock trace, PyTorch snapshot or profiler trace, or RMM log; plain or gzipped; "
         "- for standard input"},
        {"--recorded-device", "D",
         "Which of the file's devices to replay, such as 1 or cpu (default: the fullest GPU)"},
        {"--device", "D",
         "The device to allocate on (default: a simulated one that is large enough)"},
        {"--limit", "SIZE", "The most that the pool may reserve, such as 16GiB"},
        {"--ahead", "N",
         "Run the host ahead: a free completes after N later ones, or when the pool waits for it"},
        {"--no-virtual-memory", "", "Grow by segments, as on a device without virtual memory"},
        {"--plot", "FILE", "Write an SVG picture of memory in use and reserved"}}},
      run_replay,
      /*fails_only_by_verdict=*/true};
}

}  // namespace oarlock::cli
