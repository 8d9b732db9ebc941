// The host waiting for a stream.
#include "device/stranded.hpp"
#include "stream/deadlock_check.hpp"
#include "stream/hold_up.hpp"
#include "stream/live_stream.hpp"

namespace oarlock::detail {
namespace {

// Does what a worker would do for the tick, if none will. Hold no lock. False if it did nothing.
bool stand_in_for_workers(LiveStream& stream, order::Tick tick, bool may_take_long) {
  const Staffing staffing = base::exiting() ? Staffing::none : send_for_worker();
  // While there are workers, one may come free, and the work at hand may block for ever.
  if (staffing == Staffing::enough || (staffing == Staffing::too_few && !may_take_long)) {
    return false;
  }
  const HoldUp hold_up = HoldUp::of(stream, tick);
  LiveStream& root = *hold_up.stream;
  if (root.completed() < hold_up.tick && !root.seeded() && root.poll(hold_up.tick)) return true;
  StreamLock lock = root.monitor.lock();
  if (root.completed() >= hold_up.tick) {
    if (&root == &stream && root.callbacks.run_due(tick, lock)) return true;
  } else if (root.fifo.issuer() == Fifo::Issuer::wanted) {
    root.fifo.issue_up_to(root.fifo.head()->run.tick, /*may_block=*/true, lock);
    return true;
  }
  const bool on_its_way =
      root.fifo.issuer() == Fifo::Issuer::running && !root.seeded() && !root.fifo.is_remote();
  lock.unlock();
  // What is left waits for other ranks or for a job, and nothing says for which.
  return !on_its_way && !inside_task() && !base::exiting() && run_next_job();
}

/// One wait. Each turn of its loop does what it can to bring the goal nearer, then looks for a
/// reason to give up, and only then sleeps.
class HostWait {
 public:
  HostWait(LiveStream& stream, const Goal& goal, DeadlockCheck* check)
      : stream_(stream),
        goal_(goal),
        check_(check != nullptr && check->applies() ? check : nullptr),
        lock_(stream.monitor.lock()) {
    if (!ends_at_issue()) stream.markers.keep_apart(goal.tick);
  }

  WaitResult run() {
    while (!reached()) {
      // Once the work has ended, its callbacks are awaited on a lost device too.
      if (goal_.ends_on_loss && stream_.failures.lost() && !complete()) return WaitResult::lost;
      Turn turn = stream_.seeded() ? make_a_move() : push();
      if (turn == Turn::idle && !reached()) turn = look_into_hold_up();
      if (turn == Turn::pushed || reached()) continue;
      if (is_stranded()) return WaitResult::stranded;
      if (turn == Turn::no_vendor) return WaitResult::exiting;
      if (goal_.deadline.passed()) return WaitResult::timed_out;
      if (turn == Turn::captured) return WaitResult::capturing;
      if (turn == Turn::idle) stream_.monitor.sleep(next_look(), lock_, in_fifo() ? tick() : 0);
      if (!asks_) continue;
      lock_.unlock();
      if (base::interrupted()) return WaitResult::interrupted;
      stream_.session().check_process();  // the check may have forked, with the mutex held
      lock_.lock();
    }
    return WaitResult::reached;
  }

 private:
  enum class Turn {
    pushed,     // this thread brought the goal nearer, so it looks again at once
    moved,      // it did other work, of which there may be no end
    idle,       // only other threads can help
    captured,   // no marker can be placed
    no_vendor,  // the vendor may not be called any more, and no worker will run
  };
  static constexpr std::chrono::microseconds shortest_pause{20}, longest_pause{1000};

  [[nodiscard]] order::Tick tick() const noexcept {
    return goal_.stage == Goal::Stage::retired ? stream_.retirement.tick() : goal_.tick;
  }
  [[nodiscard]] bool ends_at_issue() const noexcept {
    return goal_.stage == Goal::Stage::issued || goal_.stage == Goal::Stage::retired;
  }
  [[nodiscard]] bool in_fifo() const noexcept { return stream_.fifo.issued() < tick(); }
  [[nodiscard]] bool complete() const noexcept { return stream_.completed() >= tick(); }
  [[nodiscard]] bool reached() const noexcept {
    if (ends_at_issue()) return !in_fifo();
    return complete() &&
           (goal_.stage == Goal::Stage::complete || stream_.callbacks.first_unfinished() > tick());
  }
  [[nodiscard]] bool is_stranded() const {
    return goal_.interruptible && stranded::ahead_of(stream_, tick());
  }

