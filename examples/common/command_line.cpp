#include "common/command_line.hpp"

#include <getopt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <charconv>
#include <climits>
#include <cstdio>
#include <cstring>
#include <oarlock/error.hpp>

namespace examples {
namespace {

/// Comparing the devices loads every vendor's driver for good, and PoCL's alone takes 60 MiB. So a
/// child process compares them. Nothing if it could not.
std::optional<std::string> best_device_id() {
  int ends[2];
  if (pipe(ends) != 0) return std::nullopt;
  const pid_t child = fork();
  if (child == 0) {
    try {
      const std::string_view id = oarlock::default_device().id();
      _exit(write(ends[1], id.data(), id.size()) < 0 ? 1 : 0);
    } catch (...) {
      _exit(1);
    }
  }
  close(ends[1]);
  char id[PIPE_BUF];
  const ssize_t length = read(ends[0], id, sizeof id);
  close(ends[0]);
  if (child > 0) waitpid(child, nullptr, 0);
  return length > 0 ? std::optional(std::string(id, length)) : std::nullopt;
}

}  // namespace

void parse_options(int count, char** words, CommonOptions& into, std::vector<Option> own) {
  own.insert(
      own.end(),
      {{"prompt", true, [&](const char* text) { into.prompt = text; }},
       {"tokens", true, [&](const char* text) { into.tokens = count_in("--tokens", text); }},
       {"device", true, [&](const char* text) { into.device = text; }},
       {"threads", true, [&](const char* text) { into.threads = count_in("--threads", text); }},
       {"model", true, [&](const char* text) { into.model = text; }},
       {"random-weights", false, [&](const char*) { into.random_weights = true; }},
       {"ids", false, [&](const char*) { into.ids = true; }},
       {"help", false, [&](const char*) { into.help = true; }}});
  constexpr int first = 256;  // past every letter
  std::vector<option> known(own.size() + 1);
  for (std::size_t index = 0; index < own.size(); ++index) {
    known[index] = {own[index].name, own[index].takes_value ? required_argument : no_argument,
                    nullptr, first + static_cast<int>(index)};
  }
  for (int found = 0; (found = getopt_long(count, words, "h", known.data(), nullptr)) != -1;) {
    require(found != '?', "--help lists the options");  // getopt has said what is wrong
    (found == 'h' ? own.back() : own[found - first]).apply(optarg);
  }
  if (optind < count) {
    throw BadInput('"' + std::string(words[optind]) +
                   "\" is no option; quote the text of --prompt");
  }
  require(into.help || into.random_weights != into.model.has_value(),
          "give either --model FOLDER or --random-weights");
}

int count_in(const std::string& flag, std::string_view text) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error == std::errc{} && end == text.end() && count >= 0) return count;
  throw BadInput(flag + " takes a whole number from 0 up, not \"" + std::string(text) + '"');
}

oarlock::Device choose_device(const CommonOptions& options) {
  const std::optional<std::string> id = options.device ? options.device : best_device_id();
  try {
    return id ? oarlock::Device(*id) : oarlock::default_device();
  } catch (const oarlock::Error& error) {
    throw BadInput(error.what());
  }
}

bool runs_host_kernels(oarlock::Device device) {
  const std::string_view backend = device.backend();
  if (backend == "cpu" || backend == "sim") return true;
  if (backend == "cuda" || backend == "opencl") return false;
  throw BadInput("there are no kernels for " + std::string(device.id()) +
                 "; give --device cpu, sim, opencl or cuda");
}

void check_length(std::size_t prompt, int tokens, int context) {
  using std::to_string;
  const std::int64_t room = context - static_cast<std::int64_t>(prompt);
  if (tokens <= room) return;
  throw BadInput("the prompt has " + to_string(prompt) + " tokens and --tokens is " +
                 to_string(tokens) + ", but the model's context length is " + to_string(context) +
                 "; shorten the prompt" +
                 (room > 0 ? ", or give --tokens " + to_string(room) : ""));
}

void print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::runtime_error(std::string("cannot write the text: ") + std::strerror(errno));
  }
}

std::string numbers_of(const std::vector<int>& ids) {
  std::string numbers;
  for (const int id : ids) numbers += (numbers.empty() ? "" : " ") + std::to_string(id);
  return numbers;
}

int exit_status_of(const char* program, const std::function<void()>& body) {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", program, error.what());
    return dynamic_cast<const BadInput*>(&error) != nullptr ? 2 : 1;
  }
}

}  // namespace examples
