// The only part of the reader that needs nlohmann/json, which is slow to compile.
#include "replay/profiler_json.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <istream>
#include <nlohmann/json.hpp>
#include <utility>

namespace oarlock::replay {
namespace {

/// The profiler does not always write valid JSON: names and paths go in unescaped, and numbers that
/// it lacks as N/A, nan or inf. No field that we read is among those, so this blanks them out.
class MendedJson final : public std::streambuf {
 public:
  explicit MendedJson(Input& input) : input_(input) {}

  /// The parser keeps all that it has read since its last token.
  void note_token() { bytes_since_token_ = 0; }

 private:
  int_type underflow() override {
    for (text_.clear(); text_.empty();) {
      const std::string_view chunk = input_.peek();
      if (chunk.empty()) return traits_type::eof();
      if ((bytes_since_token_ += chunk.size()) > std::size_t{64} << 20) {
        input_.fail(0, "one value is over 64 MiB long; is this a profiler trace?");
      }
      for (const char c : chunk) in_string_ ? add_to_string(c) : add_outside(c);
      input_.skip(chunk.size());
    }
    setg(text_.data(), text_.data(), text_.data() + text_.size());
    return traits_type::to_int_type(text_.front());
  }

  void add_to_string(char c) {
    const bool escaped = std::exchange(after_backslash_, false);
    after_backslash_ = !escaped && c == '\\';
    in_string_ = escaped || c != '"';
    text_ += escaped || c == '\\' || c < ' ' || c > '~' ? '?' : c;
  }

  void add_outside(char c) {
    const bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '/';
    if (letter && word_.size() < 16) return word_.push_back(c);
    if (!word_.empty()) {
      constexpr std::array<std::string_view, 5> missing{"N/A", "nan", "NaN", "inf", "Infinity"};
      if (std::ranges::find(missing, word_) != missing.end()) word_ = "0.5";  // no whole number
      text_ += std::exchange(word_, {});
    }
    in_string_ = c == '"';
    text_ += c;
  }

  Input& input_;
  std::string text_, word_;
  bool in_string_ = false, after_backslash_ = false;
  std::size_t bytes_since_token_ = 0;
};

/// The events are the list `traceEvents`, or the whole file.
class EventFinder final : public nlohmann::json::json_sax_t {
 public:
  EventFinder(Input& input, MendedJson& text, Function<void(const ProfilerEvent&)> visit)
      : input_(input), text_(text), visit_(std::move(visit)) {}

  bool null() override { return take({}); }
  bool boolean(bool /*value*/) override { return take({}); }
  bool binary(binary_t& /*value*/) override { return take({}); }
  bool number_integer(std::int64_t value) override { return take(value); }
  // An address with its top bit set becomes negative, as the profiler mostly writes it.
  bool number_unsigned(std::uint64_t value) override {
    return take(static_cast<std::int64_t>(value));
  }
  bool number_float(double /*value*/, const std::string& digits) override {
    return take_digits(digits);
  }
  bool string(std::string& value) override {
    if (events_depth_ != 0 && depth_ == events_depth_ + 1 && key_ == "name") name_ = value;
    return take_digits(value);
  }
  bool key(std::string& name) override {
    key_ = name;
    return true;
  }

  bool start_array(std::size_t /*size*/) override {
    if (depth_ == 0 || (depth_ == 1 && events_depth_ == 0 && key_ == "traceEvents")) {
      events_depth_ = depth_ + 1;
    }
    return descend();
  }
  bool end_array() override {
    if (depth_-- == events_depth_) events_depth_ = 0;
    return true;
  }
  bool start_object(std::size_t /*size*/) override {
    if (events_depth_ != 0 && depth_ == events_depth_) {
      ++place_;
      name_.clear();
      fields_ = {};
    }
    if (depth_ == events_depth_ + 1) in_args_ = key_ == "args";
    return descend();
  }
  bool end_object() override {
    if (--depth_ == events_depth_ + 1) in_args_ = false;
    if (events_depth_ != 0 && depth_ == events_depth_) finish_event();
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    std::string cause = error.what();
    cause = cause.substr(cause.find("] ") + 2);
    input_.fail(0, "the JSON is damaged or cut short (" +
                       cause.substr(0, cause.find("; last read")).substr(0, 200) +
                       "); export or copy it again");
  }

 private:
  enum Field { time, bytes, device_type, device_id, address, allocated, reserved, field_count };
  static constexpr std::array<std::string_view, field_count> field_names{
      "ts", "Bytes", "Device Type", "Device Id", "Addr", "Total Allocated", "Total Reserved"};
  struct Value {
    bool given = false;
    std::optional<long double> number;  // holds any 64-bit integer
  };

  bool descend() {
    take({});
    key_.clear();
    if (++depth_ > 1000) input_.fail(0, "the JSON is nested over 1000 deep; is this a trace?");
    return true;
  }

  /// Null unless the value that comes next is one that we read.
  Value* field() {
    text_.note_token();
    if (events_depth_ == 0) return nullptr;
    if (depth_ == events_depth_ + 1) return key_ == field_names[time] ? &fields_[time] : nullptr;
    if (depth_ != events_depth_ + 2 || !in_args_) return nullptr;
    const auto* found = std::find(field_names.begin() + 1, field_names.end(), key_);
    return found != field_names.end() ? &fields_[found - field_names.begin()] : nullptr;
  }

  bool take(std::optional<std::int64_t> number) {
    if (Value* value = field()) *value = {true, number};
    return true;
  }

  bool take_digits(const std::string& digits) {
    if (Value* value = field()) {
      char* end = nullptr;
      const long double number = std::strtold(digits.c_str(), &end);
      *value = {true, std::nullopt};
      if (!digits.empty() && *end == '\0' && std::isfinite(number)) value->number = number;
    }
    return true;
  }

  [[nodiscard]] std::optional<std::int64_t> whole(Field which) const {
    const auto& [given, number] = fields_[which];
    if (!given) return std::nullopt;
    if (!number || std::floor(*number) != *number || std::fabs(*number) >= 0x1p63L) {
      input_.fail(place_, '"' + std::string(field_names[which]) + "\" is not a whole number");
    }
    return static_cast<std::int64_t>(*number);
  }

  void finish_event() {
    const bool failed = name_ == "[OutOfMemory]";
    if (name_ != "[memory]" && !failed) return;
    for (const Field needed : {time, bytes, device_type}) {
      if (fields_[needed].number) continue;
      input_.fail(place_,
                  "the memory event has no number for \"" + std::string(field_names[needed]) + '"');
    }
    visit_({.time = fields_[time].number.value_or(0),
            .bytes = whole(bytes).value_or(0),
            .device_type = whole(device_type).value_or(0),
            .device_id = whole(device_id).value_or(0),
            .address = whole(address),
            .total_allocated = whole(allocated),
            .total_reserved = whole(reserved),
            .place = place_,
            .failed = failed});
  }

  Input& input_;
  MendedJson& text_;
  Function<void(const ProfilerEvent&)> visit_;
  int depth_ = 0, events_depth_ = 0;  // the second is 0 outside the list of events
  bool in_args_ = false;
  std::uint32_t place_ = 0;
  std::string key_, name_;
  std::array<Value, field_count> fields_{};
};

}  // namespace

void for_each_memory_event(Input& input, Function<void(const ProfilerEvent&)> visit) {
  MendedJson text(input);
  EventFinder finder(input, text, std::move(visit));
  std::istream stream(&text);
  nlohmann::json::sax_parse(stream, &finder);
}

}  // namespace oarlock::replay
