// Which signals the library's threads block.
//
// A process that user code starts inherits its thread's mask, so a thread that runs user code must
// block only what the program blocks. But the program may block a signal later, to await it with
// sigwait, so a thread that sleeps blocks all. Each change is a system call, and so is made only
// where a thread wakes or sleeps, which takes one anyway.
#pragma once

#include <cstdint>

namespace oarlock::base {

/// For a thread that wakes or starts one of ours. Does nothing if it is ours itself.
void note_program_signals() noexcept;
/// Before user code. Free unless the thread is ours, and has slept or the mask has changed.
void adopt_program_signals() noexcept;
/// For one of our threads, before it sleeps.
void block_signals() noexcept;

/// Around starting one of our threads, which inherits a mask that blocks all.
class SignalsBlocked {
 public:
  SignalsBlocked() noexcept;
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked();

  /// The new thread's first call.
  static void inherited() noexcept;

 private:
  std::uint64_t before_;
};

}  // namespace oarlock::base
