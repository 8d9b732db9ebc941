#include "diagnostics/race_checker.hpp"

#include <map>

#include "base/format.hpp"
#include "base/text.hpp"
#include "diagnostics/collected_races.hpp"
#include "order/memory_map.hpp"

namespace oarlock::detail {

struct DeviceOrdering {
  std::map<std::uint64_t, std::shared_ptr<order::Actor>> actors;  // until they retire
  order::Knowledge of_dropped;
};

namespace {

constinit base::PerProcess<base::SpinMutex<base::Rank::checker>> checker_lock;
constinit base::PerProcess<order::MemoryMap> memory_map;

template <class T, class... Args>
std::shared_ptr<T> make_cached(Args&&... args) {
  return std::allocate_shared<T>(base::CachingAllocator<T>(), std::forward<Args>(args)...);
}

Moment share_moment(order::Moment moment) { return make_cached<order::Moment>(std::move(moment)); }

DeviceOrdering& state_of(Session& session) {
  if (!session.ordering) session.ordering = std::make_shared<DeviceOrdering>();
  return *session.ordering;
}

const std::shared_ptr<order::Actor>& actor_of(Sink& stream) {
  if (stream.actor) return stream.actor;
  auto actor = std::make_shared<order::Actor>(stream.describe());
  actor->stream = stream.id();
  state_of(stream.session()).actors.emplace(actor->id, actor);
  return stream.actor = std::move(actor);
}

struct CheckedBuffer final : BufferHistory, order::MemoryMap::Tenant {
  explicit CheckedBuffer(order::MemoryMap& map) noexcept : map(map) {}

  void forget(bool freed) noexcept override {
    const std::lock_guard lock(*checker_lock);
    map.leave(*this, freed);
    delete this;
  }

  order::MemoryMap& map;  // a forked child has another, and so has each recording
};

// For one that is not empty.
CheckedBuffer& checked(BufferRecord& record, order::MemoryMap* map = nullptr) {
  if (record.history == nullptr) {
    auto buffer = std::make_unique<CheckedBuffer>(map != nullptr ? *map : *memory_map);
    const auto [space, begin] = common_address(record.location);
    buffer->map.enter(*buffer, space, begin, begin + record.size);
    record.history = buffer.release();
  }
  return static_cast<CheckedBuffer&>(*record.history);
}

// Even unused, a buffer shows that its memory is still the same when another over it has gone.
void watch_address(BufferRecord& record) noexcept try {
  const std::lock_guard lock(*checker_lock);
  if (record.size != 0) checked(record);
} catch (const std::bad_alloc&) {
  // Its first use tries again.
}

bool touches_nothing(const Claim& claim) noexcept { return claim.bytes().empty(); }

/// A claim that touches something, as the histories see it. Only a claim's first can throw.
struct Touch {
  explicit Touch(const Claim& claim) : buffer(checked(claim.record())), bytes(claim.bytes()) {
    const std::uint64_t origin = buffer.begin() + Internal::offset(claim.access.view);
    bytes.begin += origin;
    bytes.end += origin;
    if (const Scatter* scatter = claim.scatter()) {
      scattered = {scatter->sorted(), origin};
      blocks = {origin, scatter->pitch()};
    }
  }

  /// Calls `body` with the bytes, in the form that they have.
  template <class Body>
  auto apply(Body body) const {
    return scattered.size() != 0 ? body(scattered) : body(bytes);
  }

