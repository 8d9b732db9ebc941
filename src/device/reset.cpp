#include "device/reset.hpp"

#include "base/text.hpp"
#include "device/endings.hpp"
#include "device/stranded.hpp"
#include "device/task_frame.hpp"

namespace oarlock {
namespace detail {
namespace {

bool program_holds(Session& session, const Progress& stream) {
  const long handles = stream.program_handles();
  const std::lock_guard lock(session.context_mutex);
  const DefaultContext* context = session.default_context.get();
  return handles > (context != nullptr ? context->private_handles(stream) : 0);
}

// Their work may hold the last handle to anything, another stream included.
void finish_abandoned_streams(Session& session) {
  std::vector<std::shared_ptr<Progress>> left = session.streams();
  const auto finish = [&](const std::shared_ptr<Progress>& stream) {
    if (program_holds(session, *stream)) return false;
    wait_for_work(*stream);
    return true;
  };
  while (std::erase_if(left, finish) > 0) {
  }
}

std::vector<std::string> held_objects(const Lease& session) {
  std::vector<std::string> held = session->memory->held();
  for (const auto& stream : session->streams()) {
    if (program_holds(*session, *stream)) held.push_back(stream->describe());
  }
  if (held.empty() && session.use_count() > 2) {  // beyond the device's own lease, and this one
    held.emplace_back("a pool, adopted buffer, program, graph, communicator, timed event or guard");
  }
  constexpr std::size_t most_named = 8;
  if (held.size() > most_named) {
    const std::size_t more = held.size() - most_named;
    held.resize(most_named);
    held.push_back(base::format("and {} more", more));
  }
  return held;
}

}  // namespace

void wait_for_work(Progress& stream) {
  stream.wait_if_possible(
      {.tick = stream.frontier(), .stage = Goal::Stage::called_back, .interruptible = true});
  if (stream.program_handles() > 0) return;
  stream.wait_if_possible({.stage = Goal::Stage::retired, .interruptible = true});
}

void give_back_unused(Session& session) {
  session.reaper.drain();
  session.memory->trim();
  session.events.trim();
}

std::vector<std::string> close_device(const Lease& session, Timeout for_peers) {
  finish_abandoned_streams(*session);
  if (stranded::any()) return {"stranded work"};  // which may use any device's memory
  if (auto held = held_objects(session); !held.empty()) return held;

  std::unique_lock lock(session->context_mutex);
  auto context = std::move(session->default_context);
  lock.unlock();
  context.reset();
  finish_abandoned_streams(*session);
  give_back_unused(*session);
  endings::await(*session, for_peers);
  if (endings::any(*session)) return {"a communicator whose other ranks have not been dropped"};

  const bool closed = session->device.close_if_unleased(session, [&] {
    if (stranded::any() || endings::any(*session) || !session->streams().empty() ||
        !session->memory->held().empty() || !session->memory->close()) {
      return false;
    }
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

}  // namespace oarlock
