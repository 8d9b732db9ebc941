#include <thread>

#include "stream/deadlock_check.hpp"
#include "stream/live_stream.hpp"

namespace oarlock::detail {

// Returns a handle.
std::shared_ptr<Progress> ForeignQueue::find_or_adopt(Session& session, void* native,
                                                      StreamOptions options) {
  const auto find = [&](const void* name) {
    const auto known = session.find_stream(name);
    return known ? known->handle() : nullptr;
  };
  auto known = find(native);
  if (known) return known;
  const auto stream = std::make_shared<LiveStream>(session, std::move(options), /*adopted=*/true);
  void* queue = nullptr;
  session.driver.call(&OarlockBackend::adopt_queue, native, &queue);
  // A vendor's default stream may have several names.
  void* name = native;
  if (session.driver.table().native_queue != nullptr) {
    name = session.driver.call_if_possible(&OarlockBackend::native_queue, queue);
    known = find(name);
  }
  if (!known) {
    auto handle = stream->start(queue);
    for (const void* each : {native, name}) session.name_stream(each, *stream);
    return handle;
  }
  session.driver.call_if_possible(&OarlockBackend::destroy_queue, queue);
  return known;
}

Stream ForeignQueue::adopt(Device device, void* native, StreamOptions options,
                           Function<void()> release) {
  const Lease session = Internal::state(device).open();
  if (!session->device.has(Feature::streams) || session->driver.table().adopt_queue == nullptr) {
    base::fail(ErrorCode::unsupported, "{} has no vendor streams to adopt; make a Stream instead",
               device.id());
  }
  const std::lock_guard one_at_a_time(session->adoption_mutex);
  const auto handle =
      std::static_pointer_cast<Sink>(find_or_adopt(*session, native, std::move(options)));
  LiveStream& stream = LiveStream::of(*handle);
  stream.set_exposed();
  if (release) {  // the handle keeps retirement from reading these meanwhile
    stream.foreign.releases_.push_back(std::move(release));
    stream.foreign.has_releases_ = true;
  }
  return Internal::wrap<Stream>(handle);
}

void* ForeignQueue::expose() {
  if (stream_.queue() == nullptr) return nullptr;
  stream_.set_exposed();
  const TaskFrame* frame = TaskFrame::current();
  if (frame == nullptr || &frame->stream != &stream_ || frame->kind == TaskFrame::Kind::callback) {
    stream_.synchronize(
        {.tick = stream_.enqueued(), .stage = Goal::Stage::issued, .ends_on_loss = true},
        stream_.clock());
  }
  return stream_.native_queue();
}

// After exit has finished all work, and stopped the vendor, others can add none.
bool ForeignQueue::others_add_work() const noexcept {
  return stream_.exposed() && !base::exit_left_no_work();
}

// The skipped tick is for what others may have queued, which must end before the entry is drained.
order::Tick ForeignQueue::upcoming_tick() const noexcept {
  return stream_.enqueued() + (others_add_work() ? 2 : 1);
}

order::Tick ForeignQueue::take_up_to(order::Tick tick) noexcept {
  OARLOCK_ASSERT(stream_.monitor.held() && !stream_.retirement.begun());
  while (stream_.take_tick() < tick) {
  }
  return tick;
}

order::Tick ForeignQueue::retirement_tick() noexcept {
  return stream_.adopted() ? stream_.take_tick() : next_tick();
}

order::Tick ForeignQueue::frontier() noexcept {
  const bool may_have_theirs =
      others_add_work() && !stream_.retirement.begun() && !stream_.failures.lost();
  return may_have_theirs ? stream_.take_tick() : stream_.enqueued();
}

// Only a fresh marker covers what others have queued, but it may never be complete when first
// asked. So a loop of polls asks about one marker until it is.
bool ForeignQueue::all_done() {
  check_not_capturing();
  order::Tick tick = polled_;
  if (tick != stream_.enqueued() || tick == 0) {
    tick = stream_.frontier();
    if (const MarkerPtr marker = stream_.markers.covering(tick)) tick = marker->tick;
  }
  const bool finished = stream_.done(tick);
  polled_ = finished ? 0 : tick;
  return finished;
}

bool ForeignQueue::capturing_if_held() noexcept {
  if (!stream_.exposed()) return false;
  const Progress::Loan loan(stream_);
  return loan && capturing();
}

bool ForeignQueue::capturing() noexcept try {
  std::int32_t capturing = 0;
  return stream_.exposed() && !base::exiting() &&
         stream_.session().driver.try_call(&OarlockBackend::is_capturing, stream_.queue(),
                                           &capturing) &&
         capturing != 0;
} catch (const std::exception&) {
  stream_.failures.fail_in_queue(stream_.enqueued());
  return false;
}

void ForeignQueue::check_not_capturing() {
  if (capturing()) throw_capturing();
}

void ForeignQueue::throw_capturing() const {
  base::fail(ErrorCode::unsupported,
             "{} is being captured into a graph; end the capture before using it through oarlock",
             stream_.describe());
}

void ForeignQueue::pause() noexcept { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

void ForeignQueue::outlast_capture() noexcept {
  while (capturing()) pause();
}

bool ForeignQueue::await_issue(order::Tick tick) noexcept try {
  DeadlockCheck check(stream_, tick, stream_.clock(), /*with_callbacks=*/false);
  const WaitResult result = stream_.wait(
      {.tick = tick, .stage = Goal::Stage::issued, .ends_on_loss = true, .interruptible = true},
      &check);
  return result == WaitResult::reached || result == WaitResult::exiting;
} catch (const std::exception&) {
  return false;  // from the stream's own task, the work can only follow that task
}

void ForeignQueue::hand_over(order::Tick tick) noexcept {
  if (!stream_.adopted()) return;
  if (!await_issue(tick)) {
    for (order::Tick seen = left_behind_; seen < tick;)
      left_behind_.compare_exchange_weak(seen, tick);
    return;
  }
  // What a task enqueued on its own stream comes before the owner's next work, too.
  order::Tick seen = left_behind_.load(std::memory_order_relaxed);
  if (seen != 0 && (seen <= tick || await_issue(seen)))
    left_behind_.compare_exchange_strong(seen, 0);
}

void ForeignQueue::catch_up() {
  order::Tick seen = left_behind_.load(std::memory_order_relaxed);
  if (seen == 0 || inside_task()) return;
  expose();
  left_behind_.compare_exchange_strong(seen, 0);
}

void ForeignQueue::run_releases() noexcept {
  for (auto& release : std::exchange(releases_, {})) {
    run_and_log("the release of an adopted stream", release);
  }
}

}  // namespace oarlock::detail
