// How much a pool reserves beyond what is live, and the smallest limit that it fits, for each trace
// in a folder: the argument, else $OARLOCK_TEST_DATA/traces, else the example traces.
//
// If the folder has a baseline.csv, its figures for a model of PyTorch's allocator are the peer.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <set>

#include "replay/csv.hpp"
#include "replay/lines.hpp"
#include "replay/replayer.hpp"

namespace {

using namespace oarlock;
using Figures = std::map<std::string, double>;

constexpr std::uint64_t mib = 1 << 20;

std::map<std::string, Figures> read_baseline(const std::filesystem::path& file) {
  std::map<std::string, Figures> by_trace;
  if (!std::filesystem::exists(file)) return by_trace;
  replay::Lines lines(file);
  std::vector<std::string> header, cells;
  for (std::string line; lines.append_next(line); line.clear()) {
    replay::split_cells(line, ',', lines.number() == 1 ? header : cells);
    for (std::size_t i = 1; i < std::min(cells.size(), header.size()); ++i) {
      by_trace[cells[0]][header[i]] = replay::parse_whole_number(cells[i], ',').value_or(0);
    }
  }
  return by_trace;
}

struct Mode {
  const char* name;
  bool paged;
  std::string peer;  // its columns in the baseline start with this
  double waste_target, limit_target;
  std::uint64_t ahead = 0;
};

void measure(Device device, const std::set<std::filesystem::path>& traces, const Mode& mode,
             const std::map<std::string, Figures>& baseline) {
  std::printf("\n%-22s %10s %7s %7s %7s %7s %7s %7s %7s\n", mode.name, "live", "waste", "(peer)",
              "limit", "(peer)", "pieces", "at 1.25", "(peer)");
  double waste = 0, peer_waste = 0, worst_margin = 0;
  int large = 0;
  for (const std::filesystem::path& trace : traces) {
    const auto run = [&](std::optional<std::uint64_t> limit) {
      return replay::run(trace, Pool(device, {.limit_bytes = limit, .virtual_memory = mode.paged}),
                         [](replay::Step) {}, {.ahead = mode.ahead});
    };
    const replay::Result roomy = run(std::nullopt);
    const auto live = static_cast<double>(roomy.stats.peak_in_use_bytes);
    // A larger limit does not always fit where a smaller one did, so the search goes upwards.
    const double step = mode.limit_target / 5;
    double margin = step;
    while (margin < 1 && run(live * (1 + margin) + 8 * mib).out_of_memory) margin += step;

    const std::string name = trace.stem().stem();
    const auto peer = [&](const char* column) {
      const auto row = baseline.find(name);
      return row == baseline.end() ? NAN : row->second.at(mode.peer + column) / live - 1;
    };
    // Expandable segments are made of 20 MiB pieces, or smaller ones, so this is the least.
    double peer_pieces = live * (1 + peer("_reserved")) / (20 * mib);
    if (!mode.paged && baseline.contains(name)) {
      peer_pieces = baseline.at(name).at("torch_default_driver_allocs");
    }
    std::printf("%-22s %10s %6.1f%% %6.1f%% %6.1f%% %6.1f%% %7ju %7ju %7.0f\n", name.c_str(),
                format_bytes(live).c_str(), 100 * roomy.waste(), 100 * peer("_reserved"),
                100 * margin, 100 * peer("_min_cap"), std::uintmax_t{roomy.stats.driver_pieces},
                std::uintmax_t{run(live * 1.25).stats.driver_pieces}, peer_pieces);
    std::fflush(stdout);
    worst_margin = std::max(worst_margin, margin);
    if (live <= 1024 * mib) continue;
    ++large;
    waste += roomy.waste();
    peer_waste += peer("_reserved");
  }
  std::printf("mean waste above 1 GiB: %.1f%% (peer %.1f%%), target <= %.0f%%\n",
              100 * waste / large, 100 * peer_waste / large, 100 * mode.waste_target);
  std::printf("limit that the worst trace needs: live + %.1f%% + 8 MiB, target <= %.1f%%\n",
              100 * worst_margin, 100 * mode.limit_target);
}

}  // namespace

int main(int count, char** words) try {
  std::filesystem::path folder = OARLOCK_EXAMPLE_TRACES;
  if (const char* data = std::getenv("OARLOCK_TEST_DATA")) folder = std::string(data) + "/traces";
  if (count > 1) folder = words[1];
  std::set<std::filesystem::path> traces;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name != "baseline.csv" && (name.ends_with(".csv") || name.ends_with(".csv.gz"))) {
      traces.insert(entry.path());
    }
  }
  const auto baseline = read_baseline(folder / "baseline.csv");
  std::printf("%s\nThe peer is a model of PyTorch's policy, from baseline.csv; nan without one.\n",
              folder.c_str());
  const Device device = replay::unbounded_device();
  measure(device, traces, {"virtual memory", true, "torch_expandable", 0.05, 0.005}, baseline);
  measure(device, traces, {"segments", false, "torch_default", 0.12, 0.10}, baseline);
  std::puts("\nWith the host 200 frees ahead. The peer's figures are still those without.");
  measure(device, traces, {"virtual memory", true, "torch_expandable", 0.06, 0.005, 200}, baseline);
  measure(device, traces, {"segments", false, "torch_default", 0.15, 0.10, 200}, baseline);
} catch (const std::exception& error) {
  std::fprintf(stderr, "failed: %s\n", error.what());
  return 1;
}