  const CheckedBuffer& buffer;
  order::History& history = buffer.history();
  order::Bytes bytes;
  order::Scattered scattered;
  order::BlockGrid blocks;
};

// What the calling task or callback comes after; null elsewhere.
const order::Moment* frame_moment() {
  const TaskFrame* frame = TaskFrame::current();
  return frame != nullptr ? frame->moment.get() : nullptr;
}

std::string describe_operation(std::string_view name, const std::string* graph,
                               SourceLine replayed) {
  if (graph == nullptr) return base::quoted(name);
  return base::format("{} of graph {}{}", base::quoted(name), base::quoted(*graph),
                      replayed.file != nullptr
                          ? base::format(" (replayed at {}:{})", replayed.file, replayed.line)
                          : "");
}

std::string describe_access(std::string_view who, bool write, SourceLine where,
                            const order::BlockGrid& blocks, std::uint64_t address) {
  return base::format(
      "{} {} them{}{}", who, write ? "writes" : "reads",
      blocks.pitch != 0 ? base::format(" in block {}", (address - blocks.origin) / blocks.pitch)
                        : "",
      where.file != nullptr ? base::format(" ({}:{})", where.file, where.line) : "");
}

/// The access that is being judged.
struct Latecomer {
  const Claim& claim;
  std::size_t index;
  std::string_view operation;
  std::uint64_t stream;
  std::string description;
};

void report_race(const Latecomer& now, std::string_view remedy, order::Conflict conflict) {
  const Claim& claim = now.claim;
  const order::Use& other = *conflict.use;
  const Touch touch(claim);
  const CheckedBuffer& buffer = touch.buffer;
  // Neighbouring blocks are one range by now, and the report is about the first.
  for (const auto& [origin, pitch] : {touch.blocks, other.blocks}) {
    if (pitch == 0) continue;
    const std::uint64_t left = pitch - (conflict.begin - origin) % pitch;
    conflict.end = conflict.begin + std::min(conflict.end - conflict.begin, left);
  }
  const std::string earlier = base::format(
      "{} on {}{}", describe_operation(other.operation, other.graph.get(), other.replayed_at),
      other.place.actor->name,
      other.buffer != buffer.id() ? ", through another buffer over the same memory," : "");
  const std::uint64_t begin = conflict.begin - buffer.begin(), end = conflict.end - buffer.begin();
  std::string message = base::format(
      "race on {}, in the {} bytes from {} to {}:\n  earlier: {}\n  now:     {}\n"
      "Nothing orders the two. {}",
      claim.describe(), end - begin, begin, end,
      describe_access(earlier, other.write, other.where, other.blocks, conflict.begin),
      describe_access(now.description, claim.access.write, claim.access.where, touch.blocks,
                      conflict.begin),
      remedy);
  collect_or_throw(
      {{other.operation, other.place.actor->stream, other.write, other.where},
       {std::string(now.operation), now.stream, claim.access.write, claim.access.where},
       now.index,
       begin,
       end,
       std::move(message)});
}

void refuse_races(const order::Moment& moment, std::string_view operation,
                  std::span<const Claim> claims, SourceLine replayed_at) {
  for (const Claim& claim : claims) {
    if (touches_nothing(claim)) continue;
    const Touch touch(claim);
    const auto conflict = touch.apply([&](const auto& bytes) {
      return touch.history.conflict(moment, bytes, claim.access.write);
    });
    if (!conflict) continue;
    const order::Use& other = *conflict->use;
    const std::string who =
        claim.origin != nullptr
            ? describe_operation(claim.origin->operation, claim.origin->graph.get(), replayed_at)
            : base::quoted(operation);
    report_race(
        {claim, static_cast<std::size_t>(&claim - claims.data()),
         claim.origin != nullptr ? claim.origin->operation : operation, moment.actor->stream,
         base::format("{} on {}", who, moment.actor->name)},
        base::format("Before this, make {} wait for {}: Stream::wait(other), or wait for an "
                     "event recorded after {}.",
                     moment.actor->name, other.place.actor->name, base::quoted(other.operation)),
        *conflict);
  }
}

// All of them, or none.
void record_uses(const order::Moment& moment, std::string_view operation,
                 std::span<const Claim> claims, SourceLine replayed_at) {
  base::SmallVector<order::Use*, 6> added;
  added.reserve(claims.size());
  std::shared_ptr<order::Use> use;
  try {
    for (const Claim& claim : claims) {
      if (touches_nothing(claim)) continue;
      const Touch touch(claim);
      use = make_cached<order::Use>(moment,
                                    claim.origin != nullptr ? claim.origin->operation : operation,
                                    claim.access.where, claim.access.write, touch.buffer.id());
      if (claim.origin != nullptr) use->graph = claim.origin->graph;
      use->replayed_at = replayed_at;
      use->blocks = touch.blocks;
      touch.apply([&](const auto& bytes) { touch.history.add(bytes, use); });
      added.push_back(use.get());
    }
  } catch (const std::bad_alloc&) {
    if (use) use->cancel();
    for (order::Use* earlier : added) earlier->cancel();
    throw;
  }
  for (const Claim& claim : claims) {
    if (touches_nothing(claim)) continue;
    const Touch touch(claim);
    touch.apply(
        [&](const auto& bytes) { touch.history.supersede(moment, bytes, claim.access.write); });
  }
}

}  // namespace

/// A record of its own for each buffer, since a record has room for one history.
struct RaceChecker::Sandbox::Shadows {
  order::MemoryMap map;
  std::map<std::pair<const BufferRecord*, std::uint64_t>, BufferRecord> records;
};

RaceChecker::Sandbox::Sandbox() : shadows_(std::make_unique<Shadows>()) {}

RaceChecker::Sandbox::~Sandbox() {
  for (auto& [buffer, shadow] : shadows_->records) {
    if (shadow.history != nullptr) shadow.history->forget(/*freed=*/true);
  }
}

void RaceChecker::Sandbox::admit(const std::shared_ptr<order::Actor>& actor,
                                 std::string_view operation, const Claims& claims) {
  base::SmallVector<Claim, 6> all;
  for (const Claim& claim : claims.items()) all.push_back(claim);
  const std::lock_guard lock(*checker_lock);
  for (Claim& claim : all) {
    if (claim.size() == 0) continue;
    const BufferRecord& real = claim.record();
    View& view = claim.access.view;
    BufferRecord& shadow = shadows_->records[{&real, Internal::generation(view)}];
    if (shadow.history == nullptr) {
      shadow.location = real.location;
      shadow.size = real.size;
      shadow.label = real.label;
      checked(shadow, &shadows_->map);
    }
    view = Internal::view(&shadow, 0, Internal::offset(view), view.size());
  }
  const order::Moment moment{actor, actor->steps + 1, actor->knowledge};
  refuse_races(moment, operation, all, claims.replayed_at);
  record_uses(moment, operation, all, claims.replayed_at);
  actor->steps = moment.number;
}

void RaceChecker::Sandbox::forget(const BufferRecord& record) noexcept {
  auto& records = shadows_->records;
  auto latest = records.upper_bound({&record, UINT64_MAX});
  if (latest == records.begin() || (--latest)->first.first != &record) return;
  BufferRecord& shadow = latest->second;
  if (shadow.location.region != record.location.region) return;  // an earlier buffer's
  if (shadow.history != nullptr) shadow.history->forget(/*freed=*/true);
  records.erase(latest);
}

void RaceChecker::turn(bool on) {
  const std::lock_guard lock(*checker_lock);
  // Waits made while checking was off are unknown, so what was recorded before is void.
  if (on && !checking()) memory_map->clear_histories();
  address_watcher = watch_address;
  switches::checking = on;
}

void RaceChecker::admit(Sink& stream, Entry& entry, const Claims* claims) {
  const std::span<const Claim> all = claims != nullptr ? claims->items() : std::span<const Claim>();
  const std::lock_guard lock(*checker_lock);
  const auto& actor = actor_of(stream);
  order::Moment moment{actor, actor->steps + 1, actor->knowledge};
  if (const order::Moment* caller = frame_moment()) {
    moment.knowledge = order::joined(moment.knowledge, *caller);
  }
  const SourceLine replayed_at = claims != nullptr ? claims->replayed_at : SourceLine();
  refuse_races(moment, entry.command->name(), all, replayed_at);
  // A task that only fills a vendor's queue runs before the earlier work has ended.
  if ((entry.command->runs_user_code() && entry.run.on_host) || entry.command->has_host_code) {
    entry.run.moment = share_moment(moment);
  }
  record_uses(moment, entry.command->name(), all, replayed_at);
  actor->steps = moment.number;
  actor->knowledge = std::move(moment.knowledge);
}

Moment RaceChecker::now(Sink& stream) {
  const std::lock_guard lock(*checker_lock);
  const auto& actor = actor_of(stream);
  if (const order::Moment* caller = frame_moment()) {
    actor->knowledge = order::joined(actor->knowledge, *caller);
    ++actor->steps;
  }
  return share_moment(order::Moment::now(actor));
}

std::vector<Moment> RaceChecker::now(Session& session) {
  std::vector<Moment> moments;
  const std::lock_guard lock(*checker_lock);
  for (const auto& [id, actor] : state_of(session).actors) {
    moments.push_back(share_moment(order::Moment::now(actor)));
  }
  moments.push_back(share_moment({nullptr, 0, state_of(session).of_dropped}));
  return moments;
}

std::vector<Moment> RaceChecker::last_uses(BufferRecord& record) {
  std::vector<Moment> moments;
  if (record.size == 0) return moments;
  const std::lock_guard lock(*checker_lock);
  const CheckedBuffer& buffer = checked(record);
  const order::Bytes all{buffer.begin(), buffer.begin() + record.size};
  for (order::Moment& use : buffer.history().last_uses(buffer.id(), all)) {
    moments.push_back(share_moment(std::move(use)));
  }
  return moments;
}

void RaceChecker::forget(BufferRecord& record, std::uint64_t begin, std::uint64_t end) noexcept {
  const std::lock_guard lock(*checker_lock);
  const auto* buffer = static_cast<const CheckedBuffer*>(record.history);
  if (buffer != nullptr) buffer->history().forget(buffer->begin() + begin, buffer->begin() + end);
}

void RaceChecker::stream_waited(Sink& stream, const Moment& moment) {
  if (!moment) return;
  const std::lock_guard lock(*checker_lock);
  actor_of(stream)->wait_for(*moment);
}

Moment RaceChecker::alone(const Moment& moment) {
  return moment ? share_moment({moment->actor, moment->number}) : nullptr;
}

void RaceChecker::begin_turn(Sink& stream, Turns& turns) {
  const std::lock_guard lock(*checker_lock);
  if (!turns) turns = std::make_shared<order::Moment>();
  const auto& actor = actor_of(stream);
  if (turns->actor && turns->actor != actor) actor->wait_for(*turns);
}

void RaceChecker::end_turn(Sink& stream, const Turns& turns) noexcept {
  const std::lock_guard lock(*checker_lock);
  if (turns && stream.actor) *turns = order::Moment::now(stream.actor);
}

void RaceChecker::merge(Moment& into, const Moment& other) {
  const std::lock_guard lock(*checker_lock);
  if (!other) return;
  into = share_moment(
      {nullptr, 0, order::joined(into ? into->knowledge : order::Knowledge(), *other)});
}

void RaceChecker::host_waited(const Moment& moment) {
  if (!moment) return;
  const std::lock_guard lock(*checker_lock);
  const TaskFrame* frame = TaskFrame::current();
  if (frame == nullptr) return order::host_waited(*moment);
  // When a task runs is luck, so the rest of the program cannot count on what it waited for.
  order::Moment after = frame->moment ? *frame->moment : order::Moment{};
  after.knowledge = order::joined(after.knowledge, *moment);
  frame->moment = share_moment(std::move(after));
}

void RaceChecker::check_host_access(const Claim& claim) {
  if (claim.size() == 0) return;
  const TaskFrame* frame = TaskFrame::current();
  const std::lock_guard lock(*checker_lock);
  const order::Moment* moment = frame_moment();
  const bool in_stream =
      moment != nullptr && moment->actor && frame->kind == TaskFrame::Kind::command;
  const Touch touch(claim);
  const auto conflict =
      touch.history.conflict(moment != nullptr ? *moment : order::Moment{}, touch.bytes,
                             claim.access.write, in_stream ? moment : nullptr);
  if (!conflict) return;
  report_race(
      {claim, 0, "View::host", 0, "View::host"},
      base::format("Before this, synchronize {}, or an event recorded after {}.",
                   conflict->use->place.actor->name, base::quoted(conflict->use->operation)),
      *conflict);
}

void RaceChecker::retire(Sink& stream) noexcept {
  const std::lock_guard lock(*checker_lock);
  const auto actor = std::exchange(stream.actor, nullptr);
  if (!actor) return;
  DeviceOrdering& device = *stream.session().ordering;
  device.actors.erase(actor->id);
  const order::Moment last = order::Moment::now(actor);
  actor->retire();
  try {  // a later wait for the whole device must still count for it, and for what it waited for
    device.of_dropped = order::joined(device.of_dropped, last);
  } catch (const std::bad_alloc&) {
    // Its work has ended, so this is true. It may hide a race, but it reports none that is not one.
    order::host_waited(last);
  }
}

}  // namespace oarlock::detail
