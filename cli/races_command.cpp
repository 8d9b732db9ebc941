// `oarlock races` is Python's work. The pip package's command says how to start that.
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include <oarlock/error.hpp>

#include "command.hpp"

namespace oarlock::cli {
namespace {

Report run_races(const Arguments& arguments) {
  const char* python = std::getenv("_OARLOCK_PYTHON");
  const char* runner = std::getenv("_OARLOCK_RACES");
  if (python == nullptr || runner == nullptr) {
    throw Error(ErrorCode::not_found,
                "races runs the script in Python, so it needs oarlock's pip package; install that "
                "beside PyTorch, and run `python -m oarlock races SCRIPT`");
  }
  std::vector<std::string> words{python, runner, *arguments.text("SCRIPT")};
  words.insert(words.end(), arguments.rest().begin(), arguments.rest().end());
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  ::execv(python, pointers.data());
  throw Error(ErrorCode::not_found,
              "cannot start " + words[0] + ": " + std::generic_category().message(errno));
}

}  // namespace

Command races_command() {
  return {{"races",
           "Find the stream races of a PyTorch script for CUDA, with no GPU",
           {{"SCRIPT", "",
             "Run as by python; a race gives status 1, and otherwise it is the script's"}},
           "ARGUMENTS"},
          run_races};
}

}  // namespace oarlock::cli
