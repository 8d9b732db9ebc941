// Waiting for all the work that named a buffer, and adding another library's to it.
#include <oarlock/lending.hpp>

#include <list>

#include "command/work.hpp"
#include "stream/live_stream.hpp"

namespace oarlock {
namespace detail {
namespace {

/// A stream's last write to a buffer. A clear_error that comes after this was made does not hide
/// its failure.
class Write {
 public:
  explicit Write(order::Point at) : point(std::move(at)) {
    const bool dropped = stream().handle_count() == 0;
    outcome_.tick = point.tick;
    const StreamLock lock = stream().monitor.lock();
    following_ = stream().failures.follow_earlier(outcome_);
    // Nobody can clear a dropped stream's failure, so it is reported once.
    if (dropped && outcome_.failure && outcome_.failure->seen) reported_ = outcome_.failure;
  }
  Write(const Write&) = delete;
  Write& operator=(const Write&) = delete;
  ~Write() {
    if (!following_ || stream().session().inherited()) return;
    const StreamLock lock = stream().monitor.lock();
    stream().failures.unfollow(outcome_);
  }

  [[nodiscard]] LiveStream& stream() const noexcept { return LiveStream::of(point); }
  [[nodiscard]] Failure failure() const {
    const StreamLock lock = stream().monitor.lock();
    return outcome_.failure != reported_ ? outcome_.failure : nullptr;
  }
  /// Whether it could fail in the vendor's queue without `consumer` failing through the vendor.
  [[nodiscard]] bool may_fail_unseen_by(LiveStream& consumer) const noexcept {
    return following_ && &stream() != &consumer && !point.complete() &&
           (stream().hidden_faults.possible() || &stream().session() != &consumer.session());
  }

  const order::Point point;

 private:
  Failures::Outcome outcome_;
  Failure reported_;
  bool following_ = false;
};
using Writes = std::list<Write>;

Failure failure_of(const Writes& writes) {
  for (const Write& write : writes) {
    if (Failure failure = write.failure()) return failure;
  }
  return nullptr;
}

/// A buffer's work so far, as the last point of each stream.
struct BufferWork {
  BufferWork(View view, std::string_view use) {
    Claims claims;
    BufferRecord& record = claims.add({view}, use).record();
    if (checking()) moments = RaceChecker::last_uses(record);
    std::vector<order::Point> written;
    {
      const std::lock_guard lock(record.lock);
      uses.assign(record.uses.begin(), record.uses.end());
      written.assign(record.writes.begin(), record.writes.end());
    }
    const auto own = record.stream->shared_from_this();
    if (const order::Tick tick = record.own_write) written.push_back({own, tick});
    uses.push_back({own, std::max<order::Tick>(record.own_use, record.fence)});
    for (order::Point& point : written) {
      LiveStream::of(point).session().check_process();
      writes.emplace_back(std::move(point));
    }
    const TaskFrame* frame = TaskFrame::current();
    named_by_caller = frame != nullptr && frame->kind == TaskFrame::Kind::command &&
                      std::ranges::any_of(uses, [&](const order::Point& point) {
                        return point.timeline.get() == &frame->stream && point.tick >= frame->tick;
                      });
  }

  void add_all_of(LiveStream& stream) {
    if (Moment moment = stream.moment()) moments.push_back(std::move(moment));
    uses.push_back({share(stream), stream.frontier()});
  }

  std::vector<order::Point> uses;
  Writes writes;
  std::vector<Moment> moments;
  bool named_by_caller = false;  ///< By the calling task, or by later work of its stream.
};

class TakeFailure final : public Command {
 public:
  explicit TakeFailure(Writes writes) : Command(Role::control), writes_(std::move(writes)) {}

  std::string_view name() const noexcept override { return "hand_over"; }
  Step issue(Work& work) const override {
    if (Failure failure = failure_of(writes_)) {
      LiveStream::of(work.stream).failures.fail(work.tick, std::move(failure));
    }
    return Step::finished;
  }

