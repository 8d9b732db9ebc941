#include "parser.hpp"

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>

namespace oarlock::cli {
namespace {

constexpr const char* help_help = "Print this help message and exit";
constexpr const char* json_help = "Print JSON, for programs";

bool is_positional(const Option& option) { return !option.name.starts_with('-'); }

std::string help_row(const std::string& name, const std::string& help) {
  constexpr std::size_t column = 28;
  return "  " + name + std::string(column - std::min(name.size(), column - 1), ' ') + help + "\n";
}

std::string help_for(const std::vector<Usage>& commands) {
  std::string text =
      "Inspect, test and measure this machine's compute devices.\n"
      "Usage: oarlock [OPTIONS] COMMAND\n\nOptions:\n" +
      help_row("-h,--help", help_help) + help_row("--version", "Print the version and exit") +
      help_row("--json", json_help) + "\nCommands:\n";
  for (const Usage& usage : commands) text += help_row(usage.name, usage.summary);
  return text + "\nExit status: 0 done, 1 failed, 2 bad usage or input.\n";
}

std::string help_for(const Usage& usage) {
  std::string names, arguments, options;
  for (const Option& option : usage.options) {
    if (is_positional(option)) names += " " + option.name;
    (is_positional(option) ? arguments : options) +=
        help_row(option.name + " " + option.value, option.help);
  }
  if (!usage.rest.empty()) names += " [" + usage.rest + "]";
  return usage.summary + "\nUsage: oarlock " + usage.name + " [OPTIONS]" + names + "\n" +
         (arguments.empty() ? "" : "\nArguments:\n" + arguments) + "\nOptions:\n" +
         help_row("-h,--help", help_help) + options +
         (usage.rest.empty() ? help_row("--json", json_help) : "");
}

class Parser {
 public:
  Parser(std::span<const char* const> words, const std::vector<Usage>& commands)
      : left_(words), commands_(commands) {}

  // It goes on after a mistake, since --help and --json count wherever they are.
  CommandLine parse(const std::string& version) {
    bool wants_help = false, wants_version = false, only_positionals = false;
    while (!left_.empty()) {
      const std::string word = take();
      if (usage_ != nullptr && !usage_->rest.empty() && next_positional() == nullptr) {
        line_.rest.push_back(word);
      } else if (only_positionals || word == "-" || !word.starts_with('-')) {
        take_positional(word);
      } else if (word == "--") {
        only_positionals = true;
      } else if (word == "-h" || word == "--help") {
        wants_help = true;
      } else if (word == "--json") {
        line_.json = true;
      } else if (word == "--version" && usage_ == nullptr) {
        wants_version = true;
      } else {
        take_option(word);
      }
    }
    if (wants_version) return {.answer = version + "\n"};
    if (wants_help) return {.answer = usage_ != nullptr ? help_for(*usage_) : help_for(commands_)};
    if (usage_ == nullptr) note("name a command");
    if (const Option* missing = next_positional()) note(missing->name + " is required");
    if (line_.json && usage_ != nullptr && !usage_->rest.empty())
      note(usage_->name + " prints no JSON");
    if (line_.mistake.empty()) line_.command = usage_->name;
    return line_;
  }

 private:
  std::string take() {
    const char* word = left_.front();
    left_ = left_.subspan(1);
    return word;
  }

  template <class Wanted>
  [[nodiscard]] const Option* find(Wanted wanted) const {
    if (usage_ == nullptr) return nullptr;
    const auto found = std::ranges::find_if(usage_->options, wanted);
    return found != usage_->options.end() ? &*found : nullptr;
  }

  [[nodiscard]] const Option* next_positional() const {
    return find(
        [&](const Option& one) { return is_positional(one) && !line_.values.contains(one.name); });
  }

  void take_positional(const std::string& word) {
    if (usage_ == nullptr) {
      const auto found = std::ranges::find(commands_, word, &Usage::name);
      if (found == commands_.end()) return note(word + " is not a command");
      usage_ = &*found;
    } else if (const Option* option = next_positional()) {
      line_.values[option->name] = word;
    } else {
      note(word + " was not expected");
    }
  }

  void take_option(const std::string& word) {
    const std::string name = word.substr(0, word.find('='));
    const Option* option = find([&](const Option& one) { return one.name == name; });
    if (option == nullptr) return note(word + " is not an option");
    std::optional<std::string> value;
    if (name != word) value = word.substr(name.size() + 1);
    if (option->value.empty()) {
      if (value) note(name + " takes no value");
      line_.values[name];
      return;
    }
    if (!value && !left_.empty() && !std::string_view(left_.front()).starts_with("--"))
      value = take();
    if (!value) return note(name + " needs its " + option->value);
    if (!line_.values.emplace(name, *value).second) note(name + " is given twice");
  }

  void note(const std::string& mistake) {
    if (!line_.mistake.empty()) return;
    line_.mistake = mistake;
    if (usage_ == nullptr) {
      for (const Usage& usage : commands_) {
        line_.mistake += (&usage == commands_.data() ? "; the commands are " : ", ") + usage.name;
      }
    }
    line_.mistake += "; see `oarlock " + (usage_ != nullptr ? usage_->name + " " : "") + "--help`";
  }

  std::span<const char* const> left_;
  const std::vector<Usage>& commands_;
  const Usage* usage_ = nullptr;
  CommandLine line_;
};

}  // namespace

CommandLine parse_command_line(int count, const char* const* words,
                               const std::vector<Usage>& commands, const std::string& version) {
  return Parser(std::span(words, count).subspan(std::min(count, 1)), commands).parse(version);
}

}  // namespace oarlock::cli
