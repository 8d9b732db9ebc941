#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "replay/lines.hpp"

namespace oarlock::replay {

/// The rows of an oarlock trace or an RMM log, which have the same four columns by other names.
class Sheet {
 public:
  enum Column { op_column, id_column, bytes_column, stream_column, column_count };
  enum class Dialect { oarlock, rmm };

  /// Reads up to the header.
  explicit Sheet(Lines& lines);

  [[nodiscard]] Dialect dialect() const { return dialect_; }
  /// Moves to the next row that is not blank, a comment, or the header again. False at the end.
  bool next();
  /// Where the row begins.
  [[nodiscard]] std::uint64_t line() const { return line_; }
  [[nodiscard]] bool has(Column column) const { return columns_[column].has_value(); }
  [[nodiscard]] const char* name(Column column) const;
  [[nodiscard]] const std::string& cell(Column column) const;
  /// Nullopt for an empty cell.
  [[nodiscard]] std::optional<std::uint64_t> number(Column column) const;
  [[noreturn]] void fail(const std::string& cause) const { lines_.fail(line_, cause); }

 private:
  bool read_header();

  Lines& lines_;
  Dialect dialect_ = Dialect::oarlock;
  char separator_ = ',';
  std::vector<std::string> header_;
  std::array<std::optional<std::size_t>, column_count> columns_;
  std::uint64_t line_ = 0;
  std::string text_;
  std::vector<std::string> cells_;
};

[[nodiscard]] std::string lowered(std::string text);

}  // namespace oarlock::replay
