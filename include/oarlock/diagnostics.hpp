#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include <oarlock/export.h>
#include <oarlock/log.hpp>

namespace oarlock {

/// While on, enqueueing work that races with another stream's throws ErrorCode::race, and the work
/// is not enqueued. Only work enqueued since it was last turned on is judged. OARLOCK_CHECK=1 turns
/// it on from the start.
OARLOCK_API void set_race_checking(bool on);
[[nodiscard]] OARLOCK_API bool race_checking();

/// Writes every stream's operations, and every pool's use, to a file that Perfetto opens. `%p` in
/// the name becomes the process id. A trace that is being written is finished first. Throws
/// ErrorCode::invalid_argument if the file cannot be made. OARLOCK_TRACE=FILE starts one too.
OARLOCK_API void start_trace(const std::filesystem::path& file);
/// Finishes the file, as a normal exit does too; it waits for no work. Does nothing without a
/// trace. Throws ErrorCode::invalid_argument if a part could not be written.
OARLOCK_API void stop_trace();

/// A named span of the calling thread in the trace, until it is destroyed or the trace stops. With
/// tracing off it costs the test of a flag.
class OARLOCK_API TraceRange {
 public:
  [[nodiscard]] explicit TraceRange(std::string_view name);
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;
  ~TraceRange() {
    if (id_ != 0) end();
  }

 private:
  void end() const noexcept;

  std::uint64_t id_;
};

}  // namespace oarlock
