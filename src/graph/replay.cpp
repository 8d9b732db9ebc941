// Stream::replay.
#include "base/text.hpp"
#include "command/work.hpp"
#include "graph/recording.hpp"

namespace oarlock {
namespace detail {
namespace {

using SharedGraph = std::shared_ptr<GraphState>;

void pass_turns(const GraphState& graph, Turn::Ticket ticket, Sink& stream,
                order::Tick tick) noexcept {
  for (const auto& turn : graph.script.turns) turn->pass(ticket, stream, tick);
}

/// Issues some steps of one replay, one after another, under one tick. Unlike other commands it is
/// made for a single run, and so it keeps its own place.
class Replay final : public Command {
 public:
  /// If it is all of the replay, it has the ticket, and passes the turns on before it does
  /// anything.
  Replay(SharedGraph graph, std::span<const ReplayStep> steps, Turn::Ticket ticket,
         StepTraits traits)
      : Command(traits.user_code ? Role::user_code : Role::work),
        graph_(std::move(graph)),
        whole_{"replay", graph_->name, 0, {}},
        steps_(steps),
        ticket_(ticket) {
    has_host_code = traits.host_code;
    may_ask_for_workspace = traits.workspace;
    if (steps.empty()) return;
    host_only = steps[0].command->host_only;
    bytes = steps[0].bytes;  // the trace gives each step an entry of its own
  }

  std::string_view name() const noexcept override { return origin()->operation; }
  const Origin* origin() const noexcept override {
    return steps_.empty() ? &whole_ : steps_[std::min(next_, steps_.size() - 1)].origin;
  }

  Step issue(Work& work) const override { return advance(work, /*may_block=*/false); }

  void run(Work& work) const override {
    step_.behind_own_work = step_.partly_queued = false;  // the FIFO has waited for the queue
    try {
      if (advance(work, /*may_block=*/true) == Step::queued) work.end_in_queue();
    } catch (...) {
      // Work on the host that fails counts as over, and its memory may go at once.
      if (work.stream.queue() != nullptr) drain(work);
      throw;
    }
  }

 private:
  Step advance(Work& work, bool may_block) const {
    if (ticket_ != 0) pass_turns(*graph_, std::exchange(ticket_, 0), work.stream, work.tick);
    const LiveStream& stream = LiveStream::of(work.stream);
    step_.tick = work.tick;
    step_.moment = work.run.moment;
    for (; next_ < steps_.size() && !stream.failures.any(); ++next_) {
      const Command& command = *steps_[next_].command;
      try {
        if (!attempt(command, work, may_block)) return Step::needs_host;
      } catch (...) {
        throw driver::current_error(command.runs_user_code() ? ErrorCode::task_failed
                                                             : ErrorCode::vendor);
      }
      if (stream.session().inherited()) break;  // user code forked, and this is the child
      step_.on_host = step_.partly_queued = false;
      step_.stage.store(0, std::memory_order_relaxed);
    }
    return step_.behind_own_work ? Step::queued : Step::finished;
  }

  // As the FIFO does for an entry. False if the step needs a thread that may block.
  bool attempt(const Command& command, Work& outer, bool may_block) const {
    Work work(outer.stream, outer.equipment, step_);
    std::optional<base::FloatModeScope> mode;
    if (command.float_mode) mode.emplace(*command.float_mode);
    if (!step_.on_host && !command.host_only) {
      const Step step = command.issue(work);
      OARLOCK_ASSERT(step != Step::parked);  // what waits for others is Deferred
      if (step == Step::queued || step_.partly_queued) {
        step_.behind_own_work = outer.run.partly_queued = true;
      }
      if (step != Step::needs_host) return true;
    }
    step_.on_host = true;
    if (!may_block) return false;
    if (step_.behind_own_work) {
      drain(outer);
      if (LiveStream::of(outer.stream).failures.any()) return true;
    }
    work.block();
    command.run(work);
    return true;
  }

  void drain(Work& work) const noexcept {
    LiveStream::of(work.stream).completion.await_queue(work.tick - 1);
    step_.behind_own_work = false;
  }

