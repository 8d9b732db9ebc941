#include "command/work.hpp"
#include "stream/live_stream.hpp"

namespace oarlock::detail {
namespace {

// The exception being handled, as the command's failure.
Failure failure_of(const LiveStream& stream, const Command& command) noexcept {
  const Error error = driver::current_error(
      command.role == Command::Role::user_code ? ErrorCode::task_failed : ErrorCode::vendor);
  try {
    const Origin* origin = command.origin();
    const std::string message =
        base::format("{}: {}{} failed: {}", stream.describe(), command.name(),
                     origin != nullptr ? " (" + origin->describe() + ")" : "", error.what());
    base::log(LogLevel::debug, "{}", message);
    return make_failure({error.code(), message, error.vendor_code()});
  } catch (const std::bad_alloc&) {
    return make_failure(error);
  }
}

}  // namespace

order::Tick Fifo::issued() const noexcept {
  OARLOCK_ASSERT(stream_.monitor.held());
  return issuer_ == Issuer::none ? stream_.enqueued() : issued_;
}

void Fifo::link(EntryPtr&& entry) noexcept {
  OARLOCK_ASSERT(stream_.monitor.held());
  OARLOCK_ASSERT(entry->run.tick == stream_.enqueued());
  OARLOCK_ASSERT(head_ == nullptr || tail_->run.tick < entry->run.tick);
  if (entry->command->may_ask_for_workspace) last_asker_ = entry->run.tick;
  tail_ = (head_ != nullptr ? tail_->next : head_) = entry.release();
}

void Fifo::append(EntryPtr&& entry, StreamLock& lock, Claims* claims, bool may_block) {
  link(std::move(entry));
  issue_linked(lock, claims, may_block);
}

void Fifo::issue_linked(StreamLock& lock, Claims* claims, bool may_block) {
  if (issuer_ != Issuer::none) {
    lock.unlock();
  } else {
    issued_ = head_->run.tick - 1;
    // User code never nests: the outer task could not then be told from the inner one's waits.
    const bool nests = head_->command->runs_user_code() && inside_task();
    if (bars_ > 0 && !may_block && (head_ != tail_ || !head_->command->markers().records)) {
      has_barred_ = true;
      park(Reason::barred, lock);
    } else if (may_block || !(head_->run.on_host || nests)) {
      return issue_up_to(tail_->run.tick, may_block, lock, claims);
    } else {
      want_issuer(lock);
    }
  }
  if (claims != nullptr) claims->release();
}

void Fifo::issue_up_to(order::Tick last, bool may_block, StreamLock& lock, Claims* claims) {
  OARLOCK_ASSERT(stream_.monitor.held() && head_ != nullptr);
  issuer_ = Issuer::running;
  do {
    EntryPtr entry(std::exchange(head_, head_->next));
    const order::Tick tick = entry->run.tick;
    OARLOCK_ASSERT(issued_ < tick);
    woken_ = false;
    const bool is_work = running_work_ = entry->command->is_work();
    lock.unlock();
    if (claims != nullptr) std::exchange(claims, nullptr)->release();
    // A caller that issues its own entry at once has asked about a capture already.
    const bool captured = may_block && stream_.exposed() && must_avoid_capture(*entry);
    Step step = Step::parked;
    if (!captured) {
      const TaskFrame frame(stream_, tick, TaskFrame::Kind::command, entry->run.moment);
      step = execute(*entry, may_block);
      // Before it counts as complete, so that a waiter finds what it captured gone.
      if (step == Step::queued || step == Step::finished) entry.reset();
    }
    if (stream_.session().inherited()) return;  // user code forked, and this is the child
    lock.lock();
    OARLOCK_ASSERT(issuer_ == Issuer::running);
    running_work_ = false;
    if (head_ == nullptr && !equipment.spare_workspaces.empty()) {
      lock.unlock();
      equipment.drop_spare_workspaces(tick);
      lock.lock();
    }
    if (entry) {  // it is not over, so it goes back
      if (head_ == nullptr) tail_ = entry.get();
      entry->run.resumed |= step == Step::parked && !captured;
      entry->next = head_;
      head_ = entry.release();
      if (step == Step::needs_host) break;
      if (woken_) continue;
      return park(captured ? Reason::capture : Reason::command, lock);
    }
    if (is_work && step == Step::queued) last_queued_work_ = tick;
    issued_ = head_ != nullptr ? head_->run.tick - 1 : stream_.enqueued();
    const bool queue_holds_nothing = stream_.queue() == nullptr || stream_.failures.lost();
    const bool left_nothing = step == Step::finished && stream_.completed() + 1 >= tick;
    stream_.completion.advance(queue_holds_nothing ? issued_ : left_nothing ? tick : 0, lock);
  } while (head_ != nullptr && head_->run.tick <= last &&
           !(last == order::never && base::exiting()));

  if (head_ != nullptr && bars_ > 0 && !std::exchange(has_barred_, true)) {
    return park(Reason::barred, lock);  // these came while a marker went past the bar
  }
  if (head_ != nullptr) return want_issuer(lock);
  issuer_ = Issuer::none;
  // Ticks taken for others' work since the last entry count as issued now.
  if (stream_.exposed()) stream_.completion.advance(0, lock);
  lock.unlock();
}

// The owner of an adopted queue that we have finished with may have destroyed it.
bool Fifo::must_avoid_capture(const Entry& entry) noexcept {
  const bool uses_queue = entry.command->is_work() || stream_.completed() + 1 < entry.run.tick;
  return uses_queue && stream_.foreign.capturing();
}

// Returns without the lock.
void Fifo::park(Reason reason, StreamLock& lock) {
  issuer_ = Issuer::parked;
  reason_ = reason;
  if (stream_.seeded()) stream_.scheduler.become_candidate();
  stream_.monitor.wake_all();
  lock.unlock();
  if (reason != Reason::capture) return;
  post([stream = share(stream_)] {
    ForeignQueue::pause();
    stream->fifo.wake();
  });
}

Step Fifo::execute(Entry& entry, bool may_block) noexcept {
  if (!stream_.hidden_faults.lets_pass(entry, may_block)) return Step::needs_host;
  if (entry.command->runs_user_code()) base::adopt_program_signals();
  // The part that it has queued must still end before its memory is reused.
  if (entry.run.cancelled || (entry.command->skippable() && stream_.failures.any())) {
    return entry.run.partly_queued ? Step::queued : Step::finished;
  }
  if (!tracing()) return attempt(entry, may_block, nullptr);
  Trace::Attempt traced(stream_, entry);
  return traced.end(attempt(entry, may_block, &traced));
}

Step Fifo::attempt(Entry& entry, bool may_block, Trace::Attempt* traced) noexcept {
  const Command& command = *entry.command;
  Run& run = entry.run;
  Work work(stream_, equipment, run);
  std::optional<base::FloatModeScope> float_mode;
  if (command.float_mode) float_mode.emplace(*command.float_mode);
  try {
    if (!run.on_host) {
      const Step step = command.issue(work);
      if (step != Step::needs_host) return step;
      run.on_host = true;
    }
    if (!may_block) return Step::needs_host;
    if (run.partly_queued || !work.drained()) stream_.completion.await_queue(run.tick - 1);
    work.block();
    if (traced != nullptr && !run.resumed) traced->begin_on_host();
    if (!command.skippable() || !stream_.failures.any()) command.run(work);
    return work.outcome();
  } catch (...) {
    stream_.failures.fail(run.tick, failure_of(stream_, command));
    return run.on_host ? Step::finished : Step::queued;
  }
}

// Returns without the lock.
void Fifo::want_issuer(StreamLock& lock) {
  OARLOCK_ASSERT(head_ != nullptr);
  issuer_ = Issuer::wanted;
  stream_.monitor.wake_all();
  if (stream_.seeded()) stream_.scheduler.become_candidate();
  if (stream_.seeded() || std::exchange(posted_, true)) return lock.unlock();
  std::shared_ptr<Job> self(stream_.shared_from_this(), this);
  lock.unlock();
  post(std::move(self));
}

void Fifo::run_job() noexcept {
  StreamLock lock = stream_.monitor.lock();
  posted_ = false;
  if (issuer_ == Issuer::wanted) issue_up_to(order::never, /*may_block=*/true, lock);
}

void Fifo::wake() noexcept {
  StreamLock lock = stream_.monitor.lock();
  woken_ = true;
  if (issuer_ == Issuer::parked && reason_ != Reason::barred) want_issuer(lock);
}

bool Fifo::try_bar() noexcept {
  if (issuer_ != Issuer::none || has_barred_) return false;
  ++bars_;
  return true;
}

void Fifo::end_bar(StreamLock& lock) {
  if (--bars_ == 0 && parked_for(Reason::barred)) return want_issuer(lock);
  lock.unlock();
}

void Fifo::lift_bar() noexcept {
  StreamLock lock = stream_.monitor.lock();
  if (parked_for(Reason::barred)) want_issuer(lock);
}

void Fifo::cancel(order::Tick tick) noexcept {
  StreamLock lock = stream_.monitor.lock();
  while (issued() < tick) {
    for (Entry* entry = head_; entry != nullptr; entry = entry->next) {
      if (entry->run.tick != tick) continue;
      entry->run.cancelled = true;
      return;
    }
    if (base::exiting()) return;  // its issuer has been stopped
    stream_.monitor.sleep(base::Deadline(std::chrono::milliseconds(10)), lock);
  }
}

}  // namespace oarlock::detail
