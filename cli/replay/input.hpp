#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct gzFile_s;

namespace oarlock::replay {

/// The bytes of a file, plain or gzipped, read as they are needed. UTF-16 arrives as UTF-8.
class Input {
 public:
  /// "-" is standard input.
  explicit Input(const std::string& path);

  /// The next bytes, which stay until they are skipped. Empty at the end of the file.
  std::string_view peek();
  void skip(std::size_t bytes) { position_ += bytes; }
  /// Refuses a file of more than `bytes`, unpacked. Unless it is a pipe, that happens at once.
  /// `format` is a noun for the message.
  void limit(std::uint64_t bytes, const std::string& format);
  /// Of the file as it is stored.
  [[nodiscard]] std::uint64_t bytes_read() const;

  /// What the places in the file are counted in.
  const char* unit = "line";
  /// "line 7". Place 0 is before the first.
  [[nodiscard]] std::string label(std::uint64_t number) const;
  /// "PATH, line 7", or for 0 the path alone.
  [[nodiscard]] std::string place(std::uint64_t number) const;
  /// Throws ErrorCode::invalid_argument.
  [[noreturn]] void fail(std::uint64_t number, const std::string& cause) const;

 private:
  enum class Encoding { unknown, bytes, utf16_little, utf16_big };

  bool refill();
  void check_size(std::uint64_t bytes) const;

  std::string path_, name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::string buffer_;
  std::size_t position_ = 0;
  Encoding encoding_ = Encoding::unknown;
  std::uint64_t unpacked_bytes_ = 0, most_bytes_ = UINT64_MAX;
  std::string format_;
};

/// A user's text for a message: in quotes, and cut if it is long.
[[nodiscard]] std::string in_quotes(const std::string& text);

}  // namespace oarlock::replay
