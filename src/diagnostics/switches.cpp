#include "device/switches.hpp"

#include <oarlock/diagnostics.hpp>

#include "base/process.hpp"
#include "base/settings.hpp"
#include "diagnostics/race_checker.hpp"
#include "diagnostics/trace.hpp"

namespace oarlock {
namespace detail {

void read_diagnostic_settings() {
  static constinit base::PerProcess<base::Mutex<base::Rank::settings>> mutex;
  static constinit std::atomic<bool> read{false};
  if (read.load(std::memory_order_acquire)) return;
  const std::lock_guard lock(*mutex);
  if (read) return;
  RaceChecker::turn(base::read_setting("OARLOCK_CHECK", base::parse_switch).value_or(false));
  base::read_setting("OARLOCK_TRACE", [](std::string_view file) {
    Trace::start(std::string(file));
    return true;
  });
  read = true;
}

}  // namespace detail

void set_race_checking(bool on) {
  detail::read_diagnostic_settings();
  detail::RaceChecker::turn(on);
}

bool race_checking() {
  detail::read_diagnostic_settings();
  return detail::checking();
}

void start_trace(const std::filesystem::path& file) {
  detail::read_diagnostic_settings();
  detail::Trace::start(file.string());
}

void stop_trace() {
  detail::read_diagnostic_settings();
  detail::Trace::stop();
}

TraceRange::TraceRange(std::string_view name) : id_(detail::Trace::begin_range(name)) {}

void TraceRange::end() const noexcept { detail::Trace::end_range(id_); }

}  // namespace oarlock
