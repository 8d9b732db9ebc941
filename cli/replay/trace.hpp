#pragma once

#include <concepts>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "replay/lines.hpp"
#include "replay/recording.hpp"
#include "replay/sheet.hpp"

namespace oarlock::replay {

struct Row {
  std::uint64_t line = 0;  ///< Or whichever unit the file's places are counted in.
  bool allocates = false;
  std::string id;
  std::optional<std::uint64_t> bytes, stream;  ///< A free may leave them out.
};

struct TraceFile {
  TraceFile(const std::convertible_to<std::string> auto& path, std::string recorded_device = {})
      : path(path), recorded_device(std::move(recorded_device)) {}

  std::string path;
  std::string recorded_device;  ///< Chooses among the devices of a file that names them.
};

/// Reads an allocation trace in any format of docs/recordings.md, one row at a time. What is
/// malformed throws ErrorCode::invalid_argument, with the place and the cause.
class TraceReader {
 public:
  explicit TraceReader(const TraceFile& file);
  TraceReader(const TraceReader&) = delete;
  TraceReader& operator=(const TraceReader&) = delete;

  /// False at the end.
  bool next(Row& row);
  [[nodiscard]] const Lines& lines() const { return lines_; }
  [[nodiscard]] const Origin& origin() const { return origin_; }

 private:
  bool next_of(Sheet& sheet, Row& row);

  Lines lines_;
  Origin origin_;
  std::optional<Sheet> sheet_;        // of our own format, which is read as it is replayed
  std::deque<RecordedEvent> events_;  // of any other
  bool any_rows_ = false;
};

}  // namespace oarlock::replay
