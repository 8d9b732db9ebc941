#pragma once

#include <map>
#include <string>
#include <vector>

namespace oarlock::cli {

struct Option {
  std::string name;   ///< "--device"; one without dashes, "TRACE", is a required positional.
  std::string value;  ///< What the help calls its value; empty for a flag or a positional.
  std::string help;
};

struct Usage {
  std::string name, summary;
  std::vector<Option> options;
  /// What the help calls the words after the last positional, which are then passed on unread.
  std::string rest{};
};

struct CommandLine {
  std::string command{};  ///< Empty when there is nothing to run.
  std::map<std::string, std::string> values{};
  std::vector<std::string> rest{};
  bool json = false;
  std::string answer{};   ///< To --help or --version.
  std::string mistake{};  ///< What is wrong with the line, if anything.
};

[[nodiscard]] CommandLine parse_command_line(int count, const char* const* words,
                                             const std::vector<Usage>& commands,
                                             const std::string& version);

}  // namespace oarlock::cli
