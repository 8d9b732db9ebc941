#pragma once

#include <string_view>

#include <oarlock/log.hpp>

namespace oarlock::base {

/// Keeps the thread's messages back until the outermost one ends, because the log handler is user
/// code and may call anything. Every ranked lock that may be held around a driver call is one, and
/// so is each driver call, since a backend has locks of its own.
class HeldLog {
 public:
  HeldLog() noexcept { begin(); }
  HeldLog(const HeldLog&) = delete;
  HeldLog& operator=(const HeldLog&) = delete;
  ~HeldLog() { end(); }

  static void begin() noexcept { ++state.depth; }
  static void end() noexcept {
    if (State& mine = state; --mine.depth == 0 && mine.latest != nullptr) release();
  }
  /// Keeps a copy of the message, unless nothing is being held back.
  static bool keep(LogLevel level, std::string_view text);

 private:
  struct Message;
  struct State {
    int depth;
    Message* latest;
  };

  static void release() noexcept;

  static inline constinit thread_local State state{};
};

}  // namespace oarlock::base
