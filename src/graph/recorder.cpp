// A recording's stream.
#include <bit>
#include <unordered_map>

#include "arena/regions.hpp"
#include "base/text.hpp"
#include "graph/recording.hpp"

namespace oarlock::detail {
namespace {

struct RecordedMarker : Marker {
  RecordedPoint point;
};

OperationIndex next_index(const Script& script, std::size_t more) {
  constexpr std::size_t most = no_operation - 1;
  if (more <= most - script.operations.size()) {
    return static_cast<OperationIndex>(script.operations.size());
  }
  base::fail(ErrorCode::invalid_argument, "a graph holds {} operations at most; record several",
             most);
}

/// Takes the operations that were added since it was made out again, unless they are kept. The
/// caller still holds their commands, so no user code runs.
class Draft {
 public:
  explicit Draft(Script& script) noexcept
      : script_(script),
        operations_(script.operations.size()),
        temporaries_(script.temporaries.size()) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (kept) return;
    while (script_.operations.size() > operations_) script_.operations.pop_back();
    script_.temporaries.resize(temporaries_);
  }

  bool kept = false;

 private:
  Script& script_;
  std::size_t operations_, temporaries_;
};

}  // namespace

/// Where a temporary's Buffer came from. It deletes itself as that goes.
class Recorder::TemporarySource final : public MemorySource {
 public:
  TemporarySource(Recorder& stream, std::shared_ptr<Temporary> temporary)
      : stream_(share(stream)), temporary_(std::move(temporary)) {}

  void release(BufferRecord& record, order::Tick /*tick*/) noexcept override {
    record.recycle();
    {
      RecordingState& recording = *stream_->recording_;
      const std::lock_guard lock(recording.mutex);
      temporary_->held = false;
      temporary_->held_until = recording.line_ends[temporary_->line];
    }
    delete this;
  }

 private:
  std::shared_ptr<Recorder> stream_;
  std::shared_ptr<Temporary> temporary_;
};

Recorder::Recorder(std::shared_ptr<RecordingState> recording, int index)
    : InertSink(*recording->session, base::format("{} {}", *recording->name, index)),
      recording_(std::move(recording)) {
  stand_in_ = &recording_->stand_in;
  actor = std::make_shared<order::Actor>(describe());
  lines_.push_back(new_line());
}

std::uint32_t Recorder::new_line() {
  recording_->line_ends.push_back(no_operation);
  return static_cast<std::uint32_t>(recording_->line_ends.size() - 1);
}

std::shared_ptr<Temporary> Recorder::new_temporary(std::uint32_t index, std::uint64_t bytes,
                                                   std::uint64_t alignment) const {
  const Region region{.session = &session(),
                      .kind = MemoryKind::device,
                      .on_host = stand_in_->on_host,
                      .stand_in = stand_in_};
  return std::make_shared<Temporary>(Temporary{region, index, bytes, alignment, true, lines_[0]});
}

Buffer Recorder::allocate(MemoryKind kind, std::size_t bytes, const AllocateOptions& options) {
  if (kind == MemoryKind::host) refuse("allocating host memory");
  if (options.shareable) refuse("allocating shareable memory");
  if ((options.alignment != 0 && !std::has_single_bit(options.alignment)) ||
      options.alignment > arena::Regions::max_alignment) {
    base::fail(ErrorCode::invalid_argument,
               "{}: the alignment must be a power of two, at most {}, and {} is not",
               session().device.id, format_bytes(arena::Regions::max_alignment), options.alignment);
  }
  std::string label(options.label);
  const auto lock = recording_->lock_open();
  Temporaries& all = recording_->script.temporaries;
  const auto index = static_cast<std::uint32_t>(all.size());
  const auto& temporary = all.emplace_back(new_temporary(index, bytes, options.alignment));
  auto source = std::make_unique<TemporarySource>(*this, temporary);
  BufferRecord& record = BufferRecord::take();
  record.location = {temporary.get()};
  record.size = bytes;
  record.source = source.release();
  record.stream = this;
  record.fence = 0;
  record.label = std::move(label);
  return record.own();
}

Buffer Recorder::allocate_kept(std::size_t bytes) {
  return recording_->allocator()->allocate_host(bytes);
}

MarkerPtr Recorder::mark() {
  auto marker = std::make_shared<RecordedMarker>();
  marker->stream = shared_from_this();
  const auto lock = recording_->lock_open();
  marker->point = now();
  return marker;
}

