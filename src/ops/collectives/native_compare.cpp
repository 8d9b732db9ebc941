// With checking on, ranks of different processes show each other their calls before making them.
// The vendor's library carries these too, since ranks that joined by an id share nothing else.
#include "ops/collectives/native.hpp"

namespace oarlock::detail::collectives {
namespace {

/// One direction of an exchange.
Request half_of(Request request, bool sending) {
  request.kind = sending ? Kind::send : Kind::receive;
  (sending ? request.from : request.to) = nobody;
  (sending ? request.destination_bytes : request.source_bytes) = 0;
  return request;
}

class Comparison {
 public:
  Comparison(NativeEngine& engine, void* queue)
      : engine_(engine), driver_(engine.session->driver), queue_(queue), slots_(engine.scratch()) {}

  // Two at a time, so that a send meets a collective. Going by rising rank keeps those that agree
  // from waiting in a circle.
  Request run(Request request) {
    show(request);
    const bool gathered = !can_send();
    if (gathered) gather();
    std::optional<Error> disputed;
    for (int peer = 0; peer < engine_.size; ++peer) {
      const bool needed = request.involves_all() || request.to == peer || request.from == peer;
      for (bool asking = needed && peer != engine_.rank; asking;) {
        if (!gathered) trade_with(peer);
        const Call theirs = call_of(peer);
        const Match match(engine_.rank, request, peer, theirs);
        if (!match.agreed && !disputed)
          disputed = disagreement(engine_.rank, request, peer, theirs);
        // The rest of a collective's ranks can still learn of it for themselves.
        if (disputed && !(request.involves_all() && theirs.involves_all())) give_up(*disputed);
        asking = request.to == request.from && match.sends != match.receives;
        if (asking) {  // the peer will serve the other half in its next operation
          engine_.submit_wholly(queue_, half_of(request, match.sends));
          request = half_of(request, !match.sends);
          show(request);
        }
      }
    }
    if (disputed) give_up(*disputed);
    return request;
  }

 private:
  static constexpr std::uint64_t slot_bytes = NativeEngine::scratch_per_rank;

  [[nodiscard]] Location slot(int owner) const { return {&slots_, owner * slot_bytes}; }

  [[nodiscard]] Request trade(int peer) const {
    return {{.kind = Kind::exchange,
             .from = peer,
             .to = peer,
             .destination_bytes = slot_bytes,
             .source_bytes = slot_bytes},
            slot(peer),
            slot(engine_.rank)};
  }

  [[nodiscard]] bool can_send() const try {
    engine_.check(half_of(trade((engine_.rank + 1) % engine_.size), true));
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    return false;
  }

  void show(const Call& call) {
    driver_.call(&OarlockBackend::write, slots_.handle, slot(engine_.rank).offset,
                 static_cast<const void*>(&call), sizeof call);
  }

  // In two steps, because not every release can exchange.
  void trade_with(int peer) {
    for (const bool sending : {engine_.rank<peer, engine_.rank> peer}) {
      engine_.submit_wholly(queue_, half_of(trade(peer), sending), peer);
    }
    finish();
  }

  void gather() {
    engine_.submit_wholly(queue_, {{.kind = Kind::all_gather,
                                    .destination_bytes = engine_.size * slot_bytes,
                                    .source_bytes = slot_bytes},
                                   slot(0),
                                   slot(engine_.rank)});
    finish();
  }

  void finish() {
    driver_.call(&OarlockBackend::synchronize_queue, queue_);
    if (const auto cause = engine_.team->cause()) throw_aborted(*cause);
  }

  Call call_of(int peer) {
    Call theirs;
    driver_.call(&OarlockBackend::read, slots_.handle, slot(peer).offset,
                 static_cast<void*>(&theirs), sizeof theirs);
    return theirs;
  }

  [[noreturn]] void give_up(const Error& cause) {
    engine_.abort(cause);
    throw_aborted(cause);
  }

  NativeEngine& engine_;
  driver::OpenDevice& driver_;
  void* const queue_;
  const Region slots_;
};

}  // namespace

Request compare_with_peers(NativeEngine& engine, void* queue, const Request& request) {
  return Comparison(engine, queue).run(request);
}

}  // namespace oarlock::detail::collectives
