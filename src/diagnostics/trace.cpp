// Where the vendor has timed events, two of them bracket each queued operation. A stream's events
// are chained, each measured from the one before, and no operation is drawn before it was issued:
// that ties the device's clock to the host's without ever waiting for the device.
#include "diagnostics/trace.hpp"

#include <cstdlib>
#include <map>

#include "base/log.hpp"
#include "base/ring.hpp"
#include "diagnostics/trace_output.hpp"
#include "memory/pools.hpp"

namespace oarlock::detail {
namespace {

using EventPtr = std::shared_ptr<VendorEvent>;

constinit base::PerProcess<TraceOutput> trace_output;

struct TracedOperation {
  order::Tick tick = 0;
  std::string name;    // empty for an attempt that only left an event in the queue
  std::string origin;  // further members of its "args"
  std::uint64_t bytes = 0;
  std::int64_t begin = 0, end = 0;  // on the host
  bool queued = false;
  EventPtr began, ended;
  Command::Markers markers;
};

struct Track {
  std::shared_ptr<Sink> stream;
  base::Ring<TracedOperation> pending{};
  std::int64_t drawn_until = 0;
  EventPtr anchor{};
  std::int64_t anchor_time = 0;
  std::size_t added = 0;
};

/// Holds vendor events, which may be reused only once they have completed.
struct EventKeeper final : Listener {
  void wake() noexcept override {}

  EventPtr began, ended;
};

class Tracks {
 public:
  // Holds vendor events; beyond it, operations are drawn as the host issued them.
  static constexpr std::size_t most_pending = 256;

  base::Mutex<base::Rank::trace> mutex;
  bool open = false;
  std::int64_t opened_at = 0;

  bool crowded(const Sink& stream) const {
    const auto found = tracks_.find(stream.id());
    return found != tracks_.end() && found->second.pending.size() >= most_pending;
  }

  void add(Sink& stream, TracedOperation operation) {
    const base::MustNotFail its_events_are_queued;
    if (!open) return abandon(stream, operation);
    const auto [found, fresh] = tracks_.try_emplace(stream.id());
    Track& track = found->second;
    if (fresh) {
      track.stream = share(stream);
      const std::string& name = stream.options().name;
      trace_output->attempt([&] {
        write(
            track, 0,
            base::format(R"("ph":"M","name":"thread_name","args":{{"name":{}}})",
                         json_text(name.empty() ? base::format("stream {}", stream.id()) : name)));
      });
    }
    if (operation.markers.records) operation.markers.records->traced_at = Marker::trace_pending;
    track.pending.push(std::move(operation));
    constexpr std::size_t between_queries = 16;
    catch_up(track, /*may_ask=*/++track.added % between_queries == 0);
    if (track.pending.size() > 16 * most_pending) draw_next(track, /*finished=*/false);
  }

  void catch_up(Sink& stream) {
    if (const auto found = tracks_.find(stream.id()); found != tracks_.end())
      catch_up(found->second, false);
  }

  void retire(Sink& stream) {
    const auto found = tracks_.find(stream.id());
    if (found == tracks_.end()) return;
    finish(found->second);
    tracks_.erase(found);
  }

  void close() {
    for (auto& [id, track] : tracks_) catch_up(track, /*may_ask=*/true);
    for (auto& [id, track] : tracks_) finish(track);
    tracks_.clear();
    open = false;
  }

 private:
  static void write(const Track& track, std::int64_t time, std::string_view fields) {
    trace_output->add(track.stream->session().device, track.stream->id(), time, fields);
  }

  static void abandon(Sink& stream, TracedOperation& operation) {
    if ((!operation.began && !operation.ended) || stream.completed() >= operation.tick) return;
    const base::MustNotFail or_they_are_reused;
    auto keeper = std::allocate_shared<EventKeeper>(base::Allocator<EventKeeper>());
    keeper->began = std::move(operation.began);
    keeper->ended = std::move(operation.ended);
    stream.notify(operation.tick, std::move(keeper));
  }

  static bool has_ended(Sink& stream, const TracedOperation& operation, bool may_ask) {
    if ((!operation.began && !operation.ended) || stream.completed() >= operation.tick) return true;
    const EventPtr& last = operation.ended ? operation.ended : operation.began;
    std::int32_t done = 0;
    try {
      return may_ask &&
             stream.session().driver.try_call(&OarlockBackend::query_event, last->handle, &done) &&
             done != 0;
    } catch (const std::exception&) {  // the program's own waits report it
      return false;
    }
  }