 private:
  Writes writes_;
};

// False if the point comes after the calling task, which can then wait only for what is before it.
bool await_use(const order::Point& use, base::Deadline deadline) {
  LiveStream& stream = LiveStream::of(use);
  if (use.complete()) return true;
  stream.session().check_process();
  Goal goal{.tick = use.tick, .deadline = deadline, .ends_on_loss = true};
  const TaskFrame* frame = TaskFrame::current();
  if (frame != nullptr && frame->kind == TaskFrame::Kind::command) {
    if (&frame->stream == &stream) {
      goal.tick = std::min(goal.tick, frame->tick - 1);
    } else {
      const order::Clock::Shared clock = stream.clock();
      const auto awaited = order::Clock::find(clock, frame->stream);
      if (awaited && awaited->point.tick >= frame->tick) return false;
    }
  }
  stream.synchronize(goal, stream.clock());
  return goal.tick == use.tick;
}

void await(const BufferWork& work, base::Deadline deadline) {
  // Its stream follows what conflicts with it, and two tasks that read must not wait for each
  // other.
  if (work.named_by_caller) {
    const TaskFrame& frame = *TaskFrame::current();
    await_use({frame.stream.shared_from_this(), frame.tick}, deadline);
    return;
  }
  // While one stream is awaited, another may get work that depends on this thread.
  for (const order::Point& use : work.uses) {
    if (use.complete()) continue;
    LiveStream& stream = LiveStream::of(use);
    stream.session().check_process();
    const StreamLock lock = stream.monitor.lock();
    stream.markers.keep_apart(use.tick);
  }
  bool all = true;
  for (const order::Point& use : work.uses) all &= await_use(use, deadline);
  if (all) std::ranges::for_each(work.moments, RaceChecker::host_waited);
  if (const Failure failure = failure_of(work.writes)) failure->raise();
}

}  // namespace
}  // namespace detail

void synchronize_uses(View view, Timeout timeout) {
  detail::await({view, "synchronize_uses"}, base::Deadline(timeout));
}

void hand_over(View view, const Stream& producer, const Stream& consumer) {
  using namespace detail;
  LiveStream& stream = LiveStream::of(consumer, "hand_over");
  BufferWork work(view, "hand_over");
  work.add_all_of(LiveStream::of(producer, "hand_over"));
  // A marker for work before the calling task would land behind it, and never reach the queue.
  if (stream.exposed() && inside_task()) return await(work, {});

  for (const Write& write : work.writes) {
    if (!write.may_fail_unseen_by(stream)) continue;
    write.stream().foreign.check_not_capturing();
    stream.wait_for_end(write.point);
  }
  for (const order::Point& use : work.uses) {
    LiveStream& source = LiveStream::of(use);
    if (&source == &stream || use.complete()) continue;
    source.session().check_process();
    source.foreign.check_not_capturing();
    stream.wait_for_reuse(source, use.tick);
  }
  for (const Moment& moment : work.moments) RaceChecker::stream_waited(stream, moment);
  if (stream.exposed()) {
    stream.foreign.expose();
    if (const Failure failure = failure_of(work.writes)) failure->raise();
    return;
  }
  work.writes.remove_if([&](const Write& write) { return &write.stream() == &stream; });
  if (!work.writes.empty()) stream.enqueue(one_shot<TakeFailure>(std::move(work.writes)), nullptr);
}

void record_use(View view, const Stream& stream) {
  detail::LiveStream& user = detail::LiveStream::of(stream, "record_use");
  detail::Claims claims;
  detail::BufferRecord& record = claims.add({view}, "record_use").record();
  record.make_room_for_use(/*write=*/false);
  const order::Tick tick = user.frontier();
  record.note_use(user, tick);
  // Now, because the queue's owner may add more to it, or destroy it.
  if (user.queue() != nullptr) static_cast<void>(user.markers.covering(tick));
}

}  // namespace oarlock
