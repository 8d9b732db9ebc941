#include <oarlock/stream.hpp>

#include "base/text.hpp"
#include "command/recording_sink.hpp"
#include "command/work.hpp"
#include "stream/awaited_work.hpp"
#include "stream/live_stream.hpp"

namespace oarlock {
namespace detail {
namespace {

class LendHandle final : public Command {
 public:
  LendHandle(std::string library, void* handle)
      : Command(Role::control), library_(std::move(library)), handle_(handle) {}

  std::string_view name() const noexcept override { return "set_handle"; }
  Step issue(Work& work) const override {
    work.equipment.handle(library_).lent = handle_;
    return Step::finished;
  }

 private:
  std::string library_;
  void* handle_;
};

// The program's Event holds the device open, and the marker's vendor event with it. Our own copies
// of the marker hold neither, or a reset could be refused for an event that the program has
// dropped.
MarkerPtr record_timed(LiveStream& stream) {
  Lease lease = stream.session().device.open();
  const MarkerPtr marker = stream.markers.record(/*timed=*/true);
  return {marker.get(), [&stream, marker, lease = std::move(lease)](Marker* /*same*/) {
            if (lease->inherited()) return;
            const StreamLock lock = stream.monitor.lock();
            marker->keeps_event = false;
            if (stream.completed() >= marker->tick) marker->event.reset();
          }};
}

}  // namespace
}  // namespace detail

using namespace detail;

Stream::Stream(Device device, StreamOptions options)
    : Stream(LiveStream::create(device, std::move(options))) {}

Stream Stream::adopt(Device device, void* native, StreamOptions options, Function<void()> release) {
  return ForeignQueue::adopt(device, native, std::move(options), std::move(release));
}

Device Stream::device() const { return Internal::wrap(state_->session().device); }
std::uint64_t Stream::id() const { return state_->id(); }
const StreamOptions& Stream::options() const { return state_->options(); }
void* Stream::native() const { return LiveStream::of(*this, "Stream::native").foreign.expose(); }

void Stream::set_handle(std::string_view library, void* handle) const {
  LiveStream::of(*this, "Stream::set_handle")
      .enqueue(one_shot<LendHandle>(base::lower(library), handle), nullptr);
}

Event Stream::record(EventOptions options) const {
  if (auto* recording = RecordingSink::of(Sink::of(*this));
      recording != nullptr && !options.timing) {
    return Internal::wrap<Event>(recording->mark());
  }
  LiveStream& stream = LiveStream::of(*this, "an event with timing");
  return Internal::wrap<Event>(options.timing ? record_timed(stream) : stream.markers.record());
}

void Stream::wait(const Event& event) const {
  Sink& stream = Sink::of(*this);
  if (const MarkerPtr& marker = Internal::state(event)) stream.wait_for(Marker::ours(marker));
}

void Stream::wait(const Stream& other) const {
  Sink& stream = Sink::of(*this);
  if (other == *this) return;
  Sink& source = Sink::of(other);
  if (auto* recording = RecordingSink::of(source)) return stream.wait_for(recording->mark());
  if (stream.stand_in() != nullptr) stream.refuse("waiting for " + source.describe());
  stream.wait_for(LiveStream::of(source).markers.latest());
}

bool Stream::done() const {
  LiveStream& stream = LiveStream::of(*this, "Stream::done");
  const Moment moment = stream.moment();
  if (!(stream.exposed() ? stream.foreign.all_done() : stream.done(stream.enqueued())))
    return false;
  RaceChecker::host_waited(moment);
  return true;
}

void Stream::synchronize(Timeout timeout) const {
  const Failure failure =
      AwaitedWork(LiveStream::of(*this, "Stream::synchronize"), /*holds_handle=*/true)
          .wait(base::Deadline(timeout));
  if (failure) failure->raise();
}

void Stream::clear_error() const { LiveStream::of(*this, "Stream::clear_error").clear_error(); }

}  // namespace oarlock