  // A wait ends after the point that it waits for, so that one's track is drawn first.
  void catch_up(Track& first, bool may_ask) {
    const base::MustNotFail on_any_thread;
    base::Vector<Track*> waiting;
    for (Track* track = &first;;) {
      if (!waiting.empty() && source_of_next(*waiting.back()) == nullptr) {
        track = waiting.back();
        waiting.pop_back();
      }
      if (track->pending.empty() ||
          !has_ended(*track->stream, track->pending.front(), may_ask || !waiting.empty())) {
        return;
      }
      Track* source = source_of_next(*track);
      if (source == nullptr || waiting.size() > tracks_.size()) {
        draw_next(*track, /*finished=*/true);
      } else {
        waiting.push_back(std::exchange(track, source));
      }
    }
  }

  // The track whose marker the next operation awaits, if that has not been drawn yet.
  Track* source_of_next(Track& track) {
    const Marker* awaited =
        track.pending.empty() ? nullptr : track.pending.front().markers.awaits.get();
    if (awaited == nullptr || awaited->traced_at != Marker::trace_pending) return nullptr;
    const auto source = tracks_.find(awaited->stream->id());
    return source != tracks_.end() ? &source->second : nullptr;
  }

  void finish(Track& track) {
    catch_up(track, /*may_ask=*/true);
    while (!track.pending.empty())
      draw_next(track, has_ended(*track.stream, track.pending.front(), true));
  }

  // The event's time on the host's clock, given that it is no earlier than `least`.
  static std::int64_t place(Track& track, EventPtr event, std::int64_t least) {
    std::int64_t elapsed = 0;
    if (track.anchor) {
      track.stream->session().driver.call(&OarlockBackend::elapsed_time, track.anchor->handle,
                                          event->handle, &elapsed);
    }
    track.anchor = std::move(event);
    return track.anchor_time = std::max(track.anchor_time + elapsed, least);
  }

  void draw_next(Track& track, bool finished) {
    TracedOperation operation = track.pending.pop();
    if (!finished) abandon(*track.stream, operation);
    if (operation.name.empty()) return;
    const auto& [records, awaits] = operation.markers;
    const std::int64_t awaited_at = awaits ? awaits->traced_at : 0;
    std::int64_t begin = std::max(operation.begin, track.drawn_until);
    std::int64_t end = operation.end;
    bool on_device = finished && operation.ended;
    try {
      if (on_device && operation.began) begin = place(track, operation.began, begin);
      if (on_device) end = place(track, operation.ended, std::max(begin, awaited_at));
    } catch (const std::exception&) {
      on_device = false;
    }
    // An arrow needs a slice that has some length at each of its ends.
    track.drawn_until = end = std::max({records ? begin : end, begin + 1, awaited_at + 2});
    if (records) records->traced_at = begin;
    trace_output->attempt([&] { draw(track, operation, begin, end, on_device); });
  }

  void draw(const Track& track, const TracedOperation& operation, std::int64_t begin,
            std::int64_t end, bool on_device) {
    const MarkerPtr& awaits = operation.markers.awaits;
    const std::int64_t awaited_at = awaits ? awaits->traced_at : 0;
    write(track, begin,
          base::format(R"("ph":"X","name":{},"dur":{},"args":{{"bytes":{},"time":"{}"{}}})",
                       json_text(operation.name), TraceFile::time(end - begin), operation.bytes,
                       on_device          ? "device"
                       : operation.queued ? "issue"
                                          : "host",
                       operation.origin));
    if (awaited_at < opened_at) return;
    const std::string arrow = base::format(R"("name":"wait","cat":"wait","id":{})", ++arrows_);
    trace_output->add(awaits->stream->session().device, awaits->stream->id(), awaited_at,
                      R"("ph":"s",)" + arrow);
    write(track, end - 1, R"("ph":"f","bp":"e",)" + arrow);
  }

