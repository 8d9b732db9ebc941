#include "command.hpp"
#include "conformance/suite.hpp"
#include "progress.hpp"

namespace oarlock::cli {
namespace {

Report run_check(const Arguments& arguments) {
  using conformance::Outcome;
  Progress progress;
  conformance::RunOptions options{.filter = arguments.text("--filter").value_or("")};
  if (const auto seconds = arguments.integer("--timeout", 1, 86400)) {
    options.timeout = std::chrono::seconds(*seconds);
  }
  options.starting = [&](std::string_view name, std::size_t index, std::size_t count) {
    progress.show(name, index, count);
  };
  const Device device = arguments.device();
  // A device that cannot be opened, or a bad setting, is one error and not a failure of each test.
  static_cast<void>(device.memory());
  const auto results = conformance::run(device, std::move(options));

  Json tests = Json::array();
  for (const conformance::Result& result : results) {
    tests.add(Json::object({{"name", result.name},
                            {"outcome", to_string(result.outcome)},
                            {"detail", result.detail},
                            {"seconds", result.seconds}}));
  }
  const std::size_t failed = count(results, Outcome::failed);
  return {summary(device, results),
          Json::object({{"device", device.id()},
                        {"passed", count(results, Outcome::passed)},
                        {"failed", failed},
                        {"skipped", count(results, Outcome::skipped)},
                        {"tests", tests}}),
          failed != 0};
}

}  // namespace

Command check_command() {
  return {{"check",
           "Run the conformance suite on a device or a plugin",
           {{"--device", "ID", "The device to check; by default the first selected"},
            {"--filter", "TEXT", "Run only the tests whose names contain this"},
            {"--timeout", "SECONDS", "When to call a test hung, compiling apart; by default 60"}}},
          run_check};
}

}  // namespace oarlock::cli
