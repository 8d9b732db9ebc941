#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace oarlock::detail {

/// A JSON string, with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string json_text(std::string_view text);

/// A file in the Trace Event format, written through a small buffer. Not thread-safe.
class TraceFile {
 public:
  /// Throws ErrorCode::invalid_argument.
  explicit TraceFile(std::string path);
  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;
  ~TraceFile();

  /// `fields` are the members of one event's object.
  void add(std::string_view fields) noexcept;
  /// An event could not be made.
  void note_gap() noexcept { has_gaps_ = true; }
  /// Empty, or why a part is missing.
  std::string finish();

  /// Nanoseconds as the format's microseconds.
  static std::string time(std::int64_t nanoseconds);

 private:
  void put(std::string_view text) noexcept;
  void flush() noexcept;

  std::string path_, buffer_;
  int descriptor_;
  int error_ = 0;
  bool empty_ = true, has_gaps_ = false;
};

}  // namespace oarlock::detail
