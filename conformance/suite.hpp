#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <oarlock/device.hpp>
#include <oarlock/function.hpp>

namespace oarlock::conformance {

enum class Outcome { passed, failed, skipped };

[[nodiscard]] std::string_view to_string(Outcome outcome);

struct Result {
  std::string name;
  Outcome outcome = Outcome::passed;
  std::string detail;  ///< What went wrong, or the reason for a skip.
  double seconds = 0;
};

struct RunOptions {
  std::string filter{};              ///< Runs the tests whose names contain this.
  std::chrono::seconds timeout{60};  ///< For each test.
  /// What a test of gemm or programs may take beyond that, as long as the process is computing.
  std::chrono::seconds compile_time = std::chrono::minutes(15);
  Function<void(std::string_view name, std::size_t index, std::size_t count)> starting{};
};

/// Runs the suite on a device of which the caller holds nothing. A test that hangs has failed: its
/// thread is abandoned, and the rest are skipped. One that crashes is named on standard error.
/// Throws ErrorCode::not_found if no test matches the filter.
[[nodiscard]] std::vector<Result> run(Device device, RunOptions options);

[[nodiscard]] std::size_t count(const std::vector<Result>& results, Outcome outcome);

/// Each skip and failure with its reason, then the counts.
[[nodiscard]] std::string summary(Device device, const std::vector<Result>& results);

}  // namespace oarlock::conformance
