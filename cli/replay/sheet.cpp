#include "replay/sheet.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

#include "replay/csv.hpp"

namespace oarlock::replay {
namespace {

/// By dialect, then by column.
constexpr std::array<std::array<const char*, Sheet::column_count>, 2> column_names{
    {{"op", "id", "bytes", "stream"}, {"action", "pointer", "size", "stream"}}};
constexpr std::string_view separators = ",;\t| ";

bool is_operation(const std::string& cell) {
  const std::string word = lowered(cell);
  return word == "alloc" || word == "allocate" || word == "free";
}

/// A row whose first cell is a spreadsheet's error starts like one, yet holds an event.
bool is_comment(std::string_view line) {
  constexpr std::array errors{"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"};
  return line.starts_with('#') &&
         std::ranges::none_of(errors, [&](const char* error) { return line.starts_with(error); });
}

}  // namespace

std::string lowered(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

Sheet::Sheet(Lines& lines) : lines_(lines) {
  const std::string wanted =
      "a trace needs a header such as op,id,bytes,stream, and an RMM log "
      "Thread,Time,Action,Pointer,Size,Stream";
  std::uint64_t titles = 0, nearest_line = 0;
  std::string nearest;  // what is wrong with the row that looks most like a header
  for (; titles < 100 && lines_.append_next(text_); text_.clear()) {
    bool is_event = false;
    for (const char separator : separators) {
      separator_ = separator;
      split_cells(text_, separator, cells_);
      std::ptrdiff_t most_found = 1;
      for (const Dialect dialect : {Dialect::oarlock, Dialect::rmm}) {
        dialect_ = dialect;
        if (read_header()) return;
        const auto found =
            column_count - std::count(columns_.begin(), columns_.end(), std::nullopt);
        if (found <= most_found) continue;
        most_found = found;
        const auto missing = std::find(columns_.begin(), columns_.end(), std::nullopt);
        nearest = std::string("the header has no \"") +
                  name(static_cast<Column>(missing - columns_.begin())) + "\" column";
        nearest_line = lines_.number();
      }
      is_event = is_event || (separator != ' ' && cells_.size() > 2 &&
                              std::any_of(cells_.begin(), cells_.end(), is_operation));
    }
    if (is_event && nearest.empty()) {
      lines_.fail(lines_.number(), "an event comes before any header; " + wanted);
    }
    if (is_event) break;
    if (!cells_.empty() && !text_.starts_with('#')) ++titles;
  }
  if (nearest.empty()) nearest = titles == 0 ? "the file is empty" : "there is no header";
  lines_.fail(nearest_line, nearest + "; " + wanted);
}

bool Sheet::read_header() {
  const auto& names = column_names[static_cast<int>(dialect_)];
  columns_ = {};
  std::string repeated;
  for (std::size_t index = 0; index < cells_.size(); ++index) {
    const auto found = std::find(names.begin(), names.end(), lowered(cells_[index]));
    if (found == names.end()) continue;
    if (std::exchange(columns_[found - names.begin()], index)) repeated = *found;
  }
  if (!has(op_column) || !has(id_column) || !has(bytes_column)) return false;
  if (text_.starts_with('#')) {  // a comment that describes the columns
    columns_ = {};
    return false;
  }
  if (!repeated.empty()) {
    lines_.fail(lines_.number(), "the header has two \"" + repeated + "\" columns; remove one");
  }
  header_ = cells_;
  return true;
}

bool Sheet::next() {
  for (text_.clear(); lines_.append_next(text_); text_.clear()) {
    if (is_comment(text_)) continue;
    line_ = lines_.number();
    while (!split_cells(text_, separator_, cells_)) {
      text_ += ' ';
      if (lines_.number() > line_ + 100 || !lines_.append_next(text_)) {
        fail("a quote is never closed");
      }
    }
    if (cells_.size() > header_.size()) {
      fail("the row has " + std::to_string(cells_.size()) + " cells, but the header has " +
           std::to_string(header_.size()));
    }
    if (!cells_.empty() && cells_ != header_) return true;
  }
  return false;
}

const char* Sheet::name(Column column) const {
  return column_names[static_cast<int>(dialect_)][column];
}

const std::string& Sheet::cell(Column column) const {
  static const std::string none;
  const std::size_t index = columns_[column].value_or(cells_.size());
  return index < cells_.size() ? cells_[index] : none;
}

std::optional<std::uint64_t> Sheet::number(Column column) const {
  const std::string& text = cell(column);
  const auto value = parse_whole_number(text, separator_);
  if (value || text.empty()) return value;
  fail(name(column) + (" is " + in_quotes(text)) +
       "; write a whole number from 0 to 2^64 - 1 in plain digits");
}

}  // namespace oarlock::replay
