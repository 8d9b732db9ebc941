#include "stream/awaited_work.hpp"

#include "stream/live_stream.hpp"

namespace oarlock::detail {

AwaitedWork::AwaitedWork(LiveStream& stream, bool holds_handle)
    : stream_(stream), holds_handle_(holds_handle), inquiry_(stream.hidden_faults) {
  if (holds_handle) stream.foreign.check_not_capturing();
  StreamLock lock = stream.monitor.lock();
  if (!base::exiting()) stream.batch.outlast(lock);
  if (holds_handle && checking()) moment_ = RaceChecker::now(stream);
  if (inside_task()) clock_ = stream.clock();
  outcome_.tick = stream.foreign.frontier();
  stream.markers.keep_apart(outcome_.tick);
  stream.failures.follow(outcome_);
  following_ = true;
}

AwaitedWork::~AwaitedWork() {
  if (!following_ || stream_.session().inherited()) return;
  const StreamLock lock = stream_.monitor.lock();
  stream_.failures.unfollow(outcome_);
}

Failure AwaitedWork::wait(base::Deadline deadline) {
  stream_.synchronize({.tick = outcome_.tick,
                       .stage = Goal::Stage::called_back,
                       .deadline = deadline,
                       .holds_handle = holds_handle_,
                       .ends_on_loss = true},
                      clock_);
  RaceChecker::host_waited(moment_);
  const StreamLock lock = stream_.monitor.lock();
  stream_.failures.unfollow(outcome_);
  following_ = false;
  return std::move(outcome_.failure);
}

}  // namespace oarlock::detail
