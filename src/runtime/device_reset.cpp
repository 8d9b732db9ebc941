#include <thread>

#include <oarlock/device.hpp>

#include "base/log.hpp"
#include "base/text.hpp"
#include "runtime/diagnostics/trace.hpp"
#include "runtime/stranded.hpp"
#include "runtime/stream_state.hpp"

namespace oarlock {
namespace detail {
namespace {

bool program_holds(Session& session, const StreamState& stream) {
  const std::lock_guard lock(session.context_mutex);
  const DefaultContext* context = session.default_context.get();
  return stream.handle_count() > (context != nullptr ? context->private_handles(stream) : 0);
}

void wait_for_work(StreamState& stream) {
  stream.wait({.tick = stream.frontier(),
               .stage = StreamState::Goal::Stage::called_back,
               .interruptible = true});
  if (stream.handle_count() == 0) stream.wait_until_retired();
  if (tracing()) Trace::catch_up(stream);  // it may hold timed events
}

// Their work may hold the last handle to anything, another stream included.
void finish_abandoned_streams(Session& session) {
  std::vector<std::shared_ptr<StreamState>> left = session.streams();
  const auto finish = [&](const std::shared_ptr<StreamState>& stream) {
    if (program_holds(session, *stream)) return false;
    wait_for_work(*stream);
    return true;
  };
  while (std::erase_if(left, finish) > 0) {
  }
}

// A worker that has just seen a timed event complete may not yet have let go of it.
bool is_leased(const Lease& session) {
  const auto leased = [&] { return session.use_count() > 2; };
  for (int looks = 0; looks < 50 && leased(); ++looks) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return leased();
}

std::vector<std::string> held_objects(const Lease& session) {
  std::vector<std::string> held = held_memory(*session);
  for (const auto& stream : session->streams()) {
    if (program_holds(*session, *stream)) held.push_back(stream->describe());
  }
  if (held.empty() && is_leased(session)) {
    held.emplace_back("a pool, adopted buffer, program, communicator, timed event or guard");
  }
  constexpr std::size_t most_named = 8;
  if (held.size() > most_named) {
    const std::size_t more = held.size() - most_named;
    held.resize(most_named);
    held.push_back(base::format("and {} more", more));
  }
  return held;
}

void give_back_unused(Session& session) {
  session.reaper.drain();
  trim_memory(session);
  session.events.trim();
}

// Returns what stood in the way; nothing if the device is closed now.
std::vector<std::string> close_device(const Lease& session) {
  finish_abandoned_streams(*session);
  if (stranded::any()) return {"stranded work"};  // which may use any device's memory
  if (auto held = held_objects(session); !held.empty()) return held;

  std::unique_lock lock(session->context_mutex);
  auto context = std::move(session->default_context);
  lock.unlock();
  context.reset();
  finish_abandoned_streams(*session);
  give_back_unused(*session);

  const bool closed = session->device.close_if_unleased(session, [&] {
    if (stranded::any() || !session->streams().empty() || !held_memory(*session).empty())
      return false;
    close_memory(*session);
    session->memory.reset();
    session->reaper.drain_finished();
    session->events.close();
    session->driver.close();
    return true;
  });
  if (!closed) return {"what another thread made meanwhile"};
  base::log(LogLevel::info, "closed {}", session->device.id);
  return {};
}

void refuse_inside_task(std::string_view call) {
  if (!inside_task()) return;
  base::fail(ErrorCode::deadlock,
             "{} waits for streams, so it cannot be called from a task or callback of {}", call,
             TaskFrame::current()->stream.describe());
}

}  // namespace
}  // namespace detail

void Device::reset() const {
  detail::refuse_inside_task("Device::reset");
  const detail::Lease session = state_->if_open();
  if (!session || base::exiting()) return;
  const std::vector<std::string> held = detail::close_device(session);
  if (held.empty()) return;
  if (const auto failure = detail::stranded::any()) {
    base::fail(failure->code(), "{} cannot be reset yet: {}", id(), failure->what());
  }
  base::fail(ErrorCode::invalid_argument,
             "{} cannot be reset while the program holds {}; drop them first", id(),
             base::join(held));
}

void shutdown() {
  detail::refuse_inside_task("shutdown");
  if (base::exiting()) return;
  std::vector<detail::Lease> sessions;
  for (detail::DeviceState* device : detail::DeviceState::known()) {
    if (!device->backend.callable()) continue;
    if (detail::Lease session = device->if_open()) sessions.push_back(std::move(session));
  }
  for (const detail::Lease& session : sessions) {
    const auto moments = detail::RaceChecker::now(*session);
    for (const auto& stream : session->streams()) detail::wait_for_work(*stream);
    for (const detail::Moment& moment : moments) detail::RaceChecker::host_waited(moment);
  }
  for (const detail::Lease& session : sessions) {
    if (!detail::close_device(session).empty()) detail::give_back_unused(*session);
  }
}

}  // namespace oarlock
