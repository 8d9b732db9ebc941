// The host waiting for a stream.
#include "base/format.hpp"
#include "base/interrupt.hpp"
#include "base/thread.hpp"
#include "runtime/seeded_scheduler.hpp"
#include "runtime/stranded.hpp"
#include "runtime/stream_state.hpp"

namespace oarlock::detail {

bool StreamState::reached(const Goal& goal) const noexcept {
  if (goal.stage == Goal::Stage::issued) return issued() >= goal.tick;
  if (completed() < goal.tick) return false;
  return goal.stage == Goal::Stage::complete ||
         (callback_tick_ > goal.tick &&
          (callbacks_.empty() || callbacks_.begin()->first > goal.tick));
}

// Once the work has ended, its callbacks are awaited on a lost device too.
bool StreamState::lost_short_of(const Goal& goal) const noexcept {
  return lost_ && goal.ends_on_loss && completed() < goal.tick;
}

void StreamState::sleep(const base::Deadline& deadline, Lock& lock, Tick until) {
  wake_at_ = std::min(wake_at_, until);
  {
    const base::IdleScope idle;
    deadline.wait(changed_, lock);
    lock.unlock();  // at exit the scope's end never returns
  }
  lock.lock();
}

void StreamState::check_interrupt(Lock& lock) {
  if (!base::interruptible()) return;
  lock.unlock();
  if (base::interrupted()) base::throw_interrupted(describe());
  session_->check_process();  // the check may have forked
  lock.lock();
}

// The goal's tick is in the vendor's queue.
StreamState::Progress StreamState::ask_vendor(const Goal& goal, bool may_block, Lock& lock) {
  if (!session_->device.backend.callable()) return Progress::impossible;
  const bool whole_queue = may_block && goal.holds_handle && enqueued() == goal.tick;
  lock.unlock();
  if (whole_queue) await_queue(goal.tick);
  MarkerPtr marker = whole_queue ? nullptr : marker_covering(goal.tick);
  if (marker && !may_block) query(*marker);
  lock.lock();
  if (whole_queue || completed() >= goal.tick) return Progress::made;
  if (!marker) return handle_count() > 0 ? Progress::impossible : Progress::none;
  if (!may_block) {
    if (!goal.deadline.passed()) watch(goal.tick);
    return Progress::none;
  }
  auto event = queued_event(*marker);
  if (!event) return Progress::none;
  const Tick tick = std::exchange(marker, nullptr)->tick;  // a timed one keeps the device open
  lock.unlock();
  await_event(tick, *std::exchange(event, nullptr));
  lock.lock();
  return Progress::made;
}

bool StreamState::wait(const Goal& goal) {
  if (goal.stage == Goal::Stage::complete && completed() >= goal.tick) return true;
  // A task that holds up its FIFO also holds up any marker for the work that it has behind it.
  const TaskFrame* frame = TaskFrame::current();
  if (frame != nullptr && frame->kind == TaskFrame::Kind::operation &&
      goal.stage != Goal::Stage::issued && goal.deadline.unlimited() &&
      frame->stream.queue_ != nullptr && frame->stream.completed() + 1 < frame->tick) {
    frame->stream.await_queue(frame->tick - 1);
  }
  if (seeded_) return SeededScheduler::run_until(*this, goal);

  const bool asks = goal.interruptible && base::interruptible();
  const bool wary = goal.interruptible && stranded::at_risk();
  const bool may_block = goal.deadline.unlimited() && !asks && !(wary && queue_ != nullptr);
  const bool may_help = may_block && (frame == nullptr || base::exiting());
  bool may_spin = true;
  Lock lock(mutex_);
  while (!reached(goal)) {
    if (lost_short_of(goal)) return false;
    const bool in_fifo = issued() < goal.tick;
    if (in_fifo && may_help && issuer_ == Issuer::wanted) {
      if (posted_ && withdraw(*this)) posted_ = false;
      issue_up_to(goal.tick, /*may_block=*/true, lock);
      session_->check_process();
      lock.lock();
      continue;
    }
    if ((asks || wary) && queue_ != nullptr && !in_fifo && std::exchange(may_spin, false)) {
      // A thread that may not block in the vendor's call sees short work end sooner than a worker.
      lock.unlock();
      const base::Deadline spin = goal.deadline.or_after(std::chrono::microseconds(50));
      while (!poll(goal.tick) && !spin.passed()) base::cpu_relax();
      lock.lock();
      continue;
    }
    if (!in_fifo && completed() < goal.tick) {
      const Progress progress = ask_vendor(goal, may_block, lock);
      if (progress == Progress::impossible) return false;
      if (progress == Progress::made) continue;
    }
    if (goal.deadline.passed() || base::exiting()) return false;
    if (wary && stranded::ahead_of(*this, goal.tick)) return false;
    if (in_fifo && queue_ == nullptr && std::exchange(may_spin, false)) {
      // Short work ends sooner than a sleeping thread wakes.
      lock.unlock();
      const base::Deadline spin = goal.deadline.or_after(std::chrono::microseconds(20));
      while (completed() < goal.tick && !spin.passed()) base::cpu_relax();
      lock.lock();
      continue;
    }
    const base::Deadline next_look =
        wary ? goal.deadline.or_after(std::chrono::milliseconds(20)) : goal.deadline;
    sleep(asks ? base::or_next_check(next_look) : next_look, lock, in_fifo ? goal.tick : 0);
    if (asks) check_interrupt(lock);
  }
  return true;
}

bool StreamState::synchronize(Goal goal, order::Clock::Shared clock) {
  const DeadlockCheck check(*this, goal.tick, std::move(clock),
                            goal.stage == Goal::Stage::called_back);
  goal.interruptible = true;
  const bool wary = stranded::at_risk();
  bool over = wait(goal);
  if (!over && wary) {
    if (const auto failure = stranded::ahead_of(*this, goal.tick)) {
      if (const Failure own = failure_at(goal.tick)) own->seen = true;
      throw Error(*failure);
    }
    over = wait(goal);  // it may have ended since the wait gave up
  }
  if (over) {
    if (tracing()) Trace::catch_up(*this);
    return true;
  }
  if (const Error* fault = session_->driver.lost()) throw Error(*fault);
  if (base::exiting()) {
    base::yield_to_exit();
    return false;
  }
  if (goal.deadline.unlimited() || !goal.deadline.passed()) throw_capturing();
  base::fail(ErrorCode::timeout, "{} did not finish in time; its work goes on, so wait again",
             describe());
}

Failure StreamState::synchronize_all(base::Deadline deadline, bool holds_handle) {
  if (holds_handle) check_not_capturing();
  const Moment awaited = holds_handle ? moment() : nullptr;
  const Goal goal{.tick = frontier(),
                  .stage = Goal::Stage::called_back,
                  .deadline = deadline,
                  .holds_handle = holds_handle,
                  .ends_on_loss = true};
  if (!synchronize(goal, inside_task() ? clock() : nullptr) || base::exiting()) return nullptr;
  RaceChecker::host_waited(awaited);
  return failure_at(goal.tick);
}

bool StreamState::done(Tick tick) {
  if (completed() >= tick) return true;
  if (seeded_) SeededScheduler::run_one_step(*this, tick);
  return poll(tick);
}

bool StreamState::all_done() {
  check_not_capturing();
  if (!exposed_) return done(enqueued());
  // Only a fresh marker covers what others have queued, but it may never be complete when first
  // asked. So a loop of polls asks about one marker until it is.
  Tick tick = polled_;
  if (tick != enqueued() || tick == 0) {
    const Tick foreign = frontier();
    const MarkerPtr marker = marker_covering(foreign);
    tick = marker ? marker->tick : foreign;
  }
  const bool finished = done(tick);
  polled_ = finished ? 0 : tick;
  return finished;
}

}  // namespace oarlock::detail
