// Locks with ranks. A thread takes them in rising order, so no two threads can each hold one that
// the other wants. Builds with assertions check that at every lock, whether or not it is contended.
#pragma once

#include <array>
#include <condition_variable>
#include <mutex>
#include <type_traits>
#include <utility>

#include "base/assert.hpp"
#include "base/held_log.hpp"
#include "base/spin_lock.hpp"

namespace oarlock::base {

/// Outermost first. docs/architecture.md says what each guards.
enum class Rank : int {
  // These may be held around a driver call, and hold the log back meanwhile.
  collective_order,
  settings,
  adoption,
  work,
  device,
  pool_creation,
  reaping,
  pinning,
  formation,
  communicator_end,
  communicator_call,
  staged_copy,
  trace,
  team,
  mpi,
  mapping,
  // These may not: a driver call that finds its device lost takes every stream's lock.
  stream,
  graph,
  reservation,
  pool_attach,
  heap,
  lane,
  checker,
  stranded,
  recording,
  /// Guards a few fields, and calls nothing that locks but to drop an event or a cached block.
  fields,
  events,
  free_list,
};

/// The ranked locks that the calling thread holds. Empty in a build without assertions.
class HeldLocks {
 public:
  static void check_order(Rank rank, const void* lock, bool recursive) noexcept {
    if (recursive && has(rank, lock)) return;
    // A heap's lock comes before its lanes', so their own order does not matter. An enqueue on an
    // adopted stream may run a task that enqueues on another communicator.
    const bool several = rank == Rank::lane || rank == Rank::collective_order;
    const int above = highest();
    if (above < index(rank) + (several ? 1 : 0)) return;
    std::fprintf(stderr, "oarlock: a lock of rank %d is taken under one of rank %d\n", index(rank),
                 above);
    assertion_failed("locks are taken in the order of base::Rank", __FILE__, __LINE__);
  }
  static void add(Rank rank, const void* lock) noexcept {
    ++held[index(rank)].count;
    held[index(rank)].latest = lock;
  }
  static void remove(Rank rank) noexcept { --held[index(rank)].count; }

  [[nodiscard]] static bool has(Rank rank, const void* lock) noexcept {
    return held[index(rank)].count > 0 && held[index(rank)].latest == lock;
  }
  /// Whether it holds none of this rank or a later one.
  [[nodiscard]] static bool none_from(Rank rank) noexcept { return highest() < index(rank); }
  [[nodiscard]] static bool none() noexcept { return highest() < 0; }

 private:
  struct Held {
    int count;
    const void* latest;
  };
  using All = std::array<Held, static_cast<int>(Rank::free_list) + 1>;

  static constexpr int index(Rank rank) noexcept { return static_cast<int>(rank); }
  static int highest() noexcept {
    int rank = index(Rank::free_list);
    for (const Held* all = held.data(); rank >= 0 && all[rank].count == 0;) --rank;
    return rank;
  }

  static inline constinit thread_local All held{};
};

template <Rank rank, class Plain>
class Ranked {
 public:
  void lock() noexcept {
    if constexpr (asserting) {
      HeldLocks::check_order(rank, this, std::is_same_v<Plain, std::recursive_mutex>);
    }
    plain_.lock();
    if constexpr (holds_log) HeldLog::begin();
    if constexpr (asserting) HeldLocks::add(rank, this);
  }
  /// Cannot deadlock, so any order will do.
  bool try_lock() noexcept {
    if (!plain_.try_lock()) return false;
    if constexpr (holds_log) HeldLog::begin();
    if constexpr (asserting) HeldLocks::add(rank, this);
    return true;
  }
  void unlock() noexcept {
    if constexpr (asserting) HeldLocks::remove(rank);
    plain_.unlock();
    if constexpr (holds_log) HeldLog::end();
  }
  /// For assertions only.
  [[nodiscard]] bool held() const noexcept { return HeldLocks::has(rank, this); }

  /// Lends the held mutex to `wait`, in the form that std::condition_variable needs.
  template <class Wait>
  void lend(Wait wait) noexcept {
    std::unique_lock lock(plain_, std::adopt_lock);
    wait(lock);
    lock.release();
  }

 private:
  static constexpr bool holds_log = rank < Rank::stream;

  Plain plain_;
};

template <Rank rank>
using Mutex = Ranked<rank, std::mutex>;
template <Rank rank>
using RecursiveMutex = Ranked<rank, std::recursive_mutex>;
template <Rank rank>
using SpinMutex = Ranked<rank, SpinLock>;

}  // namespace oarlock::base
