#pragma once

#include <oarlock/diagnostics.hpp>

namespace oarlock::detail {

/// Keeps the report for next_race if the calling thread collects them. Otherwise throws it.
void collect_or_throw(RaceReport report);

}  // namespace oarlock::detail
