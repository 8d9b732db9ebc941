#include "diagnostics/race_checker.hpp"

#include "base/format.hpp"
#include "base/text.hpp"
#include "order/race_detector.hpp"

namespace oarlock::detail {

struct DeviceOrdering {
  std::vector<std::weak_ptr<order::Actor>> actors;
  order::Knowledge of_dropped;
};

namespace {

constinit base::PerProcess<base::SpinMutex<base::Rank::checker>> checker_lock;
// Waits made while checking was off are unknown, so what was recorded before is void.
std::uint64_t checking_period = 0;

template <class T, class... Args>
std::shared_ptr<const T> make_cached(Args&&... args) {
  return std::allocate_shared<T>(base::CachingAllocator<T>(), T{std::forward<Args>(args)...});
}

DeviceOrdering& state_of(Session& session) {
  if (!session.ordering) session.ordering = std::make_shared<DeviceOrdering>();
  return *session.ordering;
}

const std::shared_ptr<order::Actor>& actor_of(Sink& stream) {
  std::shared_ptr<order::Actor>& actor = stream.actor;
  if (actor) return actor;
  actor = std::make_shared<order::Actor>(order::Actor{stream.describe()});
  auto& all = state_of(stream.session()).actors;
  if (all.size() == all.capacity())
    std::erase_if(all, [](const auto& one) { return one.expired(); });
  all.push_back(actor);
  return actor;
}

struct CheckedHistory final : BufferHistory {
  void forget() noexcept override {
    const std::lock_guard lock(*checker_lock);
    delete this;
  }

