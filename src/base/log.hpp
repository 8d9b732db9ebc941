#pragma once

#include <string>
#include <utility>
#include <vector>

#include <oarlock/log.hpp>

#include "base/format.hpp"

namespace oarlock::base {

/// Throws if OARLOCK_LOG is malformed. Logging itself never throws.
void check_log_setting();
bool log_enabled(LogLevel level) noexcept;
/// Runs the user's handler: hold no lock, unless a HeldLog outlives it.
void log_text(LogLevel level, std::string_view message) noexcept;

/// Keeps the thread's messages back until the outermost one ends. It goes around driver calls that
/// other threads wait for, since any of them may log, and the handler may call oarlock.
class HeldLog {
 public:
  HeldLog() noexcept;
  HeldLog(const HeldLog&) = delete;
  HeldLog& operator=(const HeldLog&) = delete;
  ~HeldLog();

 private:
  friend void log_text(LogLevel level, std::string_view message) noexcept;

  std::vector<std::pair<LogLevel, std::string>> messages_;
};

template <class... Args>
void log(LogLevel level, fmt::format_string<const Args&...> pattern, const Args&... args) noexcept {
  if (log_enabled(level))
    log_text(level, format_erased(text_of(pattern), fmt::make_format_args(args...)));
}

}  // namespace oarlock::base