  std::map<std::uint64_t, Track, std::less<>,
           base::Allocator<std::pair<const std::uint64_t, Track>>>
      tracks_;
  std::uint64_t arrows_ = 0;
};

constinit base::PerProcess<Tracks> all_tracks;

EventPtr record_timed(Sink& stream) noexcept {
  Session& session = stream.session();
  try {
    if (stream.queue() == nullptr || !session.device.has(Feature::event_timing)) return nullptr;
    if (const std::lock_guard lock(all_tracks->mutex);
        !all_tracks->open || all_tracks->crowded(stream)) {
      return nullptr;
    }
    EventPtr event = session.events.take(/*timing=*/true);
    if (event) session.driver.call(&OarlockBackend::record_event, event->handle, stream.queue());
    return event;
  } catch (const std::exception&) {  // the trace must not fail the work that it watches
    return nullptr;
  }
}

void count_use(const DeviceState& device, std::string_view pool, std::uint64_t in_use,
               std::uint64_t reserved) noexcept {
  trace_output->attempt([&] {
    trace_output->add(device, 0, trace_clock(),
                      base::format(R"("ph":"C","name":{},"args":{{"in_use":{},"reserved":{}}})",
                                   json_text(pool), in_use, reserved));
  });
}

std::string arguments_of(const Origin& origin) {
  std::string text = R"(,"graph":)" + json_text(*origin.graph);
  if (origin.number != 0) text += base::format(R"(,"operation":{})", origin.number);
  if (origin.where.file != nullptr) {
    text += R"(,"line":)" + json_text(base::format("{}:{}", origin.where.file, origin.where.line));
  }
  return text;
}

// Hold the lock.
std::string finish_trace() {
  switches::tracing = false;
  all_tracks->close();
  return trace_output->close();
}

void finish_trace_and_log() noexcept try {
  const std::string problem = finish_trace();
  if (!problem.empty()) base::log(LogLevel::error, "{}", problem);
} catch (const std::bad_alloc&) {
  base::log_text(LogLevel::error, "the trace is incomplete, and the host is out of memory");
}

}  // namespace

Trace::Attempt::Attempt(Sink& stream, Entry& entry) noexcept
    : stream_(stream), command_(*entry.command), run_(entry.run) {
  if (run_.traced_from == 0) run_.traced_from = trace_clock();
  began_ = std::move(run_.traced_start);
  if (command_.is_work() && !run_.on_host && !run_.resumed) began_ = record_timed(stream);
  if (began_) run_.partly_queued = true;
}

void Trace::Attempt::begin_on_host() noexcept { run_.traced_from = trace_clock(); }

Step Trace::Attempt::end(Step step) noexcept {
  const bool over = step == Step::queued || step == Step::finished;
  if (step == Step::parked) run_.traced_start = std::move(began_);
  TracedOperation traced;
  traced.tick = run_.tick;
  if (over) traced.markers = command_.markers();
  const bool shown =
      over && (command_.is_work() || traced.markers.records || traced.markers.awaits);
  if (!shown && !began_) return step;
  if (began_ && !run_.on_host && step == Step::finished) step = Step::queued;
  if (shown) {
    traced.name = "unnamed";
    if (!command_.name().empty()) trace_output->attempt([&] { traced.name = command_.name(); });
    if (const Origin* origin = command_.origin()) {
      trace_output->attempt([&] { traced.origin = arguments_of(*origin); });
    }
    traced.bytes = command_.bytes != 0 ? command_.bytes : run_.declared_bytes;
    traced.begin = run_.traced_from;
    traced.end = trace_clock();
    traced.queued = step == Step::queued;
    if (traced.queued && (began_ || traced.markers.awaits)) traced.ended = record_timed(stream_);
  }
  traced.began = std::move(began_);
  const std::lock_guard lock(all_tracks->mutex);
  all_tracks->add(stream_, std::move(traced));
  return step;
}

void Trace::start(const std::string& file) {
  const std::lock_guard lock(all_tracks->mutex);
  finish_trace_and_log();
  trace_output->open(file);
  all_tracks->open = true;
  all_tracks->opened_at = trace_clock();
  use_watcher = count_use;
  switches::tracing = true;
  static const int hooked = std::atexit([] {
    const std::lock_guard held(all_tracks->mutex);
    finish_trace_and_log();
  });
  static_cast<void>(hooked);
}

void Trace::stop() {
  const std::lock_guard lock(all_tracks->mutex);
  const std::string problem = finish_trace();
  if (!problem.empty()) throw Error(ErrorCode::invalid_argument, problem);
}

std::uint64_t Trace::begin_range(std::string_view name) {
  read_diagnostic_settings();  // no device may be open yet
  std::uint64_t id = 0;
  if (tracing()) trace_output->attempt([&] { id = trace_output->begin_range(name); });
  return id;
}

void Trace::end_range(std::uint64_t id) noexcept {
  if (id != 0) trace_output->end_range(id);
}

void Trace::catch_up(Sink& stream) noexcept {
  const std::lock_guard lock(all_tracks->mutex);
  all_tracks->catch_up(stream);
}

void Trace::retire(Sink& stream) noexcept {
  const std::lock_guard lock(all_tracks->mutex);
  all_tracks->retire(stream);
}

}  // namespace oarlock::detail