  Turn push() {
    const bool has_queue = stream_.queue() != nullptr;
    if (in_fifo() && may_issue_ && stream_.fifo.issuer() == Fifo::Issuer::wanted) {
      stream_.fifo.withdraw_job();
      stream_.fifo.issue_up_to(tick(), /*may_block=*/true, lock_);
      stream_.session().check_process();  // a task may have forked
      lock_.lock();
      return Turn::pushed;
    }
    // Short work ends sooner than a sleeping thread wakes, or than a worker sees it for a thread
    // that may not block in the vendor's call.
    const bool worth_spinning = in_fifo() ? !has_queue : has_queue && (asks_ || wary_);
    if (worth_spinning && !std::exchange(has_spun_, true)) {
      return spin(std::chrono::microseconds(has_queue ? 50 : 20));
    }
    return in_fifo() || complete() ? Turn::idle : ask_vendor();
  }

  Turn spin(std::chrono::microseconds time) {
    const order::Tick awaited = tick();
    lock_.unlock();
    const base::Deadline end = goal_.deadline.or_after(time);
    while (!stream_.poll(awaited) && !end.passed()) base::cpu_relax();
    lock_.lock();
    return Turn::pushed;
  }

  // The goal is in the vendor's queue.
  Turn ask_vendor() {
    if (!stream_.session().device.backend.callable()) return Turn::no_vendor;
    // Waiting for the queue itself saves a marker.
    if (may_block_ && goal_.holds_handle && !stream_.exposed() &&
        stream_.enqueued() == goal_.tick && stream_.fifo.try_bar()) {
      lock_.unlock();
      stream_.completion.await_queue(goal_.tick);
      lock_.lock();
      stream_.fifo.end_bar(lock_);
      lock_.lock();
      return Turn::pushed;
    }
    lock_.unlock();
    const MarkerPtr marker = stream_.markers.covering(goal_.tick);
    if (marker && !may_block_) stream_.completion.query(*marker);
    lock_.lock();
    if (complete()) return Turn::pushed;
    // A dropped stream takes no marker either, but its retirement will complete it.
    if (!marker) return stream_.handle_count() > 0 ? Turn::captured : Turn::idle;
    if (!may_block_ && !goal_.deadline.passed()) stream_.completion.watch(goal_.tick);
    auto event = may_block_ ? stream_.markers.queued_event(*marker) : nullptr;
    if (!event) return Turn::idle;
    lock_.unlock();
    stream_.completion.await_event(marker->tick, *std::exchange(event, nullptr));
    lock_.lock();
    return Turn::pushed;
  }

  // Other threads should bring the goal nearer. This looks for the reasons why they never might.
  Turn look_into_hold_up() {
    const bool captured = in_fifo() && stream_.fifo.parked_for(Fifo::Reason::capture);
    const bool follows_chain = in_fifo() && (check_ != nullptr || ends_at_issue());
    const bool exiting = base::exiting();
    if (!captured && !follows_chain && !exiting && !workers_are_short()) return Turn::idle;
    const order::Tick awaited = std::min(tick(), stream_.enqueued());
    lock_.unlock();
    if (follows_chain) {
      const HoldUp hold_up = HoldUp::of(stream_, awaited);
      if (check_ != nullptr) check_->also_needs(*hold_up.stream, hold_up.tick);
      if (ends_at_issue()) hold_up.stream->fifo.lift_bar();
    }
    base::yield_to_exit();
    Turn turn = exiting ? Turn::no_vendor : Turn::idle;
    if (captured && stream_.foreign.capturing_if_held()) {
      turn = Turn::captured;
    } else if (stand_in_for_workers(stream_, awaited, goal_.deadline.unlimited())) {
      stream_.session().check_process();  // user code may have forked
      turn = Turn::moved;
    }
    lock_.lock();
    return turn;
  }

  Turn make_a_move() {
    if (base::exiting() || is_stranded()) return Turn::idle;  // a move might never return
    lock_.unlock();
    const bool moved = stream_.scheduler.move(ends_at_issue() ? 0 : goal_.tick, goal_.deadline);
    lock_.lock();
    pause_ = moved ? shortest_pause : std::min(2 * pause_, longest_pause);
    return moved ? Turn::moved : Turn::idle;
  }

  // Nothing wakes this thread when a seeded move opens, work is stranded, a stream further along
  // the chain parks, a worker fails to start, or the process begins to exit.
  [[nodiscard]] base::Deadline next_look() const {
    using std::chrono::milliseconds;
    base::Deadline next = goal_.deadline.or_after(milliseconds(100));
    if (workers_are_short()) next = next.or_after(longest_pause);
    if (stream_.seeded()) next = next.or_after(pause_);
    if (wary_ || check_ != nullptr) next = next.or_after(milliseconds(20));
    return asks_ ? base::or_next_check(next) : next;
  }

