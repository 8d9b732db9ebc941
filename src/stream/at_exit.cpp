// What becomes of queued work when the process exits.
#include "stream/at_exit.hpp"

#include "base/text.hpp"
#include "stream/deadlock_check.hpp"
#include "stream/live_stream.hpp"

namespace oarlock::detail {
namespace {

std::vector<std::shared_ptr<LiveStream>> all_streams() {
  std::vector<std::shared_ptr<LiveStream>> all;
  for (DeviceState* device : DeviceState::known()) {
    const std::shared_ptr<Session> session = device->latest_session();
    if (!session || session->inherited()) continue;
    for (const auto& stream : session->streams()) all.push_back(share(LiveStream::of(*stream)));
  }
  return all;
}

/// One stream's work as exit began. What that work enqueues in turn may have no end.
class OwedWork {
 public:
  explicit OwedWork(std::shared_ptr<LiveStream> stream) : stream_(std::move(stream)) {
    const StreamLock lock = stream_->monitor.lock();
    tick_ = stream_->foreign.frontier();
    stream_->markers.keep_apart(tick_);
    last_callback_ = stream_->callbacks.added();
  }

  /// Rises whenever one of its operations is seen to end, and only so often.
  [[nodiscard]] std::uint64_t progress() const {
    if (stream_->queue() != nullptr && stream_->completed() < tick_)
      stream_->markers.query_oldest();
    const StreamLock lock = stream_->monitor.lock();
    return std::min(stream_->fifo.issued(), tick_) + std::min(stream_->completed(), tick_) +
           std::min(stream_->callbacks.finished(), last_callback_);
  }

  /// How many operations in the vendor's queue may end before any is seen to.
  [[nodiscard]] std::uint64_t unobservable() const {
    const StreamLock lock = stream_->monitor.lock();
    const order::Tick completed = stream_->completed();
    order::Tick last = std::min(stream_->fifo.last_queued_work(), tick_);
    if (const MarkerPtr next = stream_->markers.first_from(completed + 1)) {
      last = std::min(last, next->tick);
    }
    return last > completed ? last - completed : 0;
  }

  /// Timed, so that work which never ends does not run on this thread.
  [[nodiscard]] WaitResult wait_a_moment() const {
    // A callback that called exit holds up its stream's later callbacks, but none of its work.
    const TaskFrame* frame = TaskFrame::current();
    const bool with_callbacks = frame == nullptr || &frame->stream != stream_.get();
    const Goal goal{.tick = tick_,
                    .stage = with_callbacks ? Goal::Stage::called_back : Goal::Stage::complete,
                    .deadline = base::Deadline(std::chrono::milliseconds(50)),
                    .interruptible = true};
    try {
      DeadlockCheck check(*stream_, tick_, stream_->clock(), with_callbacks);
      return stream_->wait(goal, &check);
    } catch (const Error&) {  // it follows the task that called exit
      return WaitResult::exiting;
    }
  }

 private:
  std::shared_ptr<LiveStream> stream_;
  order::Tick tick_;
  std::uint64_t last_callback_;
};

std::atomic<bool> abandoned{false}, reported{false};

bool finish_backlogs() {
  constexpr std::chrono::seconds per_operation(2);
  constexpr std::uint64_t most_operations = 15;  // one of them may never end
  std::vector<OwedWork> backlogs;
  for (auto& stream : all_streams()) backlogs.emplace_back(std::move(stream));
  bool finished = true;
  std::uint64_t seen = 0;
  auto seen_at = base::Deadline::Clock::now();
  for (const OwedWork& backlog : backlogs) {
    WaitResult result = backlog.wait_a_moment();
    for (; result == WaitResult::timed_out; result = backlog.wait_a_moment()) {
      std::uint64_t progress = 0, operations = 1;
      for (const OwedWork& each : backlogs) {
        progress += each.progress();
        operations = std::max(operations, std::min(each.unobservable(), most_operations));
      }
      const auto now = base::Deadline::Clock::now();
      if (std::exchange(seen, progress) != progress) seen_at = now;
      if (now - seen_at > static_cast<int>(operations) * per_operation) return false;
    }
    if (result == WaitResult::interrupted) return false;
    finished &= result == WaitResult::reached;
  }
  return finished;
}

bool finish() noexcept try {
  if (!abandoned && !finish_backlogs()) abandoned = true;
  return !abandoned;
} catch (const std::exception&) {
  abandoned = true;
  return false;
}

// Empty if nothing is left.
std::string unfinished_work(LiveStream& stream) {
  const StreamLock lock = stream.monitor.lock();
  std::vector<std::string> parts;
  const TaskFrame* frame = TaskFrame::current();
  const bool called_exit = frame != nullptr && &frame->stream == &stream;
  if (stream.fifo.is_running_work() && !called_exit) parts.emplace_back("the operation in hand");
  std::size_t count = 0;
  std::string first;
  for (const Entry* entry = stream.fifo.head(); entry != nullptr; entry = entry->next) {
    if (entry->command->is_work() && count++ == 0) first = base::quoted(entry->command->name());
  }
  if (count == 1) parts.push_back(base::format("1 queued operation, {}", first));
  if (count > 1) parts.push_back(base::format("{} queued operations, from {} on", count, first));
  if (const std::size_t callbacks = stream.callbacks.unfinished();
      callbacks > (called_exit ? 1 : 0)) {
    parts.emplace_back("its events' callbacks");
  }
  if (stream.completed() < stream.fifo.last_queued_work()) {
    parts.emplace_back("whatever the device has not finished");
  }
  return base::join(parts);
}

void report_unfinished() {
  constexpr std::size_t most_named = 8;
  std::size_t count = 0;
  for (const auto& stream : all_streams()) {
    const std::string left = unfinished_work(*stream);
    if (left.empty() || ++count > most_named) continue;
    base::log(LogLevel::warning, "exit dropped work of {}: {}; call shutdown first to finish it",
              stream->describe(), left);
  }
  if (count > most_named) {
    base::log(LogLevel::warning, "exit dropped work of {} more streams", count - most_named);
  }
}

void report() noexcept try {
  if (!reported.exchange(true)) report_unfinished();
  if (!base::exiting()) return;
  for (const auto& stream : all_streams()) {
    const Failure failure = stream->failures.at(order::never);
    if (!failure || failure->seen) continue;
    base::log(LogLevel::warning, "the process exits before a failure was seen: {}",
              failure->error.what());
  }
} catch (const std::bad_alloc&) {
  base::log_text(LogLevel::warning, "exit may have dropped work; the host is out of memory");
}

constexpr base::QueuedWork streams_work{finish, report};

}  // namespace

void finish_streams_at_exit() noexcept { base::finish_at_exit(streams_work); }

}  // namespace oarlock::detail

bool oarlock::prepare_exit(bool success) noexcept {
  if (!success) detail::abandoned = true;
  if (detail::finish()) return true;
  detail::report();
  return false;
}
