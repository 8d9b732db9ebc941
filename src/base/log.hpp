#pragma once

#include <new>
#include <string>

#include <oarlock/log.hpp>

#include "base/format.hpp"
#include "base/held_log.hpp"

namespace oarlock::base {

/// Throws if OARLOCK_LOG is malformed. Logging itself never throws.
void check_log_setting();
bool log_enabled(LogLevel level) noexcept;
/// Runs the user's handler: hold no lock, unless it is ranked before `stream` or under a HeldLog.
void log_text(LogLevel level, std::string_view message) noexcept;

template <class... Args>
void log(LogLevel level, fmt::format_string<const Args&...> pattern, const Args&... args) noexcept {
  if (!log_enabled(level)) return;
  try {
    log_text(level, format_erased(text_of(pattern), fmt::make_format_args(args...)));
  } catch (const std::bad_alloc&) {
    log_text(level, "a message was lost, because the host is out of memory");
  }
}

}  // namespace oarlock::base