void Recorder::wait_for(const MarkerPtr& marker) {
  if (marker->stream->stand_in() != stand_in()) {
    base::fail(ErrorCode::invalid_argument,
               "{} cannot wait for {}, which is outside its recording; make the live stream wait "
               "for it before Stream::replay",
               describe(), marker->stream->describe());
  }
  const auto lock = recording_->lock_open();
  follow(static_cast<const RecordedMarker&>(*marker).point);
}

void Recorder::follow(const RecordedPoint& point) {
  if (!point.moment.actor || point.moment.actor == actor) return;
  LineClock both = heads_.joined(point.heads);
  actor->wait_for(point.moment);
  heads_ = std::move(both);
}

RecordedPoint& Recorder::take_turn(const void* turn) {
  RecordedPoint& last = recording_->last_turns[turn];
  follow(last);
  return last;
}

void Recorder::follow_turn(const void* turn) {
  const auto lock = recording_->lock_open();
  take_turn(turn);
}

void Recorder::judge(std::string_view operation, const Claims& claims) {
  auto& sandbox = recording_->sandbox;
  if (!sandbox) sandbox = std::make_unique<RaceChecker::Sandbox>();
  sandbox->admit(actor, operation, claims);
}

std::vector<OperationIndex> Recorder::heads() const {
  std::vector<OperationIndex> operations;
  heads_.for_each([&](const LineMark& mark) { operations.push_back(mark.operation); });
  return operations;
}

order::Tick Recorder::enqueue(EntryPtr&& entry, Claims* claims) {
  const std::shared_ptr<const Entry> kept(std::move(entry));
  const Command& command = *kept->command;
  if (claims != nullptr) claims->require_committed(command.name());
  Operation made{.source = kept,
                 .entry = kept,
                 .origin = {std::string(command.name()), recording_->name, 0, command.where()},
                 .bytes = command.bytes,
                 .is_programs_own = command.runs_user_code() ||
                                    command.queued_as(session()) == OARLOCK_WORK_LAUNCH};
  const auto declared = claims != nullptr ? claims->items() : std::span<const Claim>();
  if (!declared.empty() && declared[0].access.where.file != nullptr) {
    made.origin.where = declared[0].access.where;
  }

  auto lock = recording_->lock_open();
  Script& script = recording_->script;
  const OperationIndex index = next_index(script, 1);
  RecordedPoint* turn =
      command.deferred() != nullptr ? &take_turn(command.deferred()->turn()) : nullptr;
  {
    Draft draft(script);
    Operation& operation = script.operations.emplace_back(std::move(made));
    operation.origin.number = index + 1;
    operation.line = lines_[0];
    operation.after = heads();
    for (const Claim& claim : declared) {
      if (command.bytes == 0) operation.bytes += claim.touched_bytes();
      if (const Temporary* temporary = Temporary::at(claim.location)) {
        operation.temporaries.push_back(temporary->index);
        continue;
      }
      operation.outside.emplace_back(claim).origin = &operation.origin;
      const View view = claim.access.view;
      if (script.buffers.contains(OutsideBuffer::key_of(view))) continue;
      script.buffers.emplace(
          OutsideBuffer::key_of(view),
          OutsideBuffer{
              Internal::view(&claim.record(), Internal::generation(view), 0, claim.record().size),
              claim.describe()});
    }
    LineClock alone = LineClock().with({lines_[0], index});
    if (checking() && claims != nullptr) judge(command.name(), *claims);
    draft.kept = true;
    heads_ = std::move(alone);
  }
  recording_->line_ends[lines_[0]] = index;
  if (turn != nullptr) *turn = now();
  lock.unlock();
  if (claims != nullptr) claims->release();
  return 0;
}

/// Copies one graph's operations to the end of the script. Hold the recording's lock.
class Recorder::Inclusion final : public Relocation {
 public:
  Inclusion(Recorder& stream, const GraphState& graph, std::span<const Claim> only)
      : stream_(stream),
        script_(stream.recording_->script),
        graph_(graph),
        only_(only),
        narrowing_(only),
        first_operation_(next_index(script_, graph.script.operations.size())),
        first_temporary_(static_cast<std::uint32_t>(script_.temporaries.size())),
        start_(stream.heads()) {}

  Location operator()(Location location) const noexcept override {
    const Temporary* theirs = Temporary::at(location);
    if (theirs == nullptr) return location;
    return {script_.temporaries[first_temporary_ + theirs->index].get(), location.offset};
  }

