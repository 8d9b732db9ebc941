// The FIFO: who issues each operation, and when.
#include "base/log.hpp"
#include "runtime/buffer_record.hpp"
#include "runtime/claims.hpp"
#include "runtime/stream_state.hpp"
#include "runtime/work.hpp"

namespace oarlock::detail {

class StreamState::ClearError final : public Operation {
 public:
  ClearError() : Operation(Role::control) {}

  std::string_view name() const noexcept override { return "clear_error"; }
  Step issue(Work& work) override {
    StreamState& stream = work.stream;
    const std::lock_guard lock(stream.mutex_);
    if (!stream.lost_) {
      stream.failure_.reset();
      stream.failed_ = false;
      stream.cleared_at_ = tick;
    }
    return Step::finished;
  }
};

// On an exposed stream, a tick of its own stands for what others may have queued.
order::Tick StreamState::next_tick() noexcept {
  if (exposed_.load(std::memory_order_relaxed)) take_tick();
  return take_tick();
}

order::Tick StreamState::mark_foreign_work() noexcept {
  const std::lock_guard lock(mutex_);
  if (retired_at_ != order::never || lost_) return enqueued();
  return take_tick();
}

order::Tick StreamState::enqueue(OperationPtr operation, Claims* claims, MarkerPtr* marker) {
  check_not_capturing();
  if (claims != nullptr) claims->follow_previous_owners(*this);
  Lock lock(mutex_);
  const Tick tick = append_work(operation, claims, lock, /*may_block=*/false, marker);
  block_if_adopted(marker != nullptr ? (*marker)->tick : tick);
  return tick;
}

bool StreamState::run_if_idle(OperationPtr& operation, Claims& claims, MarkerPtr* marker) {
  if (seeded_ || exposed_ || inside_task()) return false;
  claims.follow_previous_owners(*this);
  Lock lock(mutex_);
  if (issuer_ != Issuer::none || completed() < enqueued()) return false;
  append_work(operation, &claims, lock, /*may_block=*/true, marker);
  return true;
}

// If it throws, the caller still has the operation, whose captures must not go under the lock.
order::Tick StreamState::append_work(OperationPtr& operation, Claims* claims, Lock& lock,
                                     bool may_block, MarkerPtr* marker) {
  if (checking()) RaceChecker::admit(*this, *operation, claims);
  if (tracing() && claims != nullptr && operation->bytes == 0) {
    for (const Claim& claim : claims->items()) operation->bytes += claim.size();
  }
  const Tick tick = operation->tick = next_tick();
  if (claims != nullptr) claims->note_uses(*this, tick);
  if (marker == nullptr) {
    append(std::move(operation), lock, claims, may_block);
  } else {
    link(std::move(operation));
    *marker = append_marker(lock, nullptr, claims, may_block);
  }
  return tick;
}

void StreamState::link(OperationPtr operation) noexcept {
  tail_ = (head_ != nullptr ? tail_->next : head_) = operation.release();
}

void StreamState::append(OperationPtr operation, Lock& lock, Claims* claims, bool may_block) {
  const Tick tick = operation->tick;
  link(std::move(operation));
  if (issuer_ != Issuer::none) {
    lock.unlock();
  } else {
    issued_ = head_->tick - 1;
    // User code never nests: the outer task could not then be told from the inner one's waits.
    const bool direct =
        may_block || !(head_->needs_host || (head_->runs_user_code() && inside_task()));
    if (direct) return issue_up_to(tick, may_block, lock, claims);
    want_issuer(lock);
  }
  if (claims != nullptr) claims->release();
}

void StreamState::issue_up_to(Tick last, bool may_block, Lock& lock, Claims* claims) {
  issuer_ = Issuer::running;
  do {
    OperationPtr operation(std::exchange(head_, head_->next));
    const Tick tick = operation->tick;
    woken_ = false;
    lock.unlock();
    if (claims != nullptr) std::exchange(claims, nullptr)->release();
    Step step = Step::finished;
    {
      const TaskFrame frame(*this, tick, TaskFrame::Kind::operation, operation->moment);
      step = execute(*operation, may_block);
      // Before it counts as complete, so that a waiter finds what it captured gone.
      if (step == Step::queued || step == Step::finished) operation.reset();
    }
    if (session_->inherited()) return;  // user code forked, and this is the child
    lock.lock();
    if (head_ == nullptr && !resources.spare_workspaces.empty()) {
      lock.unlock();
      drop_spare_workspaces(tick);
      lock.lock();
    }
    if (operation) {
      if (head_ == nullptr) tail_ = operation.get();
      operation->next = head_;
      head_ = operation.release();
      if (step == Step::needs_host) break;
      if (woken_) continue;
      issuer_ = Issuer::parked;
      changed_.notify_all();
      return lock.unlock();
    }
    const Tick issued = head_ != nullptr ? head_->tick - 1 : enqueued();
    const bool left_nothing = step == Step::finished && completed() + 1 >= tick;
    advance(issued, queue_ == nullptr || lost_ ? issued : left_nothing ? tick : 0, lock);
  } while (head_ != nullptr && head_->tick <= last && !(last == order::never && base::exiting()));

  if (head_ != nullptr) return want_issuer(lock);
  issuer_ = Issuer::none;
  if (exposed_.load(std::memory_order_relaxed)) advance(enqueued(), 0, lock);
  lock.unlock();
}

Step StreamState::execute(Operation& operation, bool may_block) noexcept {
  // The part that it has queued must still end before its memory is reused.
  if (operation.skippable() && failed_) {
    return operation.partly_queued ? Step::queued : Step::finished;
  }
  if (!tracing()) return attempt(operation, may_block, nullptr);
  Trace::Attempt traced(*this, operation);
  return traced.end(attempt(operation, may_block, &traced));
}

Step StreamState::attempt(Operation& operation, bool may_block, Trace::Attempt* traced) noexcept {
  Work work(*this, operation.tick);
  std::optional<base::FloatModeScope> float_mode;
  if (operation.float_mode) float_mode.emplace(*operation.float_mode);
  try {
    if (!operation.needs_host) {
      const Step step = operation.issue(work);
      if (step != Step::needs_host) return step;
      operation.needs_host = true;
      // It may have queued a part of itself before the vendor declined the rest.
      operation.partly_queued |= work.touched_queue();
    }
    if (!may_block) return Step::needs_host;
    if (operation.partly_queued || !work.drained()) await_queue(operation.tick - 1);
    work.block();
    if (traced != nullptr && !operation.parked) traced->begin_on_host();
    if (!operation.skippable() || !failed_) operation.run(work);
    return operation.parked ? Step::parked : Step::finished;
  } catch (...) {
    const Error error = driver::current_error(
        operation.role == Operation::Role::user_code ? ErrorCode::task_failed : ErrorCode::vendor);
    const std::string message =
        base::format("{}: {} failed: {}", describe(), operation.name(), error.what());
    base::log(LogLevel::debug, "{}", message);
    fail(operation.tick,
         std::make_shared<FailureState>(Error(error.code(), message, error.vendor_code())));
    return operation.needs_host ? Step::finished : Step::queued;
  }
}

void StreamState::want_issuer(Lock& lock) {
  issuer_ = Issuer::wanted;
  changed_.notify_all();
  const auto self = !seeded_ && !std::exchange(posted_, true) ? shared_from_this() : nullptr;
  lock.unlock();
  if (self) post(std::shared_ptr<Job>(self));
}

void StreamState::run_job() noexcept {
  Lock lock(mutex_);
  posted_ = false;
  if (issuer_ == Issuer::wanted) issue_up_to(order::never, /*may_block=*/true, lock);
}

void StreamState::wake() noexcept {
  Lock lock(mutex_);
  woken_ = true;
  if (issuer_ == Issuer::parked) want_issuer(lock);
}

void StreamState::drop_spare_workspaces(Tick tick) noexcept {
  for (Buffer& spare : resources.spare_workspaces) BufferRecord::drop_after(std::move(spare), tick);
  resources.spare_workspaces.clear();
}

void StreamState::block_if_adopted(Tick tick) {
  if (!adopted_) return;
  try {
    const DeadlockCheck check(*this, tick, clock(), /*with_callbacks=*/false);
    const Goal goal{
        .tick = tick, .stage = Goal::Stage::issued, .ends_on_loss = true, .interruptible = true};
    if (!wait(goal) && !base::exiting()) left_behind_ = tick;
  } catch (const Error& error) {
    // The work is enqueued either way. From the stream's own task, it can only follow that task.
    if (error.code() == ErrorCode::interrupted) left_behind_ = tick;
  }
}

void StreamState::fail(Tick tick, Failure failure) noexcept {
  const std::lock_guard lock(mutex_);
  if (failure_) return;
  failure_ = std::move(failure);
  failed_at_ = tick;
  failed_ = true;
}

void StreamState::clear_error() {
  OperationPtr operation = std::make_unique<ClearError>();
  Lock lock(mutex_);
  auto cleared = order::Clock::after_clearing(clock_);
  {
    const std::lock_guard clock_lock(clock_lock_);
    clock_.swap(cleared);
  }
  append_work(operation, nullptr, lock, /*may_block=*/false);
}

Failure StreamState::failure_at(Tick tick) {
  if (!failed_) return nullptr;
  const std::lock_guard lock(mutex_);
  return failed_at_ <= tick ? failure_ : nullptr;
}

}  // namespace oarlock::detail
