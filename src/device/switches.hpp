#pragma once

#include <atomic>

namespace oarlock::detail {

namespace switches {
inline std::atomic<bool> checking{false}, tracing{false};
}  // namespace switches

inline bool checking() noexcept { return switches::checking.load(std::memory_order_relaxed); }
inline bool tracing() noexcept { return switches::tracing.load(std::memory_order_relaxed); }

/// Applies OARLOCK_CHECK and OARLOCK_TRACE, once, before any device opens. diagnostics/ defines it.
void read_diagnostic_settings();

}  // namespace oarlock::detail