  /// Returns the last operation of each line.
  LineClock run() {
    for (const auto& theirs : graph_.script.temporaries) {
      Temporary& own = *script_.temporaries.emplace_back(stream_.new_temporary(
          first_temporary_ + theirs->index, theirs->bytes, theirs->alignment));
      const OperationIndex held = graph_.held_until[theirs->index];
      own.held = false;
      own.held_until = held != no_operation ? first_operation_ + held : no_operation;
    }
    const auto& lines = graph_.precedence.lines();
    while (stream_.lines_.size() < lines.size()) stream_.lines_.push_back(stream_.new_line());
    for (const Operation& operation : graph_.script.operations) add(operation);
    script_.buffers.insert(graph_.script.buffers.begin(), graph_.script.buffers.end());
    LineClock ends;
    for (std::size_t line = 0; line < lines.size(); ++line) {
      if (lines[line].empty()) continue;
      ends = ends.with({stream_.lines_[line], first_operation_ + lines[line].back()});
    }
    return ends;
  }

 private:
  void add(const Operation& theirs) {
    Operation& own =
        script_.operations.emplace_back(Operation{.source = theirs.source,
                                                  .entry = theirs.entry,
                                                  .origin = theirs.origin,
                                                  .line = stream_.lines_[theirs.line],
                                                  .bytes = theirs.bytes,
                                                  .is_programs_own = theirs.is_programs_own});
    auto& path = paths_[theirs.origin.graph.get()];
    if (!path) {
      path = std::make_shared<const std::string>(*stream_.recording_->name + '/' +
                                                 *theirs.origin.graph);
    }
    own.origin.graph = path;
    own.origin.number = script_.operations.size();
    if (theirs.after.empty()) own.after = start_;
    for (const OperationIndex earlier : theirs.after)
      own.after.push_back(first_operation_ + earlier);
    for (const std::uint32_t one : theirs.temporaries)
      own.temporaries.push_back(first_temporary_ + one);
    if (!own.temporaries.empty()) own.entry = theirs.command().relocated(*this);
    for (const Claim& claim : theirs.outside) {
      const std::size_t before = own.outside.size();
      if (own.is_programs_own) {
        narrowing_.for_each_over(claim, [&](std::size_t entry) {
          Access& access = own.outside.emplace_back(only_[entry]).access;
          access.write &= claim.access.write;
          access.where = claim.access.where;
        });
      }
      if (own.outside.size() == before) own.outside.push_back(claim);
    }
    for (Claim& claim : own.outside) claim.origin = &own.origin;
  }

  Recorder& stream_;
  Script& script_;
  const GraphState& graph_;
  const std::span<const Claim> only_;
  const Narrowing narrowing_;
  const OperationIndex first_operation_;
  const std::uint32_t first_temporary_;
  const std::vector<OperationIndex> start_;
  std::unordered_map<const std::string*, std::shared_ptr<const std::string>> paths_;
};

void Recorder::include(const GraphState& graph, std::span<const Access> only, SourceLine where) {
  Claims pins, entries, judged;
  graph.footprint.pin(pins);
  if (pins.names_reservation()) graph.footprint.require_committed(only, pins);
  graph.footprint.claim_only(only, entries);
  if (graph.script.operations.empty()) return;
  if (checking()) graph.footprint.declare(only, judged);
  judged.replayed_at = where;

  const auto lock = recording_->lock_open();
  Script& script = recording_->script;
  std::vector<RecordedPoint*> turns;
  for (const auto& turn : graph.script.turns) {
    // Kept even if this call fails, since its address names it in last_turns.
    if (!recording_->last_turns.contains(turn.get())) script.turns.push_back(turn);
    turns.push_back(&take_turn(turn.get()));
  }
  for (const Operation& operation : graph.script.operations) {
    if (const Deferred* deferred = operation.command().deferred()) {
      turns.push_back(&take_turn(deferred->turn()));
    }
  }
  Draft draft(script);
  LineClock ends = Inclusion(*this, graph, entries.items()).run();
  if (!judged.items().empty()) judge("replay", judged);
  draft.kept = true;
  heads_ = std::move(ends);
  heads_.for_each([&](const LineMark& end) { recording_->line_ends[end.line] = end.operation; });
  for (RecordedPoint* turn : turns) *turn = now();
}

}  // namespace oarlock::detail
