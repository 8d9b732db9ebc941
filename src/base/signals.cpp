#include "base/signals.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>
#include <utility>

namespace oarlock::base {
namespace {

using Mask = std::uint64_t;  // the start of a sigset_t: Linux has 64 signals
constexpr std::size_t mask_bytes = std::min(sizeof(Mask), sizeof(sigset_t));

constexpr Mask bit_of(int signal) { return Mask{1} << (signal - 1); }
constexpr Mask all_but_faults =
    ~(bit_of(SIGSEGV) | bit_of(SIGBUS) | bit_of(SIGFPE) | bit_of(SIGILL) | bit_of(SIGABRT) |
      bit_of(SIGTRAP) | bit_of(SIGPROF));

std::atomic<Mask> programs_mask{all_but_faults};

struct OurThread {
  bool is_ours;
  Mask mask;
};
constinit thread_local OurThread this_thread{};

// Returns the mask that the thread had.
Mask change_mask(int how, Mask mask) noexcept {
  sigset_t wanted{}, before{};
  std::memcpy(&wanted, &mask, mask_bytes);
  ::pthread_sigmask(how, &wanted, &before);
  Mask had = 0;
  std::memcpy(&had, &before, mask_bytes);
  return had;
}

void keep_to(Mask mask) noexcept {
  if (std::exchange(this_thread.mask, mask) != mask) change_mask(SIG_SETMASK, mask);
}

}  // namespace

void note_program_signals() noexcept {
  if (!this_thread.is_ours) programs_mask = change_mask(SIG_BLOCK, 0) & all_but_faults;
}

void adopt_program_signals() noexcept {
  if (this_thread.is_ours) keep_to(programs_mask.load(std::memory_order_relaxed));
}

void block_signals() noexcept { keep_to(all_but_faults); }

SignalsBlocked::SignalsBlocked() noexcept : before_(change_mask(SIG_SETMASK, all_but_faults)) {
  if (!this_thread.is_ours) programs_mask = before_ & all_but_faults;
}

SignalsBlocked::~SignalsBlocked() { change_mask(SIG_SETMASK, before_); }

void SignalsBlocked::inherited() noexcept { this_thread = {true, all_but_faults}; }

}  // namespace oarlock::base
