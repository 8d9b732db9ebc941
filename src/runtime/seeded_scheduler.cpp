#include "runtime/seeded_scheduler.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "base/format.hpp"
#include "runtime/stranded.hpp"

namespace oarlock::detail {
namespace {

constexpr int left_running = -1;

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

// The target's device, its partners, and every seeded device that one of those streams is parked
// on.
std::vector<SeededScheduler::Move> SeededScheduler::possible_moves(StreamState& target,
                                                                   order::Tick tick) {
  std::vector<Move> moves;
  std::vector<std::shared_ptr<Session>> sessions{target.session_};
  for (std::size_t next = 0; next < sessions.size(); ++next) {
    for (const auto& partner : sessions[next]->partners()) {
      if (std::ranges::find(sessions, partner) == sessions.end()) sessions.push_back(partner);
    }
    for (const auto& stream : sessions[next]->streams()) {
      std::shared_ptr<StreamState> source;
      const std::lock_guard lock(stream->mutex_);
      if (stream->issuer_ == StreamState::Issuer::wanted) moves.push_back({stream});
      order::Tick wanted = stream->first_wanted();
      if (stream.get() == &target && tick > stream->completed()) wanted = std::min(wanted, tick);
      if (wanted > stream->completed() && wanted <= stream->issued()) {
        moves.push_back({stream, wanted});
      }
      if (stream->issuer_ == StreamState::Issuer::parked) source = stream->parked_on_.lock();
      if (source && std::ranges::find(sessions, source->session_) == sessions.end()) {
        sessions.push_back(source->session_);
      }
    }
  }
  return moves;
}

template <class Busy>
void SeededScheduler::stand_by(StreamState& stream, std::atomic<int>& thread, Busy busy,
                               const base::Deadline& deadline) {
  constexpr std::chrono::milliseconds between_looks(5);
  constexpr int looks_asleep_when_blocked = 4;
  constexpr int most_looks = 400;  // it may be spinning on what the caller does next
  StreamState::Lock lock(stream.mutex_);
  for (int looks = 0, asleep = 0; busy() && !deadline.passed() && !base::exiting();) {
    if (thread == left_running || thread == ::gettid()) return;
    const base::Deadline next_look = deadline.or_after(between_looks);
    while (busy() && !next_look.passed()) stream.sleep(next_look, lock);
    if (!busy()) return;
    asleep = thread > 0 && thread_is_asleep(thread) ? asleep + 1 : 0;
    if (asleep == looks_asleep_when_blocked || ++looks == most_looks) thread = left_running;
  }
}

bool SeededScheduler::issue_head(StreamState& stream, const base::Deadline& deadline) {
  StreamState::Lock lock(stream.mutex_);
  if (stream.issuer_ != StreamState::Issuer::wanted) return false;
  const order::Tick tick = stream.head_->tick;
  if (!stream.head_->runs_user_code() || base::exiting()) {
    stream.issue_up_to(tick, /*may_block=*/true, lock);
    return true;
  }
  stream.issuer_ = StreamState::Issuer::running;
  stream.user_thread_ = 0;
  lock.unlock();
  post([self = stream.shared_from_this(), tick] {
    StreamState::Lock held(self->mutex_);
    self->user_thread_ = ::gettid();
    self->issue_up_to(tick, /*may_block=*/true, held);
  });
  const auto busy = [&] {
    return stream.issuer_ == StreamState::Issuer::running && stream.issued_ <= tick;
  };
  stand_by(stream, stream.user_thread_, busy, deadline);
  return true;
}

bool SeededScheduler::complete(StreamState& stream, order::Tick tick) {
  const StreamState::MarkerPtr marker = stream.marker_covering(tick);
  StreamState::Lock lock(stream.mutex_);
  const auto event = marker ? stream.queued_event(*marker) : nullptr;
  const bool others_can_move = stream.issuer_ == StreamState::Issuer::wanted;
  lock.unlock();
  if (event) stream.await_event(marker->tick, *event);
  return others_can_move || stream.completed() >= tick;
}

bool SeededScheduler::move(StreamState& target, order::Tick tick, const base::Deadline& deadline) {
  if (!target.session_->device.backend.callable()) return false;
  const std::vector<Move> moves = possible_moves(target, tick);
  if (moves.empty()) return false;
  auto chosen = std::ranges::find(moves, &target, [](const Move& one) { return one.stream.get(); });
  if (target.session_->draw(2) == 0 || chosen == moves.end()) {
    chosen = moves.begin() + static_cast<std::ptrdiff_t>(target.session_->draw(moves.size()));
  }
  StreamState& stream = *chosen->stream;
  const bool moved =
      chosen->tick == 0 ? issue_head(stream, deadline) : complete(stream, chosen->tick);
  stand_by(
      stream, stream.callback_thread_, [&] { return stream.calling_back_; }, deadline);
  return moved;
}

bool SeededScheduler::run_until(StreamState& target, const StreamState::Goal& goal) {
  const order::Tick tick = goal.stage == StreamState::Goal::Stage::issued ? 0 : goal.tick;
  // Code that is running on a worker, and unseeded streams, do not say when they open a move.
  constexpr std::chrono::microseconds shortest_pause(20), longest_pause(1000);
  std::chrono::microseconds pause = shortest_pause;
  StreamState::Lock lock(target.mutex_);
  for (bool first = true; !target.reached(goal); first = false) {
    if (target.lost_short_of(goal) || base::exiting()) return false;
    if (goal.interruptible && stranded::ahead_of(target, goal.tick)) return false;
    if (!first && goal.deadline.passed()) return false;
    lock.unlock();
    const bool moved = move(target, tick, goal.deadline);
    lock.lock();
    if (!moved && !target.reached(goal)) target.sleep(goal.deadline.or_after(pause), lock);
    pause = moved ? shortest_pause : std::min(2 * pause, longest_pause);
    if (goal.interruptible) target.check_interrupt(lock);
  }
  return true;
}

void SeededScheduler::run_one_step(StreamState& target, order::Tick tick) {
  move(target, tick, {});
}

}  // namespace oarlock::detail
