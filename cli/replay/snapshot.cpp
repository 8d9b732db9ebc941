// PyTorch's memory snapshots are pickles, so a Python process reads them for us. The pip package's
// command says how to start it; python/oarlock/_snapshot.py describes what it answers.
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <sstream>
#include <system_error>
#include <utility>

#include <oarlock/error.hpp>

#include "replay/recording.hpp"

namespace oarlock::replay {
namespace {

[[noreturn]] void fail_to_read(const std::string& cause) {
  throw Error(ErrorCode::task_failed, "no verdict: Python could not read the snapshot: " + cause);
}

/// A process whose standard input and output are one socket, which unlike a pipe raises no signal.
class Unpickler {
 public:
  Unpickler(std::string python, std::string script) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      fail_to_read(std::generic_category().message(errno));
    }
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    std::string isolated = "-IS";
    const std::array<char*, 4> words{python.data(), isolated.data(), script.data(), nullptr};
    const int error = ::posix_spawn(&process_, words[0], &actions, nullptr, words.data(), environ);
    ::posix_spawn_file_actions_destroy(&actions);
    ::close(ends[1]);
    socket_ = ends[0];
    if (error == 0) return;
    ::close(socket_);
    fail_to_read("cannot start " + python + ": " + std::generic_category().message(error));
  }
  Unpickler(const Unpickler&) = delete;
  Unpickler& operator=(const Unpickler&) = delete;
  ~Unpickler() {
    ::close(socket_);
    ::kill(process_, SIGKILL);
    ::waitpid(process_, nullptr, 0);
  }

  /// Stops early if the process does.
  void send(Input& input) const {
    for (std::string_view chunk; !(chunk = input.peek()).empty();) {
      const ssize_t sent = ::send(socket_, chunk.data(), chunk.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR) break;
      if (sent > 0) input.skip(sent);
    }
    ::shutdown(socket_, SHUT_WR);
  }

  [[nodiscard]] std::string answer() const {
    std::string text;
    std::array<char, 1 << 16> chunk{};
    for (ssize_t count = 0; (count = ::read(socket_, chunk.data(), chunk.size())) != 0;) {
      if (count < 0 && errno != EINTR) break;
      if (count > 0) text.append(chunk.data(), count);
    }
    return text;
  }

 private:
  pid_t process_ = 0;
  int socket_ = -1;
};

std::vector<Recording> parse_answer(std::string answer, const Input& input) {
  std::vector<Recording> recordings;
  std::istringstream words(std::move(answer));
  for (std::string word; words >> word;) {
    if (word == "end") return recordings;
    if (word == "refused" || word == "failed") {
      std::string cause;
      std::getline(words >> std::ws, cause);
      word == "refused" ? input.fail(0, cause) : fail_to_read(cause);
    }
    if (word == "device" || recordings.empty()) recordings.push_back({.may_have_gaps = true});
    Recording& recording = recordings.back();
    RecordedEvent event{.allocates = word != "free"};
    if (word == "device") {
      words >> recording.device;
    } else if (word == "reserved") {
      words >> recording.peak_reserved_bytes.emplace();
    } else if (words >> event.address >> event.bytes >> event.stream >> event.place) {
      if (word == "oom") recording.add_failure(event.bytes);
      if (word == "held") recording.held_at_end.push_back(event);
      if (word == "alloc" || word == "free") recording.events.push_back(event);
    }
  }
  fail_to_read("it ended early; the file is damaged, or this machine has too little memory");
}

}  // namespace

std::vector<Recording> read_snapshot(Input& input) {
  input.unit = "event";
  input.limit(std::uint64_t{2} << 30, "a snapshot");
  const char* python = std::getenv("_OARLOCK_PYTHON");
  const char* script = std::getenv("_OARLOCK_SNAPSHOT_READER");
  if (python == nullptr || script == nullptr) {
    input.fail(0,
               "this is a Python pickle, as PyTorch's memory snapshots are, and only the command "
               "of oarlock's pip package reads those; install that, and run "
               "`python -m oarlock replay`");
  }
  const Unpickler unpickler(python, script);
  unpickler.send(input);
  return parse_answer(unpickler.answer(), input);
}

}  // namespace oarlock::replay
