#pragma once

#include <optional>

#include "base/interrupt.hpp"
#include "device/failure.hpp"
#include "device/session.hpp"
#include "order/clock.hpp"

namespace oarlock::order {
struct Actor;
}

namespace oarlock::detail {

class PoolLane;
struct Region;

/// Told when a stream reaches a tick. wake() is brief, may be spurious, and runs under no stream's
/// lock.
class Listener {
 public:
  virtual void wake() noexcept = 0;

 protected:
  ~Listener() = default;
};

/// What the host waits for.
struct Goal {
  enum class Stage {
    issued,       ///< The tick has left the FIFO.
    complete,     ///< Its work has ended.
    called_back,  ///< So have the callbacks of the events up to it.
    retired,      ///< The stream, whose last handle has gone, has given back all that it held.
  };
  order::Tick tick = 0;
  Stage stage = Stage::complete;
  base::Deadline deadline{};
  bool holds_handle = false;   ///< So the queue cannot be destroyed meanwhile.
  bool ends_on_loss = false;   ///< Gives up on a lost device's FIFO, where user code may still run.
  bool interruptible = false;  ///< It is the program's wait: see `interrupted` and `stranded`.
};

/// How a wait ended. None of these says whether the work failed.
enum class [[nodiscard]] WaitResult{
    reached,
    timed_out,    ///< The goal's deadline has passed.
    interrupted,  ///< The thread's InterruptGuard said so. Only if the goal is interruptible.
    lost,         ///< The device is. Only if the goal ends on loss.
    stranded,     ///< The goal is or follows stranded work. Only if the goal is interruptible.
    capturing,    ///< The queue's owner is capturing it, so nothing may ask how far it has got.
    exiting,      ///< The process is, so nothing will run the work or answer for it.
};

/// A stream as devices and memory see it: a timeline that can be polled, waited for and listened
/// to. It outlives the program's handles, for the events, buffers and clocks that name it.
class Progress : public order::Timeline, public std::enable_shared_from_this<Progress> {
 public:
  static Progress& of(const order::Point& point) noexcept {
    return static_cast<Progress&>(*point.timeline);
  }

  [[nodiscard]] Session& session() const noexcept { return *session_; }
  /// `stream "name" of cuda:0`.
  [[nodiscard]] virtual std::string describe() const = 0;
  /// Whether another library owns its queue.
  [[nodiscard]] bool adopted() const noexcept { return adopted_; }
  /// Whether another library may add work to its queue.
  [[nodiscard]] bool exposed() const noexcept { return exposed_.load(std::memory_order_relaxed); }
  /// Null for a live stream. For a recording's, the Region::stand_in of its temporaries.
  [[nodiscard]] const Region* stand_in() const noexcept { return stand_in_; }
  /// A Stream is a shared_ptr with a count of its own. Null once the last one has gone.
  [[nodiscard]] std::shared_ptr<Progress> handle() const noexcept { return handles_.lock(); }
  [[nodiscard]] long handle_count() const noexcept { return handles_.use_count(); }

  /// A handle that the library holds for a moment, so that the queue is not given back meanwhile.
  class Loan {
   public:
    explicit Loan(Progress& stream) noexcept;
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    /// False if the last handle had gone.
    explicit operator bool() const noexcept { return handle_ != nullptr; }

   private:
    const base::HeldLog held_log_;  // a handler that reset the device would wait for this loan
    Progress& stream_;
    std::shared_ptr<Progress> handle_;
  };
  /// The count at a moment when there is no Loan, which it waits for.
  [[nodiscard]] long program_handles() const noexcept;

  /// The tick that covers all work so far, whoever put it in the queue. Makes no driver call.
  order::Tick frontier() noexcept { return exposed() ? tick_for_foreign_work() : enqueued(); }
  order::Clock::Shared clock() noexcept;
  /// The tick from which this stream's work is ordered after the point: 0 if it is complete, and
  /// nullopt if the clocks do not show it. May be called under a pool's lock.
  std::optional<order::Tick> follows(const order::Point& point) noexcept;

  /// Whether `tick` is complete, asking the vendor if need be. Never blocks or throws. If it is
  /// not, a later poll will see it complete without further help, except on a seeded device.
  virtual bool poll(order::Tick tick) noexcept = 0;
  /// Wakes the listener once `tick` is complete; false, and no wake, if it already is.
  virtual bool notify(order::Tick tick, std::shared_ptr<Listener> listener) = 0;
  /// Reports no failure, and checks for no deadlock. May run the stream's work on the caller.
  virtual WaitResult wait(const Goal& goal) = 0;
  /// For a caller that can go on with the work still pending. Throws an interruption.
  bool wait_if_possible(const Goal& goal);

  /// Whether its FIFO holds a command that may ask for a workspace.
  virtual bool may_ask_for_workspace() noexcept = 0;
  /// Whether another library is capturing its queue into a graph.
  virtual bool is_captured() noexcept = 0;

  /// Later work waits until `owner` completes `tick`. If that work fails, this stream's still runs:
  /// the program never asked for the dependence, so it should not inherit the error.
  virtual void wait_for_reuse(Progress& owner, order::Tick tick) = 0;
  /// The device has a sticky fault.
  virtual void lose(const Failure& fault) noexcept = 0;
  /// For a dropped stream whose work is over: destroys it now, or waits until another thread has.
  virtual void finish_retiring() = 0;

  // What later folders keep for each stream. The fields from here on are mostly read, so they keep
  // off the cache line of the counts, which the caller and the issuer both write.
  alignas(64) std::atomic<PoolLane*> lanes{nullptr};  ///< The first of the pools' list.
  PoolLane* vacant_lanes = nullptr;
  base::SpinMutex<base::Rank::fields> lanes_lock;  ///< For changes to those two.
  std::shared_ptr<order::Actor> actor;             ///< The race checker's, under its lock.

 protected:
  Progress(Session& session, bool adopted)
      : session_(session.shared_from_this()), adopted_(adopted), exposed_(adopted) {}
  ~Progress() = default;

  virtual order::Tick tick_for_foreign_work() noexcept = 0;
  /// Returns the old one, which may be the last to hold a stream.
  order::Clock::Shared exchange_clock(order::Clock::Shared clock) noexcept;

  const std::shared_ptr<Session> session_;
  const bool adopted_;
  std::atomic<bool> exposed_;
  const Region* stand_in_ = nullptr;
  std::weak_ptr<Progress> handles_;

 private:
  std::atomic<std::uint64_t> loans_begun_{0}, loans_ended_{0};
  base::SpinMutex<base::Rank::fields> clock_lock_;
  order::Clock::Shared clock_;
};

/// Keeps the stream's state alive, under its own type. This is not a handle.
template <class AnyStream>
std::shared_ptr<AnyStream> share(AnyStream& stream) {
  return {stream.shared_from_this(), &stream};
}

}  // namespace oarlock::detail
