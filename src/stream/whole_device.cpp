// Waiting for every stream of a device: Device::synchronize and shutdown.
#include "device/reset.hpp"
#include "stream/live_stream.hpp"

namespace oarlock {

using namespace detail;

void Device::synchronize(Timeout timeout) const {
  const base::Deadline deadline(timeout);
  const Lease session = state_->if_open();
  if (!session) return;
  const auto moments = checking() ? RaceChecker::now(*session) : std::vector<Moment>();
  Failure first;
  for (const auto& stream : session->streams()) {
    const bool dropped = stream->handle_count() == 0;
    const Failure failure =
        LiveStream::of(*stream).synchronize_all(deadline, /*holds_handle=*/false);
    if (!first && !dropped) first = failure;
  }
  for (const Moment& moment : moments) RaceChecker::host_waited(moment);
  if (const Error* fault = session->driver.lost()) throw Error(*fault);
  if (first) first->raise();
}

void shutdown() {
  refuse_inside_task("shutdown");
  if (base::exiting()) return;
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