  order::History uses;
  std::uint64_t period = 0;
};

order::History& history_of(BufferRecord& record) {
  if (record.history == nullptr) record.history = new CheckedHistory;
  auto& history = static_cast<CheckedHistory&>(*record.history);
  if (std::exchange(history.period, checking_period) != checking_period) history.uses = {};
  return history.uses;
}

order::Bytes bytes_of(const Claim& claim) {
  const std::uint64_t begin = Internal::offset(claim.access.view);
  return {begin, begin + claim.size(), claim.row_bytes, claim.pitch};
}

// What the calling task or callback comes after; null elsewhere.
const order::Moment* frame_moment() {
  const TaskFrame* frame = TaskFrame::current();
  return frame != nullptr ? frame->moment.get() : nullptr;
}

std::string describe_access(std::string_view who, bool write, SourceLine where) {
  return base::format(
      "{} {} them{}", who, write ? "writes" : "reads",
      where.file != nullptr ? base::format(" ({}:{})", where.file, where.line) : "");
}

[[noreturn]] void throw_race(const Claim& claim, std::string_view who, std::string_view remedy,
                             const order::Conflict& conflict) {
  const order::Use& other = *conflict.use;
  const std::string earlier =
      base::format("{} on {}", base::quoted(other.operation), conflict.actor->name);
  base::fail(ErrorCode::race,
             "race on {}, in the {} bytes from {} to {}:\n  earlier: {}\n  now:     {}\n"
             "Nothing orders the two. {}",
             claim.describe(), conflict.end - conflict.begin, conflict.begin, conflict.end,
             describe_access(earlier, other.write, other.where),
             describe_access(who, claim.access.write, claim.access.where), remedy);
}

}  // namespace

void RaceChecker::turn(bool on) {
  const std::lock_guard lock(*checker_lock);
  if (on && !checking()) ++checking_period;
  switches::checking = on;
}

void RaceChecker::admit(Sink& stream, Entry& entry, const Claims* claims) {
  const std::span<const Claim> all = claims != nullptr ? claims->items() : std::span<const Claim>();
  const std::lock_guard lock(*checker_lock);
  const auto& actor = actor_of(stream);
  order::Moment moment{actor, actor->operations + 1, actor->knowledge};
  if (const order::Moment* caller = frame_moment()) {
    moment.knowledge = order::joined(moment.knowledge, *caller, actor.get());
  }
  for (const Claim& claim : all) {
    if (claim.size() == 0) continue;
    const auto conflict =
        history_of(claim.record()).conflict(moment, bytes_of(claim), claim.access.write);
    if (!conflict) continue;
    throw_race(
        claim, base::format("{} on {}", base::quoted(entry.command->name()), actor->name),
        base::format("Before this, make {} wait for {}: Stream::wait(other), or wait for an "
                     "event recorded after {}.",
                     actor->name, conflict->actor->name, base::quoted(conflict->use->operation)),
        *conflict);
  }
  actor->operations = moment.number;
  actor->knowledge = moment.knowledge;
  for (const Claim& claim : all) {
    if (claim.size() == 0) continue;
    history_of(claim.record())
        .add(moment, bytes_of(claim),
             make_cached<order::Use>(std::string(entry.command->name()), claim.access.where,
                                     claim.access.write, moment.knowledge));
  }
  // A task that only fills a vendor's queue runs before the earlier work has ended.
  if (entry.command->runs_user_code() && entry.run.on_host) {
    entry.run.moment = make_cached<order::Moment>(std::move(moment));
  }
}

Moment RaceChecker::now(Sink& stream) {
  const std::lock_guard lock(*checker_lock);
  const auto& actor = actor_of(stream);
  if (const order::Moment* caller = frame_moment()) {
    actor->knowledge = order::joined(actor->knowledge, *caller, actor.get());
  }
  return make_cached<order::Moment>(order::Moment::now(actor));
}

std::vector<Moment> RaceChecker::now(Session& session) {
  std::vector<Moment> moments;
  const std::lock_guard lock(*checker_lock);
  for (const auto& known : state_of(session).actors) {
    if (const auto actor = known.lock()) {
      moments.push_back(make_cached<order::Moment>(order::Moment::now(actor)));
    }
  }
  moments.push_back(
      make_cached<order::Moment>(nullptr, std::uint64_t{0}, state_of(session).of_dropped));
  return moments;
}

std::vector<Moment> RaceChecker::last_uses(BufferRecord& record) {
  std::vector<Moment> moments;
  const std::lock_guard lock(*checker_lock);
  for (order::Moment& use : history_of(record).last_uses()) {
    moments.push_back(make_cached<order::Moment>(std::move(use)));
  }
  return moments;
}

void RaceChecker::stream_waited(Sink& stream, const Moment& moment) {
  if (!moment) return;
  const std::lock_guard lock(*checker_lock);
  const auto& actor = actor_of(stream);
  actor->knowledge = order::joined(actor->knowledge, *moment, actor.get());
}

void RaceChecker::host_waited(const Moment& moment) {
  if (!moment) return;
  const std::lock_guard lock(*checker_lock);
  const TaskFrame* frame = TaskFrame::current();
  if (frame == nullptr) return order::host_waited(*moment);
  // When a task runs is luck, so the rest of the program cannot count on what it waited for.
  order::Moment after = frame->moment ? *frame->moment : order::Moment{};
  after.knowledge = order::joined(after.knowledge, *moment, nullptr);
  frame->moment = make_cached<order::Moment>(std::move(after));
}

void RaceChecker::check_host_access(const Claim& claim) {
  if (claim.size() == 0) return;
  const TaskFrame* frame = TaskFrame::current();
  const std::lock_guard lock(*checker_lock);
  const order::Moment* moment = frame_moment();
  const bool in_stream =
      moment != nullptr && moment->actor && frame->kind == TaskFrame::Kind::command;
  const auto conflict =
      history_of(claim.record())
          .conflict(moment != nullptr ? *moment : order::Moment{}, bytes_of(claim),
                    claim.access.write, in_stream ? moment : nullptr);
  if (!conflict) return;
  throw_race(claim, "View::host",
             base::format("Before this, synchronize {}, or an event recorded after {}.",
                          conflict->actor->name, base::quoted(conflict->use->operation)),
             *conflict);
}

void RaceChecker::retire(Sink& stream) noexcept {
  const std::lock_guard lock(*checker_lock);
  const auto actor = std::exchange(stream.actor, nullptr);
  if (!actor) return;
  actor->retired = true;
  // Actors that waited for each other hold each other. A later wait for the whole device must still
  // count for what this one waited for, so the device remembers that instead.
  order::Knowledge& left = state_of(stream.session()).of_dropped;
  left = order::joined(left, {nullptr, 0, std::exchange(actor->knowledge, nullptr)}, nullptr);
}

}  // namespace oarlock::detail