  const SharedGraph graph_;
  const Origin whole_;
  const std::span<const ReplayStep> steps_;
  mutable Turn::Ticket ticket_;
  mutable std::size_t next_ = 0;
  mutable Run step_;
};

/// Stands for the part of a replay that could not be enqueued.
class CutShort final : public Command {
 public:
  explicit CutShort(const Error& cause) noexcept : Command(Role::work), cause_(cause) {}

  std::string_view name() const noexcept override { return "replay"; }
  Step issue(Work& /*work*/) const override { throw Error(cause_); }

 private:
  Error cause_;
};

/// The graph's spare Claims, or new ones if another thread has those.
class LentClaims {
 public:
  explicit LentClaims(GraphState& graph)
      : graph_(graph), claims_(graph.spare_claims.exchange(nullptr)) {
    if (!claims_) claims_ = std::make_unique<Claims>();
  }
  LentClaims(const LentClaims&) = delete;
  LentClaims& operator=(const LentClaims&) = delete;
  ~LentClaims() {
    claims_->release();
    claims_.reset(graph_.spare_claims.exchange(claims_.release()));
  }

  Claims& operator*() const noexcept { return *claims_; }

 private:
  GraphState& graph_;
  std::unique_ptr<Claims> claims_;
};

/// One call of Stream::replay on a live stream.
class ReplayCall {
 public:
  ReplayCall(LiveStream& stream, const SharedGraph& graph)
      : stream_(stream),
        graph_(graph),
        timetable_(graph->timetable(traced_)),
        // The program gave this stream cores of its own, so its work stays on them.
        side_by_side_(timetable_.branches > 1 && !stream.options().threads &&
                      timetable_.branches <= graph->side_streams.size() + 1) {}
  ReplayCall(const ReplayCall&) = delete;
  ReplayCall& operator=(const ReplayCall&) = delete;
  ~ReplayCall() {
    if (!stream_.session().inherited()) pass_turns(*graph_, ticket_, stream_, end_);
  }

  void run(std::span<const Access> only, SourceLine where) {
    const Footprint& footprint = graph_->footprint;
    const LentClaims lent(*graph_);
    Claims& pins = *lent;
    footprint.pin(pins);
    if (pins.names_reservation()) footprint.require_committed(only, pins);
    const bool in_parts = side_by_side_ || traced_ || timetable_.traits.deferred;
    const bool checked = checking();
    Claims declared;
    declared.replayed_at = where;
    declared.need = pins.need = Claims::Need::none;
    checked ? footprint.declare(only, declared) : footprint.claim_only(only, pins);
    if (in_parts && !checked) footprint.pin(declared);
    for (const auto& turn : graph_->script.turns) turn->take(ticket_, stream_);
    if (in_parts) return enqueue_in_parts(declared, pins);
    end_ = stream_.enqueue(one_shot<Replay>(graph_, timetable_.steps, ticket_, timetable_.traits),
                           checked ? &declared : &pins);
  }

 private:
  // An entry that does nothing declares the accesses. The pins then hold the buffers until the last
  // part has its tick.
  void enqueue_in_parts(Claims& declared, Claims& pins) {
    std::vector<MarkerPtr> marks(side_by_side_ ? timetable_.steps.size() : 0);
    for (const ReplayStep& step : timetable_.steps) {
      if (const Deferred* deferred = step.command->deferred()) deferred->follow_turn(stream_);
    }
    pins.follow_previous_owners(stream_);
    stream_.enqueue(one_shot<Replay>(graph_, std::span<const ReplayStep>(), 0, StepTraits()),
                    &declared);
    try {
      fork();
      for (std::size_t next = 0; next < timetable_.steps.size();) next = enqueue_part(next, marks);
      join();
    } catch (...) {
      abandon();
      note_end(pins);
      throw;
    }
    note_end(pins);
  }

  [[nodiscard]] LiveStream& stream_of(std::size_t branch) const {
    return side_by_side_ && branch != 0 ? LiveStream::of(graph_->side_streams[branch - 1])
                                        : stream_;
  }
  [[nodiscard]] std::size_t branches() const noexcept {
    return side_by_side_ ? timetable_.branches : 1;
  }

