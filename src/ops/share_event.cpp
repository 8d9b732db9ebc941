// Events between processes.
#include <sys/socket.h>

#include <map>

#include "stream/remote_event.hpp"
#include "ticket/outlet.hpp"

namespace oarlock {
namespace detail {
namespace {

/// What this process has shared, for the tickets that come back to it.
class SharedEvents {
 public:
  void add(const TicketFields::Token& token, const MarkerPtr& marker) {
    const std::lock_guard lock(mutex_);
    if (markers_.size() >= sweep_at_) {
      std::erase_if(markers_, [](const auto& known) { return known.second.expired(); });
      sweep_at_ = 2 * markers_.size() + 16;
    }
    markers_.emplace(token, marker);
  }
  MarkerPtr find(const TicketFields::Token& token) {
    const std::lock_guard lock(mutex_);
    const auto found = markers_.find(token);
    return found != markers_.end() ? found->second.lock() : nullptr;
  }

  /// The race checker cannot see what another process waited for. So that it reports no race that
  /// is not one, an opened event counts as coming after all the events shared from here so far.
  Moment moment;

 private:
  base::Mutex<base::Rank::fields> mutex_;
  std::map<TicketFields::Token, std::weak_ptr<Marker>> markers_;
  std::size_t sweep_at_ = 0;
};
constinit base::PerProcess<SharedEvents> shared_events;

class EventHerald final : public Herald {
 public:
  EventHerald(MarkerPtr marker, base::Descriptor& inlet)
      : marker_(std::move(marker)), outlet_(inlet) {}

  void announce() noexcept override {
    outlet_.send(marker_ && marker_->failure ? &marker_->failure->error : nullptr);
  }
  void wake() noexcept override {}  // the stream lets go of this, which closes the outlet

 private:
  MarkerPtr marker_;
  Outlet outlet_;
};

void check_is_inlet(int descriptor) {
  int type = 0;
  socklen_t size = sizeof type;
  if (::getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &size) != 0 || type != SOCK_SEQPACKET) {
    base::fail(ErrorCode::invalid_argument, "Event::open: the ticket was not made by Event::share");
  }
}

}  // namespace
}  // namespace detail

using namespace detail;

Ticket Event::share() const {
  const MarkerPtr marker = state_ ? Marker::ours(state_) : nullptr;
  LiveStream* const stream = marker ? &LiveStream::of(*marker, "Event::share") : nullptr;
  if (RemoteEvent* remote = marker ? RemoteEvent::of(*marker) : nullptr) {
    // Its own ticket, so that the next process does not depend on this one.
    if (const auto ticket = remote->ticket()) return copy_of(*ticket);
  }
  const bool pending = marker && stream->completed() < marker->tick;
  if (pending) stream->session().check_process();

  base::Descriptor inlet;
  const auto herald = std::make_shared<EventHerald>(marker, inlet);
  const base::Descriptor process = pending ? watch_on_this_process() : base::Descriptor();
  const std::array descriptors{inlet.get(), process.get()};
  Ticket ticket = make_ticket({.kind = TicketFields::Kind::event},
                              std::span(descriptors).first(process ? 2 : 1));
  // A timed one's copy would look timed, though it does not keep the vendor's event.
  if (marker && !marker->timed) {
    shared_events->add(TicketFields::read(ticket.bytes()).token, marker);
  }
  if (marker && marker->moment) RaceChecker::merge(shared_events->moment, marker->moment);
  if (!pending || !stream->announcements.add(marker->tick, herald)) herald->announce();
  return ticket;
}

Event Event::open(Ticket ticket) {
  const TicketFields fields = fields_of(ticket, TicketFields::Kind::event, "Event::open");
  check_is_inlet(ticket.descriptors()[0]);
  if (MarkerPtr own = shared_events->find(fields.token))
    return Internal::wrap<Event>(std::move(own));
  auto remote = std::make_shared<RemoteEvent>(std::move(ticket), fields.process);
  if (checking()) RaceChecker::merge(remote->moment, shared_events->moment);
  remote->look();
  return Internal::wrap<Event>(MarkerPtr(std::move(remote)));
}

}  // namespace oarlock
