// Communicator's operations: what is checked at the call, whatever the engine.
#include <oarlock/communicator.hpp>

#include "command/recording_sink.hpp"
#include "ops/collectives/engine.hpp"

namespace oarlock {
namespace detail::collectives {
namespace {

// Hold the engine's order_mutex for these two.

void follow_last_operation(Engine& engine, LiveStream& stream) {
  const order::Point& last = engine.last;
  if (last.timeline && last.timeline.get() != &stream && !last.complete()) {
    stream.wait_for_reuse(LiveStream::of(last), last.tick);
  }
  if (checking()) RaceChecker::begin_turn(stream, engine.turns);
}

void enqueue_as_last(Engine& engine, LiveStream& stream, const Request& request, Claims& claims) {
  const order::Tick tick = engine.enqueue(stream, request, claims);
  if (engine.last.timeline.get() != &stream) engine.last.timeline = stream.shared_from_this();
  engine.last.tick = tick;
  if (checking()) RaceChecker::end_turn(stream, engine.turns);
}

/// No vendor's graph takes it, so that timeouts, aborts and the comparing of calls work as ever.
class RecordedCollective final : public Deferred {
 public:
  RecordedCollective(std::shared_ptr<CommunicatorState> rank, Request request)
      : rank_(std::move(rank)), request_(std::move(request)) {}

  std::string_view name() const noexcept override { return request_.name(); }
  const void* turn() const noexcept override { return rank_->engine.get(); }

  EntryPtr relocated(const Relocation& moved) const override {
    Request placed = request_;
    placed.destination = moved(placed.destination);
    placed.source = moved(placed.source);
    return one_shot<RecordedCollective>(rank_, std::move(placed));
  }

  void follow_turn(Sink& stream) const override {
    const std::lock_guard lock(rank_->engine->order_mutex);
    follow_last_operation(*rank_->engine, LiveStream::of(stream));
  }

  void enqueue_on(Sink& stream, std::shared_ptr<const Origin> origin) const override {
    Request request = request_;
    request.origin = std::move(origin);
    Claims none;
    const std::lock_guard lock(rank_->engine->order_mutex);
    follow_last_operation(*rank_->engine, LiveStream::of(stream));
    enqueue_as_last(*rank_->engine, LiveStream::of(stream), request, none);
  }

 private:
  std::shared_ptr<CommunicatorState> rank_;
  Request request_;
};

class Submission {
 public:
  Submission(const std::shared_ptr<CommunicatorState>& state, const Stream& stream, Kind kind,
             SourceLine where)
      : rank_(state),
        engine_(*state->engine),
        handle_(stream),
        stream_(Sink::of(stream)),
        where_(where),
        claims_(stream_) {
    request.kind = kind;
    engine_.session->check_process();
    if (&stream_.session() == engine_.session.get()) return;
    base::fail(ErrorCode::invalid_argument, "{}: rank {} is on {}, so it cannot use {}",
               request.name(), engine_.rank, engine_.session->device.id, stream_.describe());
  }

  void write(View view) {
    request.destination = claim(view, true);
    request.destination_bytes = view.size();
  }
  void read(View view) {
    source_ = view;
    request.source = claim(view, false);
    request.source_bytes = view.size();
  }

  int rank(std::string_view role, int number) const {
    if (number >= 0 && number < engine_.size) return number;
    base::fail(ErrorCode::invalid_argument, "{}: {} is {}, but the ranks are 0 to {}",
               request.name(), role, number, engine_.size - 1);
  }
  int other_rank(std::string_view role, int number) const {
    if (rank(role, number) != engine_.rank) return number;
    base::fail(ErrorCode::invalid_argument,
               "{}: {} is {}, this rank itself, so nobody would answer; use Stream::copy",
               request.name(), role, number);
  }

  void reduce_as(DataType type, Reduction reduction) {
    const std::size_t element = size_of(type);
    if (reduction < Reduction::sum || reduction > Reduction::max) {
      base::fail(ErrorCode::invalid_argument,
                 "{}: {} is not a Reduction; use sum, product, min or max", request.name(),
                 static_cast<int>(reduction));
    }
    for (const Claim& claim : claims_.items()) {
      const auto start = reinterpret_cast<std::uintptr_t>(claim.location.address());
      if (claim.size() % element == 0 && (claim.size() == 0 || start % element == 0)) continue;
      base::fail(ErrorCode::invalid_argument,
                 "{}: {} bytes at offset {} of {} are not whole, aligned {} elements of {} bytes",
                 request.name(), claim.size(), Internal::offset(claim.access.view),
                 claim.describe(), to_string(type), element);
    }
    request.type = type;
    request.reduction = reduction;
  }

  /// One side is `parts` times the other, and they share no bytes but this rank's own part.
  void require_parts(const Span& whole, const Span& part, int parts) const {
    const auto count = static_cast<std::uint64_t>(parts);
    if (whole.bytes % count != 0 || whole.bytes / count != part.bytes) {
      const bool gathers = request.kind == Kind::all_gather;
      base::fail(ErrorCode::invalid_argument,
                 "{}: the destination has {} bytes and the source {}; {}", request.name(),
                 request.destination_bytes, request.source_bytes,
                 parts == 1 ? "they must match"
                            : base::format("with {0} ranks, the {1} must be {0} times the {2}",
                                           parts, gathers ? "destination" : "source",
                                           gathers ? "source" : "destination"));
    }
    const Location own = whole.start + (parts == 1 ? 0 : engine_.rank * part.bytes);
    if (!overlap(whole, part) || overlap(range(own, 1), range(part.start, 1))) return;
    base::fail(ErrorCode::invalid_argument,
               "{}: the destination and the source overlap in {}; separate them, or {}",
               request.name(), claims_.items()[0].describe(),
               parts == 1
                   ? "pass the same range for both"
                   : base::format("make the smaller one part {} of the larger", engine_.rank));
  }

