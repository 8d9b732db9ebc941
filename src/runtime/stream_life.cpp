// A stream's making, adoption and retirement.
#include "base/log.hpp"
#include "base/text.hpp"
#include "cpu/internal.hpp"
#include "runtime/internal.hpp"
#include "runtime/pool/make_room.hpp"
#include "runtime/stream_state.hpp"
#include "runtime/work.hpp"

namespace oarlock::detail {

/// The last operation of a stream: it gives back what the stream holds.
class StreamState::Retire final : public Operation {
 public:
  explicit Retire(bool has_releases) : Operation(has_releases ? Role::release : Role::control) {}

  std::string_view name() const noexcept override { return "retirement"; }

  // Possibly in a destructor, so only where there is nothing to destroy.
  Step issue(Work& work) override {
    const StreamState& stream = work.stream;
    if (stream.queue_ != nullptr || !stream.resources.handles.empty() || stream.options_.threads) {
      return Step::needs_host;
    }
    run(work);
    return Step::finished;
  }

  void run(Work& work) override {
    StreamState& stream = work.stream;
    driver::OpenDevice& driver = stream.session_->driver;
    stream.drop_spare_workspaces(0);
    stream.complete(tick);
    if (tracing()) Trace::retire(stream);
    for (const auto& handle : std::exchange(stream.resources.handles, {})) {
      if (handle.own == nullptr) continue;
      driver.call_if_possible(&OarlockBackend::destroy_handle, handle.library.c_str(), handle.own);
    }
    if (stream.queue_ != nullptr)
      driver.call_if_possible(&OarlockBackend::destroy_queue, stream.queue_);
    for (auto& release : std::exchange(stream.releases_, {})) {
      run_and_log("the release of an adopted stream", release);
    }
    if (const Failure failure = stream.failure_at(tick); failure && !noticed(stream, failure)) {
      base::log(LogLevel::warning, "a stream was dropped before its failure was seen: {}",
                failure->error.what());
    }
    forget(stream);
  }

 private:
  static bool noticed(StreamState& stream, const Failure& failure) {
    const std::lock_guard lock(stream.mutex_);
    return failure->seen || std::ranges::any_of(stream.callbacks_, [&](const auto& due) {
             return due.second.marker && due.second.marker->failure == failure;
           });
  }

