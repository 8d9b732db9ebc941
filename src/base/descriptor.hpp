#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <system_error>
#include <utility>

#include "base/format.hpp"

namespace oarlock::base {

/// Owns a file descriptor, or -1.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) noexcept : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    const Descriptor old(std::exchange(number_, other.release()));
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  explicit operator bool() const noexcept { return number_ >= 0; }
  [[nodiscard]] int get() const noexcept { return number_; }
  int release() noexcept { return std::exchange(number_, -1); }
  /// For one that another library opened.
  void close_on_exec() const noexcept { ::fcntl(number_, F_SETFD, FD_CLOEXEC); }

 private:
  int number_;
};

/// "cannot `action`: the system's reason". Running short of anything is ErrorCode::out_of_memory,
/// and the rest is the caller's mistake.
[[noreturn]] inline void fail_in_system(std::string_view action, int reason = errno) {
  const bool no_descriptors = reason == EMFILE || reason == ENFILE || reason == ETOOMANYREFS;
  const bool ran_short =
      no_descriptors || reason == ENOMEM || reason == ENOBUFS || reason == ENOSPC;
  throw Error(
      ran_short ? ErrorCode::out_of_memory : ErrorCode::invalid_argument,
      format("cannot {}: {}{}", action, std::generic_category().message(reason),
             no_descriptors ? "; drop tickets, shared buffers or events, or raise ulimit -n" : ""),
      reason);
}

}  // namespace oarlock::base
