#pragma once

#include <atomic>
#include <cstdint>
#include <new>

#include "base/exit.hpp"
#include "base/reserve.hpp"

namespace oarlock::base {

namespace process_state {
inline std::atomic<std::uint32_t> fork_generation{0};
}  // namespace process_state

/// One higher in a forked child than in its parent.
inline std::uint32_t fork_generation() noexcept {
  return process_state::fork_generation.load(std::memory_order_relaxed);
}

/// A T that is made on first use, never destroyed, and made afresh in a forked child, where the
/// parent's may hold locks and threads that no longer exist. Declare it `constinit`. Racing first
/// uses may each construct a T, of which one is kept.
template <class T>
class PerProcess {
 public:
  T& operator*() {
    Slot* slot = slot_.load(std::memory_order_acquire);
    if (slot != nullptr && slot->generation == fork_generation()) return slot->value;
    return make(slot);
  }
  T* operator->() { return &**this; }

 private:
  struct Slot {
    std::uint32_t generation;
    Slot* inherited;  // stays reachable, for leak checkers
    T value{};
  };

  [[gnu::noinline]] T& make(Slot* slot) {
    const MustNotFail first_use_may_be_anywhere;
    auto* fresh = ::new (allocate(sizeof(Slot), alignof(Slot))) Slot{fork_generation(), slot};
    if (slot_.compare_exchange_strong(slot, fresh)) return fresh->value;
    fresh->~Slot();
    deallocate(fresh, sizeof(Slot), alignof(Slot));
    return slot->value;
  }

  std::atomic<Slot*> slot_{nullptr};
};

}  // namespace oarlock::base
