// Waiting for every stream of a device: Device::synchronize and shutdown.
#include <list>

#include "device/reset.hpp"
#include "stream/awaited_work.hpp"
#include "stream/live_stream.hpp"

namespace oarlock {

using namespace detail;

namespace {

// Returns the first failure of a stream that the program holds, or else of one that it has dropped.
Failure wait_for_streams(Session& session, base::Deadline deadline) {
  struct Awaited {
    explicit Awaited(LiveStream& stream)
        : dropped(stream.program_handles() == 0), work(stream, /*holds_handle=*/false) {}
    bool dropped;
    AwaitedWork work;
  };
  const auto moments = checking() ? RaceChecker::now(session) : std::vector<Moment>();
  const auto streams = session.streams();
  std::list<Awaited> all;
  for (const auto& stream : streams) all.emplace_back(LiveStream::of(*stream));
  Failure first;
  for (Awaited& one : all) {
    Failure failure = one.work.wait(deadline);
    if (failure && one.dropped) session.keep_unseen(std::move(failure));
    if (!first && !one.dropped) first = failure;
  }
  for (const Moment& moment : moments) RaceChecker::host_waited(moment);
  return first ? first : session.take_unseen();
}

// Nothing can be given back any more, but the caller still counts on the work.
void shutdown_at_exit() {
  for (DeviceState* device : DeviceState::known()) {
    const auto session = device->latest_session();
    if (!session || session->inherited()) continue;
    for (const auto& known : session->streams()) {
      LiveStream& stream = LiveStream::of(*known);
      const Failure failure = AwaitedWork(stream, /*holds_handle=*/false).wait({});
      if (failure && failure->since_exit && !failure->seen) failure->raise();
    }
  }
}

}  // namespace

void Device::synchronize(Timeout timeout) const {
  const Lease session = state_->if_open();
  if (!session) return;
  const Failure failure = wait_for_streams(*session, base::Deadline(timeout));
  if (const Error* fault = session->driver.lost()) throw Error(*fault);
  if (failure) failure->raise();
}

void shutdown() {
  refuse_inside_task("shutdown");
  if (base::exiting()) return shutdown_at_exit();
  std::vector<Lease> sessions;
  for (DeviceState* device : DeviceState::known()) {
    if (!device->backend.callable()) continue;
    if (Lease session = device->if_open()) sessions.push_back(std::move(session));
  }
  for (const Lease& session : sessions) {
    const auto moments = RaceChecker::now(*session);
    for (const auto& stream : session->streams()) {
      wait_for_work(*stream);
      if (tracing()) Trace::catch_up(LiveStream::of(*stream));  // it may hold vendor events
    }
    for (const Moment& moment : moments) RaceChecker::host_waited(moment);
  }
  for (const Lease& session : sessions) {
    if (!close_device(session, std::chrono::seconds(5)).empty()) give_back_unused(*session);
  }
}

}  // namespace oarlock
