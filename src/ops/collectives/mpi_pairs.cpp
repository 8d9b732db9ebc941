// Send, receive and exchange over MPI. Both ends greet each other before any data moves. The two
// directions then go on independently, since the peer may serve them in two operations.
#include <algorithm>
#include <cstring>

#include "ops/collectives/mpi_engine.hpp"

namespace oarlock::detail::collectives {
namespace {

class Pairwise {
 public:
  Pairwise(MpiEngine& engine, const Request& request, Work& work)
      : engine_(engine), link_(*engine.link), request_(request), work_(work) {}

  void run() {
    link_.throw_if_aborted();
    std::memcpy(greeting(engine_.rank).header(), static_cast<const Call*>(&request_), sizeof(Call));
    greet(request_.to);
    if (request_.from != request_.to) greet(request_.from);
    while (!out_.over || !in_.over) {
      for (MpiLink::Waiter waiter(link_, &request_); !advance();) {
        for (const Flow* flow : {&in_, &out_}) {
          if (!flow->over) waiter.pause(*flow->awaited);
        }
      }
    }
    for (const int peer : {request_.to, request_.from}) {
      if (peer != nobody) link_.wait(engine_.sharing(0, peer), &request_);
    }
  }

 private:
  struct Flow {
    bool sends;
    int peer;
    std::uint64_t bytes;
    bool over = peer == nobody, matched = false;
    std::uint64_t posted = 0, finished = 0;  // pieces
    const MpiLink::Message* awaited = nullptr;
  };

  [[nodiscard]] MpiEngine::Slot greeting(int owner) const {
    return engine_.slot(MpiEngine::shared, 0, owner);
  }

  void greet(int peer) {
    if (peer == nobody) return;
    link_.send(engine_.sharing(0, peer), greeting(engine_.rank).header(), sizeof(Call), peer,
               MpiLink::Channel::greeting);
  }

  bool advance() {
    const bool heard = hear(out_);
    const bool heard_more = hear(in_);
    const bool sent = move(out_);
    return move(in_) || sent || heard || heard_more;
  }

  // Takes the peer's next greeting, if the last one is used up, and matches what it can.
  bool hear(Flow& flow) {
    if (flow.over || flow.matched) return false;
    const int peer = flow.peer;
    MpiEngine::Offer& offer = engine_.offers[peer];
    if (!offer.open()) {
      MpiLink::Message& message = engine_.message(MpiEngine::shared, 0, peer);
      flow.awaited = &message;
      if (!message.pending) {  // it may be a collective's, with data
        link_.receive(message, greeting(peer).header(),
                      MpiEngine::header_bytes + engine_.piece_bytes, peer,
                      MpiLink::Channel::greeting);
      }
      if (!link_.test(message)) return false;
      std::memcpy(&offer.call, greeting(peer).header(), sizeof(Call));
      offer.sends = offer.call.to == engine_.rank;
      offer.receives = offer.call.from == engine_.rank;
    }
    const bool sends = match(out_, peer, offer.receives, offer.call.destination_bytes);
    const bool receives = match(in_, peer, offer.sends, offer.call.source_bytes);
    if (!sends && !receives) engine_.disagree(request_, peer, offer.call);
    return true;
  }

  bool match(Flow& flow, int peer, bool& offered, std::uint64_t bytes) {
    if (flow.peer != peer || flow.matched || !offered) return false;
    if (flow.bytes != bytes) engine_.disagree(request_, peer, engine_.offers[peer].call);
    offered = false;
    flow.matched = true;
    return true;
  }

  bool move(Flow& flow) {
    if (flow.over || !flow.matched) return false;
    const std::uint64_t piece = engine_.piece_bytes;
    const auto use = flow.sends ? MpiEngine::outgoing : MpiEngine::incoming;
    const auto bytes_of = [&](std::uint64_t at) {
      return std::min(piece, flow.bytes - at * piece);
    };
    for (; flow.posted * piece < flow.bytes && flow.posted < flow.finished + 2; ++flow.posted) {
      const std::uint64_t at = flow.posted;
      const Location slot = engine_.slot(use, at, flow.peer).data;
      MpiLink::Message& message = engine_.message(use, at, flow.peer);
      if (flow.sends) {
        stage_for_peer(work_, slot, request_.source + at * piece, bytes_of(at));
        link_.send(message, slot.address(), bytes_of(at), flow.peer, MpiLink::Channel::data);
      } else {
        link_.receive(message, slot.address(), piece, flow.peer, MpiLink::Channel::data);
      }
    }
    if (flow.finished < flow.posted) {
      const std::uint64_t at = flow.finished;
      MpiLink::Message& message = engine_.message(use, at, flow.peer);
      flow.awaited = &message;
      if (!link_.test(message)) return false;
      if (!flow.sends) {
        copy_now(work_, request_.destination + at * piece, engine_.slot(use, at, flow.peer).data,
                 bytes_of(at));
      }
      ++flow.finished;
    }
    flow.over = flow.finished * piece >= flow.bytes;
    return true;
  }

  MpiEngine& engine_;
  MpiLink& link_;
  const Request& request_;
  Work& work_;
  Flow out_{true, request_.to, request_.source_bytes};
  Flow in_{false, request_.from, request_.destination_bytes};
};

}  // namespace

void run_pairwise(MpiEngine& engine, const Request& request, Work& work) {
  Pairwise(engine, request, work).run();
}

}  // namespace oarlock::detail::collectives
