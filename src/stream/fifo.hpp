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

  /// Why it is parked.
  enum class Reason {
    command,  ///< The head's own.
    capture,  ///< Another library is capturing the queue.
    barred,   ///< A thread waits for the whole queue, which must get no more work meanwhile.
  };

  explicit Fifo(LiveStream& stream) noexcept : stream_(stream) {}

  /// Has a parked head tried again.
  void wake() noexcept override;
  /// Lets barred work into the queue after all, for a thread that cannot go on until it is there.
  void lift_bar() noexcept;
  /// Returns once the entry at `tick` will do nothing more: it is skipped unless it has begun.
  void cancel(order::Tick tick) noexcept;

  // Hold the lock for the rest.

  [[nodiscard]] Issuer issuer() const noexcept { return issuer_; }
  /// The first entry that is not being issued; null if there is none.
  [[nodiscard]] const Entry* head() const noexcept { return head_; }
  [[nodiscard]] bool parked_for(Reason reason) const noexcept {
    return issuer_ == Issuer::parked && reason_ == reason;
  }
  /// The other stream's point that a parked head waits for, or null.
  [[nodiscard]] const order::Point* parked_on() const noexcept {
    return parked_for(Reason::command) ? head_->command->awaited() : nullptr;
  }
  /// Whether the issuer has the program's work in hand, and the last that went into the queue.
  [[nodiscard]] bool is_running_work() const noexcept { return running_work_; }
  [[nodiscard]] order::Tick last_queued_work() const noexcept { return last_queued_work_; }
  /// Every tick up to this one has left the FIFO.
  [[nodiscard]] order::Tick issued() const noexcept;

  [[nodiscard]] bool may_ask_for_workspace() const noexcept { return last_asker_ > issued(); }

  /// Adds an entry that has its tick. An append or an issue_linked must follow before the lock is
  /// released.
  void link(EntryPtr&& entry) noexcept;
  /// Links the entry, lets go of the claims, and sees that it is issued. `may_block` lets the
  /// caller do so even if that takes waiting. Returns without the lock.
  void append(EntryPtr&& entry, StreamLock& lock, Claims* claims = nullptr, bool may_block = false);
  /// The second half of append.
  void issue_linked(StreamLock& lock, Claims* claims = nullptr, bool may_block = false);
  /// Becomes the issuer, until `last` has been issued or the head cannot be. No other thread is the
  /// issuer now. Returns without the lock.
  void issue_up_to(order::Tick last, bool may_block, StreamLock& lock, Claims* claims = nullptr);
  /// As wake, but the caller issues what needs no waiting, up to `last`. Returns without the lock.
  void resume(order::Tick last, StreamLock& lock);
  /// For a waiter that is about to issue: the worker need not come, and take a core from the work.
  void withdraw_job() noexcept {
    if (posted_ && withdraw(*this)) posted_ = false;
  }
  /// Keeps others from becoming the issuer, for a thread that is about to call issue_up_to.
  void reserve() noexcept { issuer_ = Issuer::running; }
  /// For a FIFO with no entry, whose ticks stand for another process's work. They count as issued
  /// once that has ended.
  void set_remote(bool pending) noexcept {
    issuer_ = (remote_ = pending) ? Issuer::running : Issuer::none;
  }
  [[nodiscard]] bool is_remote() const noexcept { return remote_; }
  /// Keeps later work out of the queue, so that a wait for the whole queue covers none. False if
  /// the FIFO has entries, or if a bar has ever held work back: a marker then serves better.
  [[nodiscard]] bool try_bar() noexcept;
  /// Returns without the lock.
  void end_bar(StreamLock& lock);

  Equipment equipment;  ///< The issuer's alone, so it needs no lock.

 private:
  void run_job() noexcept override;
  void want_issuer(StreamLock& lock);
  void park(Reason reason, StreamLock& lock);
  bool must_avoid_capture(const Entry& entry) noexcept;
  Step execute(Entry& entry, bool may_block) noexcept;
  Step attempt(Entry& entry, bool may_block, Trace::Attempt* traced) noexcept;

  LiveStream& stream_;
  // The caller writes these while the issuer reads those above without the lock.
  alignas(64) Entry* head_ = nullptr;
  Entry* tail_ = nullptr;
  order::Tick issued_ = 0;  // while there is an issuer
  order::Tick last_queued_work_ = 0;
  order::Tick last_asker_ = 0;  // of the last command that may ask for a workspace
  Issuer issuer_ = Issuer::none;
  Reason reason_ = Reason::command;
  int bars_ = 0;
  bool has_barred_ = false, running_work_ = false;
  bool remote_ = false;
  bool posted_ = false;  // a worker is on its way
  bool woken_ = false;   // since the running command began
};

}  // namespace oarlock::detail