  [[nodiscard]] Span destination() const {
    return range(request.destination, request.destination_bytes);
  }
  [[nodiscard]] Span source() const { return range(request.source, request.source_bytes); }

  void enqueue() {
    if (claims_.names_reservation()) claims_.require_committed(request.name());
    RecordingSink* const recording = RecordingSink::of(stream_);
    recording != nullptr ? recording->prepare_checks()
                         : LiveStream::of(stream_).foreign.check_not_capturing();
    Buffer outgoing;
    // In an exchange, the new bytes may arrive before the old ones have left.
    const bool copies_source = !engine_.check(request) ||
                               (request.kind == Kind::exchange && overlap(destination(), source()));
    if (copies_source) {
      outgoing = handle_.allocate(source_.size(), {.label = "the source of a collective in place"});
    }
    const std::lock_guard lock(engine_.order_mutex);
    recording != nullptr ? recording->follow_turn(&engine_)
                         : follow_last_operation(engine_, LiveStream::of(stream_));
    if (copies_source) {  // only now, since the last operation may write the source
      handle_.copy(outgoing, source_, where_);
      read(outgoing);
    }
    if (recording != nullptr) {
      recording->enqueue(one_shot<RecordedCollective>(rank_, request), &claims_);
    } else {
      enqueue_as_last(engine_, LiveStream::of(stream_), request, claims_);
    }
  }

  Request request;

 private:
  static Span range(Location start, std::uint64_t bytes) { return {start, bytes, 1, bytes}; }

  Location claim(View view, bool write) {
    const Claim& claim = claims_.add({view, write, where_}, request.name());
    const Session& session = stream_.session();
    if (&claim.location.owner() != &session &&
        !(claim.location.on_host() && session.device.host_memory)) {
      base::fail(ErrorCode::invalid_argument,
                 "{}: rank {} is on {}, so it cannot use {}; copy that to its own device first",
                 request.name(), engine_.rank, session.device.id, claim.describe());
    }
    return claim.location;
  }

  const std::shared_ptr<CommunicatorState>& rank_;
  Engine& engine_;
  const Stream& handle_;
  Sink& stream_;
  View source_;
  SourceLine where_;
  Claims claims_;
};

}  // namespace
}  // namespace detail::collectives

using detail::collectives::Kind;
using detail::collectives::Submission;

Device Communicator::device() const {
  return detail::Internal::wrap(state_->engine->session->device);
}
int Communicator::rank() const { return state_->engine->rank; }
int Communicator::size() const { return state_->engine->size; }
std::string_view Communicator::engine() const { return state_->engine->name(); }
void* Communicator::native() const { return state_->engine->native(); }

void Communicator::all_reduce(const Stream& stream, View destination, View source, DataType type,
                              Reduction reduction, SourceLine where) const {
  Submission call(state_, stream, Kind::all_reduce, where);
  call.write(destination);
  call.read(source);
  call.require_parts(call.source(), call.destination(), 1);
  call.reduce_as(type, reduction);
  call.enqueue();
}

void Communicator::reduce_scatter(const Stream& stream, View destination, View source,
                                  DataType type, Reduction reduction, SourceLine where) const {
  Submission call(state_, stream, Kind::reduce_scatter, where);
  call.write(destination);
  call.read(source);
  call.require_parts(call.source(), call.destination(), size());
  call.reduce_as(type, reduction);
  call.enqueue();
}

void Communicator::all_gather(const Stream& stream, View destination, View source,
                              SourceLine where) const {
  Submission call(state_, stream, Kind::all_gather, where);
  call.write(destination);
  call.read(source);
  call.require_parts(call.destination(), call.source(), size());
  call.enqueue();
}

void Communicator::broadcast(const Stream& stream, View data, int root, SourceLine where) const {
  Submission call(state_, stream, Kind::broadcast, where);
  detail::collectives::Request& request = call.request;
  request.root = call.rank("the root", root);
  root == rank() ? call.read(data) : call.write(data);
  request.destination = request.source = root == rank() ? request.source : request.destination;
  request.destination_bytes = request.source_bytes = data.size();
  call.enqueue();
}

void Communicator::send(const Stream& stream, View source, int peer, SourceLine where) const {
  Submission call(state_, stream, Kind::send, where);
  call.request.to = call.other_rank("the peer", peer);
  call.read(source);
  call.enqueue();
}

void Communicator::receive(const Stream& stream, View destination, int peer,
                           SourceLine where) const {
  Submission call(state_, stream, Kind::receive, where);
  call.request.from = call.other_rank("the peer", peer);
  call.write(destination);
  call.enqueue();
}

void Communicator::exchange(const Stream& stream, View destination, int from, View source, int to,
                            SourceLine where) const {
  Submission call(state_, stream, Kind::exchange, where);
  call.write(destination);
  call.read(source);
  const bool in_place = overlap(call.destination(), call.source());
  const bool with_itself = from == rank() && to == rank();
  if (in_place || with_itself) call.require_parts(call.source(), call.destination(), 1);
  if (with_itself) {
    if (!in_place) stream.copy(destination, source, where);
    return;
  }
  call.request.from = call.other_rank("from", from);
  call.request.to = call.other_rank("to", to);
  call.enqueue();
}

void Communicator::abort() const {
  detail::collectives::Engine& engine = *state_->engine;
  engine.session->check_process();
  engine.abort({ErrorCode::vendor, base::format("rank {} called abort", engine.rank)});
}

}  // namespace oarlock
