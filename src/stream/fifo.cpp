#include "command/work.hpp"
#include "stream/live_stream.hpp"

namespace oarlock::detail {

order::Tick Fifo::issued() const noexcept {
  OARLOCK_ASSERT(stream_.monitor.held());
  return issuer_ == Issuer::none ? stream_.enqueued() : issued_;
}

void Fifo::link(EntryPtr&& entry) noexcept {
  OARLOCK_ASSERT(stream_.monitor.held());
  OARLOCK_ASSERT(entry->run.tick == stream_.enqueued());
  OARLOCK_ASSERT(head_ == nullptr || tail_->run.tick < entry->run.tick);
  tail_ = (head_ != nullptr ? tail_->next : head_) = entry.release();
}

void Fifo::append(EntryPtr&& entry, StreamLock& lock, Claims* claims, bool may_block) {
  const order::Tick tick = entry->run.tick;
  link(std::move(entry));
  if (issuer_ != Issuer::none) {
    lock.unlock();
  } else {
    issued_ = head_->run.tick - 1;
    // User code never nests: the outer task could not then be told from the inner one's waits.
    const bool nests = head_->command->runs_user_code() && inside_task();
    if (may_block || !(head_->run.on_host || nests)) {
      return issue_up_to(tick, may_block, lock, claims);
    }
    want_issuer(lock);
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
    lock.unlock();
    if (claims != nullptr) std::exchange(claims, nullptr)->release();
    Step step = Step::finished;
    {
      const TaskFrame frame(stream_, tick, TaskFrame::Kind::command, entry->run.moment);
      step = execute(*entry, may_block);
      // Before it counts as complete, so that a waiter finds what it captured gone.
      if (step == Step::queued || step == Step::finished) entry.reset();
    }
    if (stream_.session().inherited()) return;  // user code forked, and this is the child
    lock.lock();
    OARLOCK_ASSERT(issuer_ == Issuer::running);
    if (head_ == nullptr && !equipment.spare_workspaces.empty()) {
      lock.unlock();
      equipment.drop_spare_workspaces(tick);
      lock.lock();
    }
    if (entry) {  // it is not over, so it goes back
      if (head_ == nullptr) tail_ = entry.get();
      entry->run.resumed |= step == Step::parked;
      entry->next = head_;
      head_ = entry.release();
      if (step == Step::needs_host) break;
      if (woken_) continue;
      issuer_ = Issuer::parked;
      stream_.monitor.wake_all();
      return lock.unlock();
    }
    issued_ = head_ != nullptr ? head_->run.tick - 1 : stream_.enqueued();
    const bool queue_holds_nothing = stream_.queue() == nullptr || stream_.failures.lost();
    const bool left_nothing = step == Step::finished && stream_.completed() + 1 >= tick;
    stream_.completion.advance(queue_holds_nothing ? issued_ : left_nothing ? tick : 0, lock);
  } while (head_ != nullptr && head_->run.tick <= last &&
           !(last == order::never && base::exiting()));

  if (head_ != nullptr) return want_issuer(lock);
  issuer_ = Issuer::none;
  // Ticks taken for others' work since the last entry count as issued now.
  if (stream_.exposed()) stream_.completion.advance(0, lock);
  lock.unlock();
}

Step Fifo::execute(Entry& entry, bool may_block) noexcept {
  if (!stream_.hidden_faults.lets_pass(entry, may_block)) return Step::needs_host;
  // The part that it has queued must still end before its memory is reused.
  if (entry.command->skippable() && stream_.failures.any()) {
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
    const Error error = driver::current_error(
        command.role == Command::Role::user_code ? ErrorCode::task_failed : ErrorCode::vendor);
    const std::string message =
        base::format("{}: {} failed: {}", stream_.describe(), command.name(), error.what());
    base::log(LogLevel::debug, "{}", message);
    stream_.failures.fail(run.tick, std::make_shared<FailureState>(
                                        Error(error.code(), message, error.vendor_code())));
    return run.on_host ? Step::finished : Step::queued;
  }
}

// Returns without the lock.
void Fifo::want_issuer(StreamLock& lock) {
  OARLOCK_ASSERT(head_ != nullptr);
  issuer_ = Issuer::wanted;
  stream_.monitor.wake_all();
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
  if (issuer_ == Issuer::parked) want_issuer(lock);
}

}  // namespace oarlock::detail
