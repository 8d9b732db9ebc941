#include "replay/trace.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

namespace oarlock::replay {
namespace {

using namespace std::string_view_literals;

/// Of a dict or a list, in any of Python's protocols.
bool starts_a_pickle(std::string_view start) {
  if (start.size() > 1 && start[0] == '\x80') return start[1] >= 2 && start[1] < 10;
  return std::ranges::any_of(std::array{"(dp0\n"sv, "(lp0\n"sv, "}q\0"sv, "]q\0"sv},
                             [&](std::string_view mark) { return start.starts_with(mark); });
}

/// A title such as "[run 1]" does not.
bool starts_json(std::string_view start) {
  if (start.starts_with("\xEF\xBB\xBF")) start.remove_prefix(3);
  std::string marks;
  for (const char c : start) {
    if (" \t\r\n"sv.find(c) == std::string_view::npos) marks += c;
    if (marks.size() == 2) break;
  }
  return marks == "{\"" || marks == "{}" || marks == "[{" || marks == "[]";
}

/// Skips the lines of a log or a title that stand before a profiler trace. A cell of a sheet cannot
/// pass for one, since its quotes are doubled.
void skip_to_profile(Input& input) {
  const std::string_view start = input.peek();
  const std::size_t key =
      std::min(start.find("\"schemaVersion\":"), start.find("\"traceEvents\":"));
  const std::size_t line = start.find("\n{");
  if (key != std::string_view::npos && line < key && !starts_json(start)) input.skip(line + 1);
}

void refuse_archives(Input& input) {
  for (const auto& [mark, name] :
       {std::pair("PK\3\4"sv, "a zip archive, such as a workbook or what torch.save writes"),
        std::pair("\xFD\x37zXZ"sv, "packed with xz"), std::pair("BZh91AY"sv, "packed with bzip2"),
        std::pair("\x28\xB5\x2F\xFD"sv, "packed with zstd"),
        std::pair("\x1F\x8B"sv, "gzipped twice")}) {
    if (!input.peek().starts_with(mark)) continue;
    input.fail(0, std::string("the file is ") + name + "; give the recording plain or gzipped");
  }
}

}  // namespace

TraceReader::TraceReader(const TraceFile& file) : lines_(file.path) {
  refuse_archives(lines_);
  if (!starts_a_pickle(lines_.peek())) skip_to_profile(lines_);
  std::vector<Recording> recordings;
  if (starts_a_pickle(lines_.peek())) {
    origin_.format = "PyTorch snapshot";
    recordings = read_snapshot(lines_);
  } else if (starts_json(lines_.peek())) {
    origin_.format = "PyTorch profiler trace";
    recordings = read_profiler_trace(lines_);
  } else if (Sheet sheet(lines_); sheet.dialect() == Sheet::Dialect::rmm) {
    origin_.format = "RMM log";
    recordings = read_rmm_log(sheet, lines_);
  } else if (file.recorded_device.empty()) {
    sheet_.emplace(std::move(sheet));
    return;
  }
  events_ = choose_and_complete(std::move(recordings), file.recorded_device, lines_, origin_);
}

bool TraceReader::next(Row& row) {
  if (sheet_) return next_of(*sheet_, row);
  if (events_.empty()) return false;
  const RecordedEvent& event = events_.front();
  row = {event.place, event.allocates, std::to_string(event.address), event.bytes, event.stream};
  events_.pop_front();
  return true;
}

bool TraceReader::next_of(Sheet& sheet, Row& row) {
  if (!sheet.next()) {
    if (!any_rows_) lines_.fail(0, "the trace has no events; record a run that allocates");
    return false;
  }
  any_rows_ = true;
  row.line = sheet.line();
  const std::string operation = lowered(sheet.cell(Sheet::op_column));
  row.allocates = operation == "alloc";
  if (!row.allocates && operation != "free") {
    sheet.fail("op is " + in_quotes(sheet.cell(Sheet::op_column)) + "; it must be alloc or free");
  }
  row.id = sheet.cell(Sheet::id_column);
  if (row.id.empty()) sheet.fail("the " + operation + " has no id");
  const auto number = [&](Sheet::Column column) {
    const auto value = sheet.number(column);
    if (!value && row.allocates && sheet.has(column)) {
      sheet.fail(std::string("the alloc has no ") + sheet.name(column));
    }
    return value;
  };
  row.bytes = number(Sheet::bytes_column);
  row.stream = number(Sheet::stream_column);
  return true;
}

}  // namespace oarlock::replay