  void fork() {
    const MarkerPtr start = side_by_side_ ? stream_.markers.latest() : nullptr;
    for (std::size_t branch = 1; branch < branches(); ++branch) stream_of(branch).wait_for(start);
  }

  // A branch's failure goes to the replay's stream, and must not stay for the next replay.
  void join() {
    for (std::size_t branch = 1; branch < branches(); ++branch) {
      const MarkerPtr end = stream_of(branch).markers.record();
      end->unwatched = true;
      stream_.wait_for(end);
      stream_of(branch).clear_error();
    }
  }

  // Enqueues as many steps from `first` on as can be one entry, and returns the next.
  std::size_t enqueue_part(std::size_t first, std::vector<MarkerPtr>& marks) {
    const std::span<const ReplayStep> steps = timetable_.steps;
    const ReplayStep& step = steps[first];
    LiveStream& stream = stream_of(step.branch);
    if (side_by_side_) {
      for (const std::uint32_t earlier : step.waits) stream.wait_for(marks[earlier]);
    }
    std::size_t end = first + 1;
    if (const Deferred* deferred = step.command->deferred()) {
      deferred->enqueue_on(stream, {graph_, step.origin});
    } else {
      while (end < steps.size() && runs_on(steps[end - 1], steps[end])) ++end;
      const auto part = steps.subspan(first, end - first);
      StepTraits traits;
      for (const ReplayStep& one : part) traits.add(*one.command);
      stream.enqueue(one_shot<Replay>(graph_, part, 0, traits), nullptr);
    }
    if (side_by_side_ && steps[end - 1].awaited) marks[end - 1] = stream.markers.latest();
    return end;
  }

  [[nodiscard]] bool runs_on(const ReplayStep& step, const ReplayStep& next) const noexcept {
    if (traced_ || next.command->deferred() != nullptr) return false;
    return !side_by_side_ || (next.branch == step.branch && !step.awaited && next.waits.empty());
  }

  // Some of the graph will run and some will not, so the stream must not report success.
  void abandon() noexcept {
    const base::MustNotFail some_parts_are_enqueued;
    const Error cause = driver::current_error(ErrorCode::vendor);
    try {
      stream_.enqueue(one_shot<CutShort>(cause), nullptr);
      join();
    } catch (...) {
      stream_.failures.fail(stream_.enqueued(), make_failure(cause));
      for (std::size_t branch = 1; branch < branches(); ++branch) {
        LiveStream& side = stream_of(branch);
        static_cast<void>(side.wait({side.enqueued()}));
      }
    }
  }

  void note_end(const Claims& pins) noexcept {
    const StreamLock lock = stream_.monitor.lock();
    end_ = stream_.enqueued();
    pins.note_uses(stream_, end_);
  }

  LiveStream& stream_;
  const SharedGraph& graph_;
  const bool traced_ = tracing();
  const Timetable& timetable_;
  const bool side_by_side_;
  const Turn::Ticket ticket_ = Turn::new_ticket();
  order::Tick end_ = 0;
};

}  // namespace
}  // namespace detail

void Stream::replay(const Graph& graph, Accesses only, SourceLine where) const {
  using namespace detail;
  Sink& stream = Sink::of(*this);
  const SharedGraph state = Internal::state(graph);  // a task may drop the caller's handle
  state->session->check_process();
  if (state->session.get() != &stream.session()) {
    base::fail(ErrorCode::invalid_argument,
               "graph {} was recorded for {}, so {} cannot replay it; use a stream of that device, "
               "or record the graph again for this one",
               base::quoted(*state->name), state->session->device.id, stream.describe());
  }
  if (RecordingSink* recording = RecordingSink::of(stream)) {
    return static_cast<Recorder*>(recording)->include(*state, only.items(), where);
  }
  ReplayCall(LiveStream::of(stream), state).run(only.items(), where);
}

}  // namespace oarlock
