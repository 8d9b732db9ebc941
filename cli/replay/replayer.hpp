#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <oarlock/error.hpp>
#include <oarlock/function.hpp>
#include <oarlock/pool.hpp>

#include "replay/trace.hpp"

namespace oarlock::replay {

struct Result {
  PoolStats stats;  ///< At the end of the trace, or where it stopped.
  std::uint64_t events = 0;
  std::optional<Error> out_of_memory;  ///< With the line, if the trace did not fit.
  Origin origin;

  /// Peak reserved over peak in use, less one.
  [[nodiscard]] double waste() const;
};

struct Step {
  std::uint64_t events = 0;
  std::uint64_t file_bytes_read = 0;  ///< Updated every few thousand events.
};

/// A simulated device that no trace outgrows.
[[nodiscard]] Device unbounded_device();

struct Options {
  /// A free completes only after this many later frees, or when the pool waits for it.
  std::uint64_t ahead = 0;
};

/// Runs the trace in the file through `pool`, and frees what it leaves allocated. `observe` is
/// called after each event. A malformed trace throws ErrorCode::invalid_argument.
[[nodiscard]] Result run(
    const TraceFile& file, const Pool& pool, Function<void(Step)> observe = [](Step) {},
    Options options = {});

}  // namespace oarlock::replay
