#pragma once

#include <sys/socket.h>

#include <csignal>
#include <filesystem>

#include "process/fresh.hpp"

namespace oarlock::test {

struct SocketPair {
  explicit SocketPair(int type = SOCK_STREAM) {
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) != 0) std::abort();
    near = ends[0];
    far = ends[1];
  }
  SocketPair(const SocketPair&) = delete;
  SocketPair& operator=(const SocketPair&) = delete;
  ~SocketPair() {
    close(near);
    close(far);
  }
  void close_far() { close(std::exchange(far, -1)); }

  int near, far;
};

inline void tell(int socket) { send(socket, "!", 1, MSG_NOSIGNAL); }
/// False if the other end has closed.
inline bool hear(int socket) {
  char byte = 0;
  return read(socket, &byte, 1) == 1;
}

/// Another process, at the end of a socket. Make it before this one uses oarlock.
class Peer {
 public:
  explicit Peer(const std::function<void(int)>& body, int type = SOCK_STREAM) : sockets_(type) {
    std::fflush(nullptr);
    process_ = fork();
    if (process_ != 0) {
      sockets_.close_far();
      return;
    }
    alarm(120);
    close(sockets_.near);
    try {
      body(sockets_.far);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "in the peer: %s\n", error.what());
      std::_Exit(99);
    }
    std::exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer() {
    if (process_ != 0) kill();
  }

  [[nodiscard]] int socket() const { return sockets_.near; }
  /// Returns what waitpid says.
  int join() {
    int status = -1;
    waitpid(std::exchange(process_, 0), &status, 0);
    return status;
  }
  void kill() {
    ::kill(process_, SIGKILL);
    join();
  }

 private:
  SocketPair sockets_;
  pid_t process_ = 0;
};

inline std::ptrdiff_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}
inline std::ptrdiff_t open_descriptors() { return entries_in("/proc/self/fd"); }

}  // namespace oarlock::test
