#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include <oarlock/export.h>
#include <oarlock/log.hpp>
#include <oarlock/types.hpp>

namespace oarlock {

/// While on, enqueueing work that races with another stream's throws ErrorCode::race, and the work
/// is not enqueued. Only work enqueued since it was last turned on is judged. OARLOCK_CHECK=1 turns
/// it on from the start.
OARLOCK_API void set_race_checking(bool on);
[[nodiscard]] OARLOCK_API bool race_checking();

/// One of the two accesses of a race.
struct RacingAccess {
  std::string operation;
  std::uint64_t stream = 0;  ///< Its Stream::id; 0 for View::host, and in a recording.
  bool write = false;
  SourceLine where{};
};

struct RaceReport {
  RacingAccess earlier, now;
  std::size_t access = 0;            ///< Which of those that the call declared, from 0.
  std::uint64_t begin = 0, end = 0;  ///< The first bytes that both touch, within the buffer.
  std::string message;               ///< What the Error would have said.
};

/// While on, the calling thread's work goes ahead despite a race, and next_race gives one report
/// for each of its accesses that raced. Once 4,096 are waiting, a race throws as usual.
OARLOCK_API void collect_races(bool on);
/// Takes the calling thread's oldest report.
[[nodiscard]] OARLOCK_API std::optional<RaceReport> next_race();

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
