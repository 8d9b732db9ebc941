#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <map>

#include "stream/live_stream.hpp"

namespace oarlock::detail {

/// A seeded device's part.
struct Schedule {
  std::uint64_t random_state = 0;
  base::Vector<std::weak_ptr<Session>> partners{};
  /// By id, the streams that may have a move. Idle ones, and those parked for others, cost nothing.
  std::map<std::uint64_t, std::weak_ptr<LiveStream>, std::less<>,
           base::Allocator<std::pair<const std::uint64_t, std::weak_ptr<LiveStream>>>>
      candidates{};
};

namespace {

constexpr int left_running = -1;
constinit base::PerProcess<base::Mutex<base::Rank::fields>> schedules_mutex;

Schedule& schedule_of(Session& session) {
  OARLOCK_ASSERT(schedules_mutex->held());
  if (!session.schedule) {
    const base::MustNotFail a_destructor_may_be_first;
    session.schedule = std::allocate_shared<Schedule>(base::Allocator<Schedule>(),
                                                      Schedule{session.device.seed.value_or(0)});
  }
  return *session.schedule;
}

// A number below `count`. SplitMix64, so that a seed means one order with every standard library.
std::uint64_t draw(Schedule& schedule, std::uint64_t count) {
  std::uint64_t bits = schedule.random_state += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return (bits ^ (bits >> 31)) % count;
}

std::size_t draw(Session& session, std::size_t count) {
  const std::lock_guard lock(*schedules_mutex);
  return draw(schedule_of(session), count);
}

// All of them, or of very many a run that starts at a drawn place, so that a move's cost is
// bounded.
base::Vector<std::shared_ptr<LiveStream>> candidates_of(Session& session) {
  constexpr std::size_t most = 32;
  base::Vector<std::shared_ptr<LiveStream>> streams;
  streams.reserve(most + 1);
  const std::lock_guard lock(*schedules_mutex);
  Schedule& schedule = schedule_of(session);
  auto& all = schedule.candidates;
  auto next = all.begin();
  if (all.size() > most) {
    next = all.lower_bound(next->first + draw(schedule, all.rbegin()->first - next->first + 1));
  }
  while (streams.size() < std::min(most, all.size())) {
    if (next == all.end()) next = all.begin();
    auto stream = next->second.lock();
    next = stream ? std::next(next) : all.erase(next);
    if (stream) streams.push_back(std::move(stream));
  }
  return streams;
}

base::Vector<std::weak_ptr<Session>> partners_of(Session& session) {
  const std::lock_guard lock(*schedules_mutex);
  return schedule_of(session).partners;
}

bool thread_is_asleep(int thread) {
  std::array<char, 64> path{};  // a waiting worker cannot throw
  std::snprintf(path.data(), path.size(), "/proc/self/task/%d/stat", thread);
  const int file = ::open(path.data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return true;
  std::array<char, 128> text{};
  const ssize_t size = ::read(file, text.data(), text.size());
  ::close(file);
  const std::string_view stat(text.data(), std::max<ssize_t>(size, 0));
  const std::size_t name_end = stat.rfind(") ");
  return name_end == std::string_view::npos || stat.substr(name_end + 2).starts_with('S');
}

}  // namespace

void SeededScheduler::run_together(Session& session, Session& partner) {
  const std::weak_ptr<Session> added = partner.weak_from_this();
  const std::lock_guard lock(*schedules_mutex);
  auto& partners = schedule_of(session).partners;
  std::erase_if(partners, [&](const auto& known) {
    return known.expired() || (!known.owner_before(added) && !added.owner_before(known));
  });
  partners.push_back(added);
}

void SeededScheduler::depend_on(LiveStream& source, order::Tick tick) {
  // A stream that runs by itself may have no waiter to make the moves.
  if (source.seeded() && !stream_.seeded()) source.wait_on_worker(tick);
}

void SeededScheduler::become_candidate() noexcept {
  OARLOCK_ASSERT(stream_.monitor.held());
  if (std::exchange(is_candidate_, true)) return;
  const base::MustNotFail or_the_stream_never_moves;
  const std::lock_guard lock(*schedules_mutex);
  schedule_of(stream_.session()).candidates.emplace(stream_.id(), share(stream_));
}

// Returns the seeded device other than its own that the stream is parked on, if any.
std::shared_ptr<Session> SeededScheduler::add_moves(base::Vector<Move>& moves,
                                                    order::Tick awaited) {
  const StreamLock lock = stream_.monitor.lock();
  const std::size_t before = moves.size();
  if (stream_.fifo.issuer() == Fifo::Issuer::wanted) moves.push_back({share(stream_)});
  order::Tick wanted = stream_.completion.first_wanted();
  if (awaited > stream_.completed()) wanted = std::min(wanted, awaited);
  if (wanted > stream_.completed() && wanted <= stream_.fifo.issued()) {
    moves.push_back({share(stream_), wanted});
  }
  if (const order::Point* point = stream_.fifo.parked_on()) {
    const LiveStream& source = LiveStream::of(*point);
    if (source.seeded() && &source.session() != &stream_.session()) {
      return source.session().shared_from_this();
    }
  }
  if (moves.size() == before && std::exchange(is_candidate_, false)) {
    const std::lock_guard held(*schedules_mutex);
    schedule_of(stream_.session()).candidates.erase(stream_.id());
  }
  return nullptr;
}

void SeededScheduler::enter_callback() noexcept {
  if (stream_.seeded()) callback_thread_ = ::gettid();
}

// On this device, its partners, and every seeded device that one of those streams is parked on.
base::Vector<SeededScheduler::Move> SeededScheduler::possible_moves(order::Tick tick) {
  const base::MustNotFail a_waiting_worker_cannot_throw;
  base::Vector<Move> moves;
  base::Vector<std::shared_ptr<Session>> sessions{stream_.session().shared_from_this()};
  const auto include = [&](const std::shared_ptr<Session>& session) {
    if (session && std::ranges::count(sessions, session) == 0) sessions.push_back(session);
  };
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile.
  for (std::size_t next = 0; next < sessions.size(); ++next) {
    for (const auto& partner : partners_of(*sessions[next])) include(partner.lock());
    base::Vector<std::shared_ptr<LiveStream>> streams = candidates_of(*sessions[next]);
    if (next == 0 && std::ranges::count(streams, share(stream_)) == 0) {
      streams.push_back(share(stream_));
    }
    for (const auto& stream : streams) {
      include(stream->scheduler.add_moves(moves, stream.get() == &stream_ ? tick : 0));
    }
  }
  return moves;
}

// Until the user code on `thread` returns, or looks blocked: it may wait for the caller's next
// step.
template <class Busy>
void SeededScheduler::stand_by(int& thread, Busy busy, const base::Deadline& deadline) {
  constexpr std::chrono::milliseconds between_looks(5);
  constexpr int looks_asleep_when_blocked = 4;
  constexpr int most_looks = 400;  // it may be spinning instead
  StreamLock lock = stream_.monitor.lock();
  for (int looks = 0, asleep = 0; busy() && !deadline.passed() && !base::exiting();) {
    if (thread == left_running || thread == ::gettid() || workers_are_short()) return;
    const base::Deadline next_look = deadline.or_after(between_looks);
    while (busy() && !next_look.passed()) stream_.monitor.sleep(next_look, lock);
    if (!busy()) return;
    asleep = thread > 0 && thread_is_asleep(thread) ? asleep + 1 : 0;
    if (asleep == looks_asleep_when_blocked || ++looks == most_looks) thread = left_running;
  }
}

bool SeededScheduler::issue_head(const base::Deadline& deadline) {
  Fifo& fifo = stream_.fifo;
  StreamLock lock = stream_.monitor.lock();
  if (fifo.issuer() != Fifo::Issuer::wanted) return false;
  const order::Tick tick = fifo.head()->run.tick;
  if (!fifo.head()->command->runs_user_code() || base::exiting()) {
    fifo.issue_up_to(tick, /*may_block=*/true, lock);
    return true;
  }
  fifo.reserve();
  command_thread_ = 0;
  lock.unlock();
  post([stream = share(stream_), tick] {
    StreamLock held = stream->monitor.lock();
    stream->scheduler.command_thread_ = ::gettid();
    stream->fifo.issue_up_to(tick, /*may_block=*/true, held);
  });
  const auto busy = [&] { return fifo.issuer() == Fifo::Issuer::running && fifo.issued() <= tick; };
  stand_by(command_thread_, busy, deadline);
  return true;
}

bool SeededScheduler::complete(order::Tick tick) {
  const MarkerPtr marker = stream_.markers.covering(tick);
  StreamLock lock = stream_.monitor.lock();
  const auto event = marker ? stream_.markers.queued_event(*marker) : nullptr;
  const bool others_can_move = stream_.fifo.issuer() == Fifo::Issuer::wanted;
  lock.unlock();
  if (event) stream_.completion.await_event(marker->tick, *event);
  return others_can_move || stream_.completed() >= tick;
}

bool SeededScheduler::move(order::Tick tick, const base::Deadline& deadline) {
  Session& session = stream_.session();
  if (!session.device.backend.callable()) return false;
  const base::Vector<Move> moves = possible_moves(tick);
  if (moves.empty()) return false;
  auto chosen =
      std::ranges::find(moves, &stream_, [](const Move& one) { return one.stream.get(); });
  if (draw(session, 2) == 0 || chosen == moves.end()) {
    chosen = moves.begin() + static_cast<std::ptrdiff_t>(draw(session, moves.size()));
  }
  SeededScheduler& mover = chosen->stream->scheduler;
  const bool moved = chosen->tick == 0 ? mover.issue_head(deadline) : mover.complete(chosen->tick);
  const auto calling_back = [&] { return chosen->stream->callbacks.busy(); };
  mover.stand_by(mover.callback_thread_, calling_back, deadline);
  return moved;
}

}  // namespace oarlock::detail
