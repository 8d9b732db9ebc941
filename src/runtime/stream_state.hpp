#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <oarlock/stream.hpp>

#include "base/deadline.hpp"
#include "base/ring.hpp"
#include "base/spin_lock.hpp"
#include "order/clock.hpp"
#include "runtime/diagnostics/trace.hpp"
#include "runtime/marker.hpp"
#include "runtime/operation.hpp"
#include "runtime/session.hpp"
#include "runtime/stream_resources.hpp"
#include "runtime/task_frame.hpp"
#include "runtime/workers.hpp"

namespace oarlock::detail {

class Claims;

/// Told when a stream reaches a tick. wake() is brief, may be spurious, and runs under no lock.
class Listener {
 public:
  virtual void wake() noexcept = 0;

 protected:
  ~Listener() = default;
};

/// A stream: a timeline, and our own FIFO in front of an optional vendor queue.
///
/// An operation is *enqueued* when it has its tick, *issued* when it has left the FIFO, and
/// *complete* when its work has ended. One thread at a time is the issuer: the caller if the FIFO
/// is empty and the operation needs no waiting, otherwise a worker or a thread that is waiting
/// anyway. Completion in a vendor's queue is learnt through markers.
///
/// The mutex is never held around user code, a driver call, or another stream's mutex.
///
/// A Stream handle is a shared_ptr with a count of its own. When that count ends the stream
/// retires; the state lives on for the events, buffers and clocks that name it.
class StreamState final : public order::Timeline,
                          public std::enable_shared_from_this<StreamState>,
                          public Listener,
                          public Job {
 public:
  using Tick = order::Tick;
  using MarkerPtr = std::shared_ptr<Marker>;

  // ---- stream_life.cpp ----

  static Stream create(Device device, StreamOptions options);
  static Stream adopt(Device device, void* native, StreamOptions options, Function<void()> release);
  static StreamState& of(const order::Point& point) noexcept {
    return static_cast<StreamState&>(*point.timeline);
  }
  /// Throws ErrorCode::forked for an inherited stream.
  static StreamState& of(const Stream& stream);

  StreamState(Session& session, StreamOptions options, bool adopted);

  [[nodiscard]] Session& session() const noexcept { return *session_; }
  [[nodiscard]] const StreamOptions& options() const noexcept { return options_; }
  [[nodiscard]] const cpu::ThreadPool& threads() const;
  /// `stream "name" of cuda:0`.
  [[nodiscard]] std::string describe() const;
  /// Null where the device has no queues.
  [[nodiscard]] void* queue() const noexcept { return queue_; }
  [[nodiscard]] void* native_queue() const noexcept { return native_; }
  [[nodiscard]] bool adopted() const noexcept { return adopted_; }
  /// Whether its work runs only under the seeded scheduler.
  [[nodiscard]] bool seeded() const noexcept { return seeded_; }
  /// Null once the last one has gone.
  [[nodiscard]] std::shared_ptr<StreamState> handle() const noexcept { return handles_.lock(); }
  [[nodiscard]] long handle_count() const noexcept { return handles_.use_count(); }
  /// Throws ErrorCode::unsupported while its owner captures it into a graph.
  void check_not_capturing() {
    if (adopted_ && capturing()) throw_capturing();
  }
  /// Before memory is handed to the owner of an adopted stream, whose work would otherwise pass
  /// what a call that gave up waiting has left in the FIFO.
  void catch_up_if_behind() {
    if (adopted_ && left_behind_.load(std::memory_order_relaxed) != 0) catch_up();
  }
  /// Stream::native().
  void* expose();
  /// For a dropped stream whose work is over: destroys it now, or waits until another thread has.
  void finish_retiring();
  void wait_until_retired();

  StreamResources resources;

  // ---- stream_issue.cpp ----

  /// Appends the operation and lets go of the claims. Returns its tick.
  Tick enqueue(OperationPtr operation, Claims* claims = nullptr, MarkerPtr* marker = nullptr);
  /// Runs the operation on the caller, waiting included, if the stream is idle. Otherwise returns
  /// false and leaves both arguments alone.
  /// With `marker`, these two put one right behind the operation, so that no other thread's
  /// clear_error comes between them.
  bool run_if_idle(OperationPtr& operation, Claims& claims, MarkerPtr* marker = nullptr);
  /// The tick that covers all work so far, whoever put it in the queue. Makes no driver call.
  Tick frontier() noexcept {
    return exposed_.load(std::memory_order_relaxed) ? mark_foreign_work() : enqueued();
  }
  /// For the issuer: fails the stream from the operation at `tick` on.
  void fail(Tick tick, Failure failure) noexcept;
  void clear_error();
  /// The failure that work up to `tick` left, if it has not been cleared.
  Failure failure_at(Tick tick);
  void wake() noexcept override;
  void run_job() noexcept override;

  // ---- stream_order.cpp ----

  MarkerPtr record(bool timing = false);
  /// The last marker if nothing has been enqueued since, else a new one.
  MarkerPtr latest_marker();
  /// Later work waits for the marker, and takes its failure.
  void wait_for(const MarkerPtr& marker);
  /// Later work waits until `owner` completes `tick`, and takes no failure.
  void wait_for_reuse(StreamState& owner, Tick tick);
  /// The tick from which this stream's work is ordered after the point: 0 if it is complete, and
  /// nullopt if the clocks do not show it. Takes only a leaf lock, and makes no driver call.
  std::optional<Tick> follows(const order::Point& point) noexcept;
  order::Clock::Shared clock() noexcept;
  /// Where the stream stands, for the race checker; null while that is off.
  Moment moment();

  // ---- stream_completion.cpp ----

  /// Whether `tick` is complete, asking the vendor if need be. Never blocks or throws. If it is
  /// not, a later poll will see it complete without further help, except on a seeded device.
  bool poll(Tick tick) noexcept;
  /// Wakes the listener once `tick` is complete; false, and no wake, if it already is.
  bool notify(Tick tick, std::shared_ptr<Listener> listener);
  /// Runs `callback` on a worker once `tick` is complete. `marker` may be null.
  void add_callback(Tick tick, MarkerPtr marker, Function<void(const Error*)> callback);
  /// The work at `tick` has failed since it was issued, and with it all from `first` on.
  void fail_issued(Tick first, Tick tick, const Failure& failure) noexcept;
  /// The device has a sticky fault.
  void lose(const Failure& fault) noexcept;

  // ---- stream_wait.cpp ----

  struct Goal {
    enum class Stage { issued, complete, called_back };
    Tick tick = 0;
    Stage stage = Stage::complete;
    base::Deadline deadline{};
    bool holds_handle = false;  ///< So the queue cannot be destroyed meanwhile.
    bool ends_on_loss =
        false;  ///< Gives up on a lost device's FIFO, where user code may still run.
    bool interruptible = false;  ///< Throws ErrorCode::interrupted if an InterruptGuard says so.
  };

  /// False if the deadline passed, the device was lost or the process is exiting. Throws no
  /// failure, and checks for no deadlock. May run the stream's work on the caller.
  bool wait(const Goal& goal);
  bool wait(Tick tick) { return wait(Goal{tick}); }
  /// A wait by the program: throws a deadlock, a timeout, an interruption or the device's loss, but
  /// no other failure. `clock` is the stream's at that tick. False only if the process is exiting.
  bool synchronize(Goal goal, order::Clock::Shared clock);
  /// Stream::synchronize without its failure, which it returns.
  Failure synchronize_all(base::Deadline deadline, bool holds_handle);
  /// A poll by the program.
  bool done(Tick tick);
  bool all_done();

 private:
  friend class SeededScheduler;
  class ClearError;
  class Record;
  class Retire;
  class Wait;
  using Lock = std::unique_lock<std::mutex>;

  enum class Issuer {
    none,    // the FIFO is empty
    wanted,  // anyone may take it
    running,
    parked,  // the FIFO's head waits for another stream
  };
  struct Wanted {
    Tick tick;
    std::shared_ptr<Listener> listener;
    bool operator<(const Wanted& other) const noexcept { return tick > other.tick; }  // a min-heap
  };
  struct Callback {
    MarkerPtr marker;
    Function<void(const Error*)> function;
  };

  // Those that take `lock` need it held, may release it meanwhile, and hold it again on return
  // unless they say otherwise.

  // stream_life.cpp
  Stream start();
  void retire() noexcept;
  bool capturing() noexcept;
  void catch_up();
  [[noreturn]] void throw_capturing() const;

  // stream_issue.cpp
  Tick next_tick() noexcept;
  [[nodiscard]] Tick issued() const noexcept {
    return issuer_ == Issuer::none ? enqueued() : issued_;
  }
  Tick append_work(OperationPtr& operation, Claims* claims, Lock& lock, bool may_block,
                   MarkerPtr* marker = nullptr);
  void link(OperationPtr operation) noexcept;
  /// The operation has its tick. These three return without the lock.
  void append(OperationPtr operation, Lock& lock, Claims* claims = nullptr, bool may_block = false);
  void issue_up_to(Tick last, bool may_block, Lock& lock, Claims* claims = nullptr);
  void want_issuer(Lock& lock);
  Step execute(Operation& operation, bool may_block) noexcept;
  Step attempt(Operation& operation, bool may_block, Trace::Attempt* traced) noexcept;
  void drop_spare_workspaces(Tick tick) noexcept;
  void block_if_adopted(Tick tick);
  Tick mark_foreign_work() noexcept;

  // stream_order.cpp
  /// Returns without the lock.
  MarkerPtr append_marker(Lock& lock, Lease timing = nullptr, Claims* claims = nullptr,
                          bool may_block = false);
  MarkerPtr first_marker_from(Tick tick);
  /// The first marker at or after `tick`, placed now if there is none. Null if the tick is
  /// complete, or the stream is retiring or being captured.
  MarkerPtr marker_covering(Tick tick);
  void append_wait(const order::Point& point, MarkerPtr marker, bool carries_failure);

  // stream_completion.cpp
  void advance(Tick issued, Tick completed, Lock& lock);
  void complete(Tick tick) noexcept;
  void fail_in_queue(Tick tick) noexcept;
  /// The marker's vendor event if it is in the queue and not known to be complete.
  std::shared_ptr<VendorEvent> queued_event(const Marker& marker);
  void await_event(Tick tick, const VendorEvent& event) noexcept;
  void await_queue(Tick tick) noexcept;
  void await_vendor(Tick tick, driver::OpenDevice::Entry<OarlockStatus, void*> entry,
                    void* object) noexcept;
  void query(const Marker& marker) noexcept;
  void bound_markers() noexcept;
  static void want(std::vector<Wanted>& list, Tick tick, std::shared_ptr<Listener> listener);
  [[nodiscard]] Tick first_wanted() const noexcept;
  void watch(Tick tick);
  void start_callbacks();
  void run_callbacks() noexcept;
  void leave_session_if_done();

  // stream_wait.cpp
  enum class Progress { made, none, impossible };
  [[nodiscard]] bool reached(const Goal& goal) const noexcept;
  [[nodiscard]] bool lost_short_of(const Goal& goal) const noexcept;
  Progress ask_vendor(const Goal& goal, bool may_block, Lock& lock);
  void check_interrupt(Lock& lock);
  /// Progress short of issuing `until` need not wake it.
  void sleep(const base::Deadline& deadline, Lock& lock, Tick until = 0);

  const std::shared_ptr<Session> session_;
  StreamOptions options_;
  const bool adopted_, seeded_;
  void* queue_ = nullptr;
  void* native_ = nullptr;
  void* adopted_as_ = nullptr;
  std::weak_ptr<StreamState> handles_;
  std::atomic<bool> exposed_;  // others may add work to the queue
  std::atomic<bool> failed_{false};
  std::atomic<Tick> left_behind_{0};  // by a call on an adopted stream that gave up waiting
  std::atomic<int> user_thread_{0};   // on a seeded device, the threads in user code
  std::atomic<int> callback_thread_{0};

  base::SpinLock clock_lock_;  // writers hold the mutex too
  order::Clock::Shared clock_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Tick wake_at_ = order::never;  // the least `until` of the sleepers
  Operation* head_ = nullptr;
  Operation* tail_ = nullptr;
  Issuer issuer_ = Issuer::none;
  bool posted_ = false;  // a worker is on its way
  bool woken_ = false;   // since the running operation began
  bool lost_ = false;
  Tick retired_at_ = order::never;
  Tick issued_ = 0;
  std::weak_ptr<StreamState> parked_on_;

  Failure failure_;
  Tick failed_at_ = 0, cleared_at_ = 0;

  base::Ring<MarkerPtr> markers_;  // those not complete, where there is a queue
  MarkerPtr last_marker_;
  std::uint64_t markers_recorded_ = 0;
  std::atomic<Tick> polled_{0};  // the marker that all_done() last found pending
  Tick marked_ = 0;              // the last marker's tick
  std::vector<Wanted> on_issue_, on_completion_;
  std::vector<Tick> watched_;  // each has a worker waiting for it
  std::multimap<Tick, Callback> callbacks_;
  bool calling_back_ = false;
  bool forgotten_ = false;  // it has retired, and its session lists it only for its callbacks
  Tick callback_tick_ = order::never;  // of the one that is running
  std::vector<Function<void()>> releases_;
  bool has_releases_ = false;  // as it retired
};

}  // namespace oarlock::detail
