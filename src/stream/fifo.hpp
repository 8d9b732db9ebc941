#pragma once

#include "command/equipment.hpp"
#include "device/workers.hpp"
#include "diagnostics/trace.hpp"
#include "stream/monitor.hpp"

namespace oarlock::detail {

/// The entries that a stream has yet to issue, and who issues them.
///
/// One thread at a time is the issuer. It is the caller if the FIFO was empty and the command needs
/// no waiting, which is the fast path. Otherwise it is a worker, or a thread that waits anyway.
class Fifo final : public Listener, public Job {
 public:
  enum class Issuer {
    none,     ///< The FIFO is empty.
    wanted,   ///< Anyone may take it. A worker is on its way, unless the stream is seeded.
    running,  ///< A thread is issuing, with the lock released.
    parked,   ///< The head waits for wake(), and holds no thread.
  };

  explicit Fifo(LiveStream& stream) noexcept : stream_(stream) {}

  /// Has a parked head tried again.
  void wake() noexcept override;

  // Hold the lock for the rest.

  [[nodiscard]] Issuer issuer() const noexcept { return issuer_; }
  [[nodiscard]] const Entry& head() const noexcept { return *head_; }
  /// Every tick up to this one has left the FIFO.
  [[nodiscard]] order::Tick issued() const noexcept;

  [[nodiscard]] bool may_ask_for_workspace() const noexcept { return last_asker_ > issued(); }

  /// Adds an entry that has its tick. An append must follow before the lock is released.
  void link(EntryPtr&& entry) noexcept;
  /// Links the entry, lets go of the claims, and sees that it is issued. `may_block` lets the
  /// caller do so even if that takes waiting. Returns without the lock.
  void append(EntryPtr&& entry, StreamLock& lock, Claims* claims = nullptr, bool may_block = false);
  /// Becomes the issuer, until `last` has been issued or the head cannot be. No other thread is the
  /// issuer now. Returns without the lock.
  void issue_up_to(order::Tick last, bool may_block, StreamLock& lock, Claims* claims = nullptr);
  /// For a waiter that is about to issue: the worker need not come, and take a core from the work.
  void withdraw_job() noexcept {
    if (posted_ && withdraw(*this)) posted_ = false;
  }
  /// Keeps others from becoming the issuer, for a thread that is about to call issue_up_to.
  void reserve() noexcept { issuer_ = Issuer::running; }

  Equipment equipment;  ///< The issuer's alone, so it needs no lock.

 private:
  void run_job() noexcept override;
  void want_issuer(StreamLock& lock);
  Step execute(Entry& entry, bool may_block) noexcept;
  Step attempt(Entry& entry, bool may_block, Trace::Attempt* traced) noexcept;

  LiveStream& stream_;
  // The caller writes these while the issuer reads those above without the lock.
  alignas(64) Entry* head_ = nullptr;
  Entry* tail_ = nullptr;
  order::Tick issued_ = 0;  // while there is an issuer
  order::Tick last_asker_ = 0;  // of the last command that may ask for a workspace
  Issuer issuer_ = Issuer::none;
  bool posted_ = false;  // a worker is on its way
  bool woken_ = false;   // since the running command began
};

}  // namespace oarlock::detail
