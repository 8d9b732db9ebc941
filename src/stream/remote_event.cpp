#include "stream/remote_event.hpp"

#include <sys/socket.h>

#include "stream/remote_watcher.hpp"
#include "ticket/socket.hpp"

namespace oarlock::detail {
namespace {

/// The cpu device, opened apart from the program's use of it. So its synchronize, its reset and the
/// process's exit never wait for another process.
class Nowhere {
 public:
  Session& session() {
    std::unique_lock lock(mutex_);
    if (session_) return *session_;
    lock.unlock();
    const auto fresh = std::make_shared<Session>(Internal::state(Device("cpu", 0)));
    lock.lock();
    if (!session_) session_ = fresh;
    Session& kept = *session_;
    lock.unlock();  // before a spare one closes
    return kept;
  }

 private:
  base::Mutex<base::Rank::fields> mutex_;
  std::shared_ptr<Session> session_;
};
constinit base::PerProcess<Nowhere> nowhere;

/// Closing an event's descriptors takes about as long as waking up did, so its waiter leaves them
/// here, until the event goes or the next wait begins.
class SpentTicket {
 public:
  /// Returns the earlier one.
  std::shared_ptr<const Ticket> exchange(const RemoteEvent* owner,
                                         std::shared_ptr<const Ticket> ticket) noexcept {
    const std::lock_guard lock(mutex_);
    owner_ = owner;
    return std::exchange(ticket_, std::move(ticket));
  }
  std::shared_ptr<const Ticket> take_that_of(const RemoteEvent* owner) noexcept {
    const std::lock_guard lock(mutex_);
    return owner == owner_ ? std::move(ticket_) : nullptr;
  }

 private:
  base::Mutex<base::Rank::fields> mutex_;
  const RemoteEvent* owner_ = nullptr;
  std::shared_ptr<const Ticket> ticket_;
};
constinit base::PerProcess<SpentTicket> spent_ticket;

std::array<pollfd, 2> polls_of(const Ticket& ticket) noexcept {
  const std::span<const int> numbers = ticket.descriptors();
  return {{{numbers[0], POLLIN, 0}, {numbers.size() > 1 ? numbers[1] : -1, POLLIN, 0}}};
}

}  // namespace

RemoteEvent::RemoteEvent(Ticket ticket, std::int32_t process)
    : process_(process), ticket_(std::make_shared<Ticket>(std::move(ticket))) {
  stream = std::make_shared<LiveStream>(
      nowhere->session(), StreamOptions{.name = base::format("an event of process {}", process)},
      /*adopted=*/false);
  remote = true;
  const StreamLock lock = timeline().monitor.lock();
  tick = stream->take_tick();
  timeline().fifo.set_remote(true);
}

RemoteEvent::~RemoteEvent() { spent_ticket->take_that_of(this); }

std::shared_ptr<const Ticket> RemoteEvent::ticket() {
  if (stream->completed() >= tick) return nullptr;
  stream->session().check_process();
  const StreamLock lock = timeline().monitor.lock();
  return ticket_;
}

bool RemoteEvent::look() {
  const auto pending = ticket();
  if (!pending) return true;
  auto polls = polls_of(*pending);
  if (::poll(polls.data(), polls.size(), 0) <= 0) return false;
  conclude(*pending);
  return true;
}

void RemoteEvent::await(const base::Deadline& deadline) {
  const auto pending = ticket();
  if (!pending) return;
  spent_ticket->exchange(nullptr, nullptr);
  auto polls = polls_of(*pending);
  const std::string& name = timeline().options().name;
  if (!await_ready(polls, deadline, name)) {
    base::fail(ErrorCode::timeout, "{} did not complete in time; its work goes on, so wait again",
               name);
  }
  stream->session().check_process();  // an interrupt check may have forked
  conclude(*pending);
  spent_ticket->exchange(this, pending);
}

void RemoteEvent::watch() {
  if (look()) return;
  const auto pending = ticket();
  if (!pending || watch_remote(shared_from_this(), pending)) return;
  // With no thread to be had, whoever runs the workers' jobs looks, and tries again.
  post([self = shared_from_this(), pending] {
    auto polls = polls_of(*pending);
    ::poll(polls.data(), polls.size(), /*timeout=*/1);
    try {
      self->watch();
    } catch (...) {
      self->complete(current_failure());
    }
  });
}

// The outcome is sent before the process can end, so if it is not here now it never will be.
Failure RemoteEvent::outcome(const Ticket& ticket) const noexcept try {
  OutcomeMessage message;
  const ssize_t size =
      ::recv(ticket.descriptors()[0], &message, sizeof message, MSG_PEEK | MSG_DONTWAIT);
  if (size <= 0) {
    base::fail(ErrorCode::device_lost, "process {} ended before the event that it shared completed",
               process_);
  }
  const std::optional<Error> error = message.read(size, process_);
  return error ? make_failure(*error) : nullptr;
} catch (...) {
  return current_failure();
}

void RemoteEvent::conclude(const Ticket& ticket) noexcept { complete(outcome(ticket)); }

void RemoteEvent::complete(Failure result) noexcept {
  StreamLock lock = timeline().monitor.lock();
  if (!std::exchange(ticket_, nullptr)) return;  // another thread came first
  failure = std::move(result);
  timeline().fifo.set_remote(false);
  timeline().completion.advance(tick, lock);
}

}  // namespace oarlock::detail
