#include "diagnostics/trace_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/format.hpp"
#include "base/text.hpp"

namespace oarlock::detail {
namespace {

// The length of the well-formed UTF-8 sequence of two or more bytes at the start, or 0.
std::size_t sequence_length(std::string_view text) {
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
  const unsigned lead = byte(0);
  const std::size_t length = lead < 0xc2 || lead > 0xf4 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (length == 0 || length > text.size()) return 0;
  const unsigned least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  const unsigned most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  if (byte(1) < least || byte(1) > most) return 0;
  for (std::size_t at = 2; at < length; ++at) {
    if ((byte(at) & 0xc0) != 0x80) return 0;
  }
  return length;
}

}  // namespace

std::string json_text(std::string_view text) {
  std::string result = "\"";
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text[0]);
    const std::size_t length = byte < 0x80 ? 1 : sequence_length(text);
    if (length == 0) {
      result += "\\ufffd";
    } else if (byte < 0x20 || byte == '"' || byte == '\\') {
      result += base::format("\\u{:04x}", byte);
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result + '"';
}

TraceFile::TraceFile(std::string path)
    : path_(std::move(path)), buffer_(R"({"displayTimeUnit":"ns","traceEvents":[)") {
  buffer_.reserve(64 * std::size_t{1024});
  if (const std::size_t at = path_.find("%p"); at != std::string::npos) {
    path_.replace(at, 2, std::to_string(::getpid()));
  }
  descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor_ >= 0) return;
  base::fail(ErrorCode::invalid_argument, "cannot write the trace {}: {}; choose another file",
             base::quoted(path_), std::generic_category().message(errno));
}

TraceFile::~TraceFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void TraceFile::add(std::string_view fields) noexcept {
  put(std::exchange(empty_, false) ? "\n{" : ",\n{");
  put(fields);
  put("}");
}

void TraceFile::put(std::string_view text) noexcept {
  while (!text.empty()) {
    if (buffer_.size() == buffer_.capacity()) flush();
    const std::string_view part = text.substr(0, buffer_.capacity() - buffer_.size());
    buffer_ += part;
    text.remove_prefix(part.size());
  }
}

void TraceFile::flush() noexcept {
  for (std::string_view rest = buffer_; !rest.empty() && error_ == 0;) {
    const ssize_t written = ::write(descriptor_, rest.data(), rest.size());
    if (written >= 0) {
      rest.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno != EINTR) {
      error_ = errno;
    }
  }
  buffer_.clear();
}

std::string TraceFile::finish() {
  put("\n]}\n");
  flush();
  if (::close(std::exchange(descriptor_, -1)) != 0 && error_ == 0) error_ = errno;
  if (error_ == 0 && has_gaps_) {
    return base::format("the trace {} lacks some events, because the host ran out of memory",
                        base::quoted(path_));
  }
  if (error_ == 0) return {};
  return base::format("the trace {} is cut short: {}; write it somewhere else", base::quoted(path_),
                      std::generic_category().message(error_));
}

std::string TraceFile::time(std::int64_t nanoseconds) {
  return base::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

}  // namespace oarlock::detail
