// The CSV that RMM's logging_resource_adaptor writes.
#include <charconv>

#include "replay/recording.hpp"
#include "replay/sheet.hpp"

namespace oarlock::replay {
namespace {

/// RMM has printed these with and without "0x", and null as "0", "0x0" and "(nil)".
std::uint64_t address_in(const Sheet& sheet, Sheet::Column column) {
  const std::string text = lowered(sheet.cell(column));
  if (!sheet.has(column) || text == "(nil)") return 0;
  const std::string_view digits = std::string_view(text).substr(text.starts_with("0x") ? 2 : 0);
  std::uint64_t value = 0;
  const auto [stop, status] = std::from_chars(digits.begin(), digits.end(), value, 16);
  if (status == std::errc{} && stop == digits.end()) return value;
  sheet.fail(sheet.name(column) + (" is " + in_quotes(sheet.cell(column))) +
             "; it must be hexadecimal, such as 0x7f00");
}

}  // namespace

std::vector<Recording> read_rmm_log(Sheet& sheet, Input& input) {
  input.limit(std::uint64_t{2} << 30, "an RMM log");
  std::vector<Recording> recordings(1);
  while (sheet.next()) {
    const std::string action = lowered(sheet.cell(Sheet::op_column));
    if (action != "allocate" && action != "free" && action != "allocate failure") {
      sheet.fail("action is " + in_quotes(sheet.cell(Sheet::op_column)) +
                 "; it must be allocate, free or allocate failure");
    }
    const auto bytes = sheet.number(Sheet::bytes_column);
    if (!bytes) sheet.fail("the row has no size; if the log was cut short, delete the row");
    if (action == "allocate failure") {
      recordings[0].add_failure(*bytes);
      continue;
    }
    const RecordedEvent event{address_in(sheet, Sheet::id_column), *bytes,
                              address_in(sheet, Sheet::stream_column),
                              static_cast<std::uint32_t>(sheet.line()), action == "allocate"};
    // Empty allocations all have the same pointer.
    if (event.bytes != 0) recordings[0].events.push_back(event);
  }
  if (recordings[0].events.empty()) {
    input.fail(0, "the log has no events; RMM writes them only once it is flushed");
  }
  return recordings;
}

}  // namespace oarlock::replay