  // Streams that waited for each other, and a stream and its last marker, hold each other.
  static void forget(StreamState& stream) {
    order::Clock::Shared clock;
    MarkerPtr marker;
    {
      const std::lock_guard lock(stream.mutex_);
      const std::lock_guard clock_lock(stream.clock_lock_);
      clock.swap(stream.clock_);
      marker.swap(stream.last_marker_);
    }
    stream.options_.threads.reset();
    RaceChecker::retire(stream);
    forget_stream(stream);
    const std::lock_guard lock(stream.mutex_);
    stream.forgotten_ = true;
    stream.leave_session_if_done();
  }
};

StreamState::StreamState(Session& session, StreamOptions options, bool adopted)
    : session_(session.shared_from_this()),
      options_(std::move(options)),
      adopted_(adopted),
      seeded_(session.device.seed.has_value()),
      exposed_(adopted) {
  if (options_.priority < Priority::low || options_.priority > Priority::high) {
    base::fail(ErrorCode::invalid_argument, "{} is not a Priority; use low, normal or high",
               static_cast<int>(options_.priority));
  }
}

Stream StreamState::start() {
  if (queue_ != nullptr) {
    native_ = session_->driver.call_if_possible(&OarlockBackend::native_queue, queue_);
  }
  std::shared_ptr<StreamState> handle(this, [](StreamState* stream) { stream->retire(); });
  handles_ = handle;
  session_->add_stream(shared_from_this());
  if (const Error* fault = session_->driver.lost()) throw Error(*fault);
  return Internal::wrap<Stream>(std::move(handle));
}

Stream StreamState::create(Device device, StreamOptions options) {
  const Lease session = Internal::state(device).open();
  // Makers pay for what was dropped, so vendor objects cannot pile up faster than they go.
  for (const auto& dropped : session->dropped_streams(4)) dropped->finish_retiring();
  const auto stream = std::make_shared<StreamState>(*session, std::move(options), false);
  if (session->device.has(Feature::streams)) {
    making_room(*session, [&] {
      session->driver.call(&OarlockBackend::create_queue,
                           static_cast<OarlockPriority>(stream->options_.priority),
                           &stream->queue_);
    });
  }
  return stream->start();
}

Stream StreamState::adopt(Device device, void* native, StreamOptions options,
                          Function<void()> release) {
  const Lease session = Internal::state(device).open();
  if (!session->device.has(Feature::streams) || session->driver.table().adopt_queue == nullptr) {
    base::fail(ErrorCode::unsupported, "{} has no vendor streams to adopt; make a Stream instead",
               device.id());
  }
  const base::HeldLog held_log;
  const std::lock_guard one_at_a_time(session->adoption_mutex);
  driver::OpenDevice& driver = session->driver;
  const auto find = [&](auto same) -> std::shared_ptr<StreamState> {
    for (const auto& known : session->streams()) {
      if (auto handle = same(*known) ? known->handle() : nullptr) return handle;
    }
    return nullptr;
  };
  const auto find_or_make = [&] {
    auto known = find([&](const StreamState& other) {
      return native != nullptr ? other.native_ == native : other.adopted_ && !other.adopted_as_;
    });
    if (known) return Internal::wrap<Stream>(std::move(known));
    const auto stream = std::make_shared<StreamState>(*session, std::move(options), true);
    driver.call(&OarlockBackend::adopt_queue, native, &stream->queue_);
    stream->adopted_as_ = native;
    // A vendor's default stream may have several names.
    void* name = driver.call_if_possible(&OarlockBackend::native_queue, stream->queue_);
    known = find([&](const StreamState& other) {
      return other.adopted_ &&
             (driver.table().native_queue != nullptr ? other.native_ == name
                                                     : other.adopted_as_ == native);
    });
    if (known) {
      driver.call_if_possible(&OarlockBackend::destroy_queue, stream->queue_);
      return Internal::wrap<Stream>(std::move(known));
    }
    return stream->start();
  };
  Stream stream = find_or_make();
  StreamState& state = of(stream);
  state.exposed_ = true;
  const std::lock_guard lock(state.mutex_);
  if (release) state.releases_.push_back(std::move(release));
  return stream;
}

StreamState& StreamState::of(const Stream& stream) {
  StreamState& state = *Internal::state(stream);
  state.session_->check_process();
  return state;
}

const cpu::ThreadPool& StreamState::threads() const {
  return options_.threads ? *options_.threads : cpu::shared_pool();
}

std::string StreamState::describe() const {
  return base::format("stream {} of {}",
                      options_.name.empty() ? std::to_string(id()) : base::quoted(options_.name),
                      session_->device.id);
}

bool StreamState::capturing() noexcept {
  std::int32_t capturing = 0;
  try {
    return session_->driver.try_call(&OarlockBackend::is_capturing, queue_, &capturing) &&
           capturing != 0;
  } catch (const Error&) {
    fail_in_queue(enqueued());
    return false;
  }
}

void StreamState::throw_capturing() const {
  base::fail(ErrorCode::unsupported,
             "{} is being captured into a graph; end the capture before using it through oarlock",
             describe());
}

void* StreamState::expose() {
  if (queue_ == nullptr) return nullptr;
  exposed_ = true;
  const TaskFrame* frame = TaskFrame::current();
  if (frame == nullptr || &frame->stream != this || frame->kind == TaskFrame::Kind::callback) {
    synchronize({.tick = enqueued(), .stage = Goal::Stage::issued, .ends_on_loss = true}, clock());
  }
  return native_;
}

void StreamState::catch_up() {
  if (inside_task()) return;
  Tick seen = left_behind_;
  expose();
  left_behind_.compare_exchange_strong(seen, 0);
}

void StreamState::retire() noexcept {
  if (session_->inherited()) return;
  const auto self = shared_from_this();
  Lock lock(mutex_);
  has_releases_ = !releases_.empty();
  auto operation = std::make_unique<Retire>(has_releases_);
  // What the owner of an adopted queue has added since is not ours to wait for.
  retired_at_ = operation->tick = adopted_ ? take_tick() : next_tick();
  append(std::move(operation), lock);
  session_->note_dropped(self);
}

void StreamState::finish_retiring() {
  if (const TaskFrame* frame = TaskFrame::current(); frame != nullptr && &frame->stream == this) {
    return;
  }
  Lock lock(mutex_);
  const Tick last = retired_at_;
  const auto only_retirement_is_left = [&] {
    return issued() + 1 == last && completed() + 1 >= last && !has_releases_;
  };
  while (only_retirement_is_left() && !base::exiting()) {
    if (issuer_ != Issuer::running) return issue_up_to(last, /*may_block=*/true, lock);
    sleep({}, lock);
  }
}

void StreamState::wait_until_retired() {
  Lock lock(mutex_);
  while (retired_at_ == order::never) sleep(base::Deadline(std::chrono::milliseconds(1)), lock);
  const Tick last = retired_at_;
  lock.unlock();
  wait({.tick = last, .stage = Goal::Stage::issued, .interruptible = true});
}

}  // namespace oarlock::detail
