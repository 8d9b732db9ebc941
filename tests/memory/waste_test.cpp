#include <filesystem>

#include "replay/replayer.hpp"
#include "support.hpp"

namespace oarlock::test {
namespace {

/// What docs/performance.md says of the pool. The shares are of the peak of live bytes.
struct Figures {
  bool paged;
  double mean_waste;      ///< Of the traces above 1 GiB, as rounded there.
  double smallest_limit;  ///< Beyond the live bytes and 8 MiB.
};

void check_pieces(const replay::Result& result) {
  EXPECT_FALSE(result.out_of_memory);
  EXPECT_LE(result.stats.driver_pieces, 200 + result.stats.peak_reserved_bytes / (10 * mib));
}

void check_traces(const std::filesystem::path& folder, const Figures& figures) {
  const bool paged = figures.paged;
  static const Device device = replay::unbounded_device();
  double waste = 0;
  int large = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() != ".gz") continue;
    SCOPED_TRACE(entry.path().string());
    const replay::Result roomy = replay::run(entry.path(), Pool(device, {.virtual_memory = paged}));
    check_pieces(roomy);
    const std::uint64_t live = roomy.stats.peak_in_use_bytes;
    if (live > gib) {
      waste += roomy.waste();
      ++large;
      check_pieces(replay::run(
          entry.path(), Pool(device, {.limit_bytes = live + live / 4, .virtual_memory = paged})));
    }

    const std::uint64_t limit =
        live + static_cast<std::uint64_t>(figures.smallest_limit * live) + 8 * mib;
    const replay::Result tight =
        replay::run(entry.path(), Pool(device, {.limit_bytes = limit, .virtual_memory = paged}));
    EXPECT_FALSE(tight.out_of_memory) << tight.out_of_memory->what();
    EXPECT_LE(tight.stats.peak_reserved_bytes, limit);
  }
  ASSERT_GT(large, 0);
  EXPECT_LT(waste / large, figures.mean_waste + 0.0005);
}

TEST(Waste, TheExampleTracesFitJustAboveTheirLiveBytes) {
  check_traces(OARLOCK_EXAMPLE_TRACES, {true, 0.0495, 0.005});
  check_traces(OARLOCK_EXAMPLE_TRACES, {false, 0.1195, 0.10});
}

TEST(Waste, TheRecordedTracesGiveTheDocumentedFigures) {
  const char* data = std::getenv("OARLOCK_TEST_DATA");
  if (data == nullptr) GTEST_SKIP() << "OARLOCK_TEST_DATA does not name a folder with traces/";
  check_traces(std::filesystem::path(data) / "traces", {true, 0.041, 0.0075});
  check_traces(std::filesystem::path(data) / "traces", {false, 0.092, 0.10});
}

}  // namespace
}  // namespace oarlock::test
