#include <fcntl.h>
#include <unistd.h>

#include "stream/live_stream.hpp"

namespace oarlock::detail {

/// A seeded device's part.
struct Schedule {
  std::uint64_t random_state = 0;
  std::vector<std::weak_ptr<Session>> partners{};
};

namespace {

constexpr int left_running = -1;
constinit base::PerProcess<base::Mutex<base::Rank::fields>> schedules_mutex;

Schedule& schedule_of(Session& session) {
  OARLOCK_ASSERT(schedules_mutex->held());
  if (!session.schedule) {
    session.schedule = std::make_shared<Schedule>(Schedule{session.device.seed.value_or(0)});
  }
  return *session.schedule;
}

// A number below `count`. SplitMix64, so that a seed means one order with every standard library.
std::size_t draw(Session& session, std::size_t count) {
  const std::lock_guard lock(*schedules_mutex);
  std::uint64_t bits = schedule_of(session).random_state += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return static_cast<std::size_t>((bits ^ (bits >> 31)) % count);
}

std::vector<std::weak_ptr<Session>> partners_of(Session& session) {
  const std::lock_guard lock(*schedules_mutex);
  return schedule_of(session).partners;
}

bool thread_is_asleep(int thread) {
  const int file =
      ::open(base::format("/proc/self/task/{}/stat", thread).c_str(), O_RDONLY | O_CLOEXEC);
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

void SeededScheduler::enter_callback() noexcept {
  if (stream_.seeded()) callback_thread_ = ::gettid();
}

// On this device, its partners, and every seeded device that one of those streams is parked on.
std::vector<SeededScheduler::Move> SeededScheduler::possible_moves(order::Tick tick) {
  std::vector<Move> moves;
  std::vector<std::shared_ptr<Session>> sessions{stream_.session().shared_from_this()};
  const auto include = [&](const std::shared_ptr<Session>& session) {
    if (session && std::ranges::count(sessions, session) == 0) sessions.push_back(session);
  };
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile.
  for (std::size_t next = 0; next < sessions.size(); ++next) {
    for (const auto& partner : partners_of(*sessions[next])) include(partner.lock());
    for (const auto& known : sessions[next]->streams()) {
      LiveStream& stream = LiveStream::of(*known);
      const StreamLock lock = stream.monitor.lock();
      if (stream.fifo.issuer() == Fifo::Issuer::wanted) moves.push_back({share(stream)});
      order::Tick wanted = stream.completion.first_wanted();
      if (&stream == &stream_ && tick > stream.completed()) wanted = std::min(wanted, tick);
      if (wanted > stream.completed() && wanted <= stream.fifo.issued()) {
        moves.push_back({share(stream), wanted});
      }
      const order::Point* source = stream.fifo.parked_on();
      if (source != nullptr && LiveStream::of(*source).seeded()) {
        include(Progress::of(*source).session().shared_from_this());
      }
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
  std::vector<Move> moves;
  try {
    moves = possible_moves(tick);
  } catch (const std::bad_alloc&) {  // a worker that waits has nobody to throw to
    return issue_head(deadline) || (tick != 0 && complete(tick));
  }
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
