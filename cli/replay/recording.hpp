// What other libraries have recorded. Unlike our own traces these may begin in the middle of a run,
// so each is read whole before it is replayed.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "replay/input.hpp"

namespace oarlock::replay {

class Sheet;

struct RecordedEvent {
  std::uint64_t address = 0, bytes = 0, stream = 0;
  std::uint32_t place = 0;  ///< In the file; 0 for memory from before the recording.
  bool allocates = false;
};

/// One device's part of a file.
struct Recording {
  std::string device{};  ///< "cuda:1", "cpu"; empty if the file does not say.
  std::deque<RecordedEvent> events{};
  std::vector<RecordedEvent> held_at_end{};
  /// What the recorded allocator itself counted.
  std::optional<std::uint64_t> peak_in_use_bytes{}, peak_reserved_bytes{};
  std::uint64_t failures = 0, largest_failure_bytes = 0;
  /// Whether the recorder may have missed events. If not, one without its partner is an error.
  bool may_have_gaps = false;

  void add_failure(std::uint64_t bytes);
};

std::vector<Recording> read_rmm_log(Sheet& sheet, Input& input);
std::vector<Recording> read_profiler_trace(Input& input);
std::vector<Recording> read_snapshot(Input& input);

/// What a replay's report says of its file.
struct Origin {
  std::string format = "oarlock trace";
  std::string device{};
  std::vector<std::string> devices{};  ///< All that have events.
  std::uint64_t earlier_bytes = 0;     ///< Live before the first event.
  std::optional<std::uint64_t> peak_reserved_bytes{};
  std::uint64_t failures = 0, largest_failure_bytes = 0;
  std::uint64_t gaps = 0;  ///< Events whose partner the file lacks.
};

/// The events of one device, with the earlier memory first, and an allocation for every free. The
/// device is `wanted`, or if that is empty the accelerator with the highest peak.
std::deque<RecordedEvent> choose_and_complete(std::vector<Recording> recordings,
                                              const std::string& wanted, const Input& input,
                                              Origin& origin);

}  // namespace oarlock::replay
