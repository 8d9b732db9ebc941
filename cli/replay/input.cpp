#include "replay/input.hpp"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include <oarlock/error.hpp>
#include <oarlock/types.hpp>

namespace oarlock::replay {
namespace {

constexpr std::size_t chunk_bytes = 1 << 16;

/// The halves of a surrogate pair stay apart, which is enough to tell one id from another.
std::string utf8_of(std::string_view utf16, bool big_endian) {
  std::string text;
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(utf16[at]); };
  for (std::size_t at = 0; at + 1 < utf16.size(); at += 2) {
    const int unit = big_endian ? byte(at) << 8 | byte(at + 1) : byte(at + 1) << 8 | byte(at);
    if (unit >= 0x800) text += static_cast<char>(0xe0 | unit >> 12);
    if (unit >= 0x80) text += static_cast<char>((unit >= 0x800 ? 0x80 : 0xc0) | (unit >> 6 & 0x3f));
    text += static_cast<char>(unit >= 0x80 ? 0x80 | (unit & 0x3f) : unit);
  }
  return text;
}

/// Counts no further than just past `most`. Unpacking is many times faster than parsing.
std::uint64_t unpacked_size(const std::string& path, std::uint64_t most) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  std::string chunk(16 * chunk_bytes, '\0');
  std::uint64_t bytes = 0;
  for (int count = 1; file && count > 0 && bytes <= most; bytes += std::max(count, 0)) {
    count = gzread(file.get(), chunk.data(), chunk.size());
  }
  return bytes;
}

}  // namespace

std::string in_quotes(const std::string& text) {
  constexpr std::size_t longest = 60;
  std::string shown = text.size() > longest ? text.substr(0, longest) + "..." : text;
  std::replace(shown.begin(), shown.end(), '\0', '?');
  return '"' + shown + '"';
}

Input::Input(const std::string& path)
    : path_(path),
      name_(path == "-" ? "standard input" : path),
      file_(path == "-" ? gzdopen(::dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rbe"),
            gzclose) {
  if (file_ != nullptr) return;
  const int cause = errno;
  throw Error(cause == ENOENT ? ErrorCode::not_found : ErrorCode::invalid_argument,
              "cannot read " + name_ + ": " + std::generic_category().message(cause));
}

std::string_view Input::peek() {
  while (position_ == buffer_.size() && refill()) {
  }
  return std::string_view(buffer_).substr(position_);
}

void Input::limit(std::uint64_t bytes, const std::string& format) {
  most_bytes_ = bytes;
  format_ = format;
  std::error_code not_a_file;
  const std::uintmax_t stored = std::filesystem::file_size(path_, not_a_file);
  if (path_ == "-" || not_a_file) return;
  check_size(stored);
  constexpr std::uint64_t best_ratio = 1032;  // of deflate
  if (gzdirect(file_.get()) == 0 && stored > bytes / best_ratio) {
    check_size(unpacked_size(path_, bytes));
  }
}

void Input::check_size(std::uint64_t bytes) const {
  if (bytes <= most_bytes_) return;
  fail(0, "the file is too large: the limit for " + format_ + " is " + format_bytes(most_bytes_) +
              ", unpacked; record fewer steps");
}

std::uint64_t Input::bytes_read() const { return std::max<z_off_t>(gzoffset(file_.get()), 0); }

std::string Input::label(std::uint64_t number) const {
  return number == 0 ? "before the recording" : unit + (" " + std::to_string(number));
}

std::string Input::place(std::uint64_t number) const {
  return number == 0 ? name_ : name_ + ", " + label(number);
}

void Input::fail(std::uint64_t number, const std::string& cause) const {
  throw Error(ErrorCode::invalid_argument, place(number) + ": " + cause);
}

bool Input::refill() {
  buffer_.resize(chunk_bytes);
  const int count = gzread(file_.get(), buffer_.data(), buffer_.size());
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) fail(0, std::generic_category().message(errno));
  if (count <= 0 && status != Z_OK) {
    fail(0, status == Z_BUF_ERROR ? "the gzip data is cut short; copy the file again"
                                  : "the gzip data is damaged; copy the file again");
  }
  buffer_.resize(count);
  position_ = 0;
  check_size(unpacked_bytes_ += count);
  if (encoding_ == Encoding::unknown) {
    encoding_ = buffer_.starts_with("\xFF\xFE")   ? Encoding::utf16_little
                : buffer_.starts_with("\xFE\xFF") ? Encoding::utf16_big
                                                  : Encoding::bytes;
  }
  if (encoding_ != Encoding::bytes) buffer_ = utf8_of(buffer_, encoding_ == Encoding::utf16_big);
  return count != 0;
}

}  // namespace oarlock::replay