  LiveStream& stream_;
  const Goal& goal_;
  DeadlockCheck* const check_;
  const bool asks_ = goal_.interruptible && base::interruptible();
  const bool wary_ = goal_.interruptible && stranded::at_risk();
  // A vendor's wait cannot be given up, and neither can a command that this thread has begun.
  const bool may_block_ =
      goal_.deadline.unlimited() && !asks_ && !(wary_ && stream_.queue() != nullptr);
  // User code never nests, but at exit no worker is left to run it.
  const bool may_issue_ = may_block_ && (!inside_task() || base::exiting());
  bool has_spun_ = false;
  std::chrono::microseconds pause_ = shortest_pause / 2;
  StreamLock lock_;
};

}  // namespace

WaitResult LiveStream::wait(const Goal& goal, DeadlockCheck* check) {
  OARLOCK_ASSERT(base::HeldLocks::none_from(base::Rank::trace) && goal.tick <= enqueued());
  if (goal.stage == Goal::Stage::complete && completed() >= goal.tick) return WaitResult::reached;
  // A task that holds up its FIFO also holds up any marker for the work that it has behind it.
  const TaskFrame* frame = TaskFrame::current();
  const bool for_completion =
      goal.stage == Goal::Stage::complete || goal.stage == Goal::Stage::called_back;
  if (for_completion && hidden_faults.captured_before(goal.tick)) return WaitResult::capturing;
  if (frame != nullptr && frame->kind == TaskFrame::Kind::command && for_completion &&
      goal.deadline.unlimited() && frame->stream.completed() + 1 < frame->tick) {
    LiveStream& own = of(frame->stream);
    if (own.queue() != nullptr) own.completion.await_queue(frame->tick - 1);
  }
  return HostWait(*this, goal, check).run();
}

// With a plain goal, only a capture and the process's exit can end the wait early.
void LiveStream::wait_on_worker(order::Tick tick) noexcept {
  post([self = share(*this), tick] {
    while (self->wait({tick}) == WaitResult::capturing) ForeignQueue::pause();
  });
}

void LiveStream::synchronize(Goal goal, const order::Clock::Shared& clock) {
  DeadlockCheck check(*this, goal.tick, clock, goal.stage == Goal::Stage::called_back);
  goal.interruptible = true;
  for (;;) {
    const WaitResult result = wait(goal, &check);
    const Error* fault = session().driver.lost();
    switch (result) {
      case WaitResult::reached:
        if (tracing()) Trace::catch_up(*this);
        return;
      case WaitResult::interrupted:
        base::throw_interrupted(describe());
      case WaitResult::stranded:
        if (const auto failure = stranded::ahead_of(*this, goal.tick)) {
          if (const Failure own = failures.at(goal.tick)) own->seen = true;
          throw Error(*failure);
        }
        continue;  // it has ended since the wait gave up
      case WaitResult::lost:
        throw Error(*fault);
      case WaitResult::exiting:
        base::yield_to_exit();
        if (fault != nullptr) throw Error(*fault);
        base::fail(ErrorCode::device_lost,
                   "the process is exiting, so the work of {} cannot be finished; wait for it "
                   "before main returns",
                   describe());
      case WaitResult::capturing:
        if (const auto other = hidden_faults.captured_before(goal.tick)) {
          other->foreign.throw_capturing();
        }
        foreign.throw_capturing();
      case WaitResult::timed_out:
        if (fault != nullptr) throw Error(*fault);
        base::fail(ErrorCode::timeout, "{} did not finish in time; its work goes on, so wait again",
                   describe());
    }
  }
}

bool LiveStream::poll(order::Tick tick) noexcept {
  if (completed() >= tick) return true;
  if (queue() == nullptr || !session().device.backend.callable()) return false;
  if (const MarkerPtr marker = markers.covering(tick)) completion.query(*marker);
  return completed() >= tick;
}

bool LiveStream::done(order::Tick tick) {
  if (completed() >= tick) return true;
  if (seeded()) scheduler.move(tick, {});
  if (workers_are_short() || base::exiting())
    stand_in_for_workers(*this, tick, /*may_take_long=*/false);
  return poll(tick);
}

bool LiveStream::notify(order::Tick tick, std::shared_ptr<Listener> listener) {
  const StreamLock lock = monitor.lock();
  if (completed() >= tick) return false;
  completion.wake_when_complete(tick, std::move(listener));
  return true;
}

}  // namespace oarlock::detail
