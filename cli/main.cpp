#include <algorithm>
#include <cstdio>
#include <exception>
#include <vector>

#include <oarlock/error.hpp>
#include <oarlock/types.hpp>

#include "command.hpp"
#include "output.hpp"
#include "text.hpp"

namespace oarlock::cli {
namespace {

std::vector<Command> all_commands() {
  return {
      info_command(), demo_command(),   check_command(), bench_command(),
      cpu_command(),  replay_command(), races_command(),
  };
}

enum ExitStatus : int { exit_done = 0, exit_failed = 1, exit_bad_input = 2 };

ExitStatus print(const Output& output, const std::string& text, ExitStatus status,
                 ExitStatus on_error = exit_failed) {
  return output.write(text) ? status : on_error;
}

ExitStatus complain(const Output& output, const Error& error, bool json,
                    ExitStatus on_error = exit_failed) {
  const bool bad_input =
      error.code() == ErrorCode::invalid_argument || error.code() == ErrorCode::not_found;
  std::fprintf(stderr, "oarlock: %s\n", printable(error.what()).c_str());
  const Json details = Json::object({{"code", to_string(error.code())}, {"message", error.what()}});
  return print(output, json ? Json::object({{"error", details}}).text() + "\n" : "",
               bad_input ? exit_bad_input : on_error, on_error);
}

ExitStatus run_command_line(int count, const char* const* words) {
  const std::vector<Command> commands = all_commands();
  std::vector<Usage> usages(commands.size());
  std::ranges::transform(commands, usages.begin(), &Command::usage);
  const CommandLine line =
      parse_command_line(count, words, usages, "oarlock " + to_string(version()));
  const Output output(/*exclusive=*/line.json);
  if (!line.mistake.empty())
    return complain(output, {ErrorCode::invalid_argument, line.mistake}, line.json);
  if (line.command.empty()) return print(output, line.answer, exit_done);

  const auto chosen = std::ranges::find(usages, line.command, &Usage::name) - usages.begin();
  const ExitStatus on_error = commands[chosen].fails_only_by_verdict ? exit_bad_input : exit_failed;
  try {
    const Report report = commands[chosen].run(Arguments(line.values, line.rest));
    if (report.silent) return exit_done;
    return print(output, line.json ? report.json.text() + "\n" : printable(report.text),
                 report.failed ? exit_failed : exit_done, on_error);
  } catch (const Error& error) {
    return complain(output, error, line.json, on_error);
  } catch (const std::bad_alloc&) {
    return complain(output, {ErrorCode::out_of_memory, "the host is out of memory"}, line.json,
                    on_error);
  } catch (const std::exception& error) {
    return complain(output, {ErrorCode::task_failed, error.what()}, line.json, on_error);
  }
}

}  // namespace
}  // namespace oarlock::cli

int main(int count, char** words) { return oarlock::cli::run_command_line(count, words); }
