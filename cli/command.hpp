#pragma once

#include <string>

#include "arguments.hpp"
#include "json.hpp"
#include "parser.hpp"

namespace oarlock::cli {

/// A command's result in both forms. The one that the user asked for is printed.
struct Report {
  std::string text;
  Json json;
  bool failed = false;  ///< Gives exit status 1.
  bool silent = false;  ///< Another rank prints it.
};

/// To add one, declare a function below that returns it, and list that in main.cpp. An Error from
/// `run` is printed; invalid_argument and not_found give exit status 2, and the others 1.
struct Command {
  Usage usage;
  Report (*run)(const Arguments& arguments);
  /// Status 1 is the answer "no", so every error gives 2.
  bool fails_only_by_verdict = false;
};

Command info_command();
Command demo_command();
Command check_command();
Command bench_command();
Command cpu_command();
Command replay_command();
Command races_command();

}  // namespace oarlock::cli
