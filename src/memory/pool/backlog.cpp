#include "memory/pool/backlog.hpp"

#include <algorithm>

#include "device/workers.hpp"

namespace oarlock::detail {
namespace {

void catch_up_with(const Backlog::Item& item) noexcept {
  Progress& stream = item.stream();
  if (stream.poll(item.last)) return;
  while (stream.completed() < item.last && stream.poll(stream.completed() + 1)) {
  }
}

}  // namespace

void Backlog::add(Progress& stream, order::Tick first, order::Tick last, std::uint64_t bytes) {
  const auto [place, is_new] = items.try_emplace(stream.id());
  Item& item = place->second;
  if (is_new) item.first = {stream.shared_from_this(), first};
  item.first.tick = std::min(item.first.tick, first);
  item.last = std::max(item.last, last);
  item.bytes += bytes;
}

std::uint64_t Backlog::bytes() const noexcept {
  std::uint64_t sum = 0;
  for (const auto& [id, item] : items) sum += item.bytes;
  return sum;
}

std::vector<order::Point> Backlog::last_points() const {
  std::vector<order::Point> points;
  points.reserve(items.size());
  for (const auto& [id, item] : items) points.push_back({item.first.timeline, item.last});
  return points;
}

void Backlog::poll() const noexcept {
  for (const auto& [id, item] : items) catch_up_with(item);
}

Backlog::Outcome Backlog::await(Timeout patience, Function<void()> on_progress) const {
  using namespace std::chrono_literals;
  if (base::interrupted_now()) base::throw_interrupted("memory");
  base::Deadline end(patience.value_or(stall_time));
  std::optional<order::Tick> seen;
  for (std::chrono::nanoseconds turn = 1ms;;
       turn = std::min<std::chrono::nanoseconds>(2 * turn, 16ms)) {
    for (const auto& [id, awaited] : items) {
      order::Tick sum = 0;
      for (const auto& [other_id, item] : items) {
        if (item.first.complete()) return {};
        sum += item.stream().completed();
      }
      if (std::exchange(seen, sum).value_or(sum) != sum) {
        end = base::Deadline(patience.value_or(stall_time));
        on_progress();
      } else if (patience && end.passed()) {
        return {.stalled = true};
      }
      // Only a wait without a deadline runs the work itself while the few workers are busy.
      const bool stands_in = !patience && end.passed() && workers_are_short();
      const WaitResult result =
          awaited.stream().wait({.tick = awaited.first.tick,
                                 .deadline = stands_in ? base::Deadline() : base::Deadline(turn),
                                 .ends_on_loss = true,
                                 .interruptible = true});
      if (result == WaitResult::reached) return {};
      if (result == WaitResult::interrupted) base::throw_interrupted(awaited.stream().describe());
      if (result != WaitResult::timed_out) return {.hopeless = id};
      catch_up_with(awaited);
    }
  }
}

void Stalls::note(const Backlog& stalled) {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, item] : stalled.items) stuck_at_[id] = item.stream().completed();
  none_has_moved_ = true;
}

void Stalls::discount(Backlog& backlog) {
  Backlog left_out;
  const std::lock_guard lock(mutex_);
  const auto has_moved = [&](const auto& stuck) {
    const auto found = backlog.items.find(stuck.first);
    return found == backlog.items.end() || found->second.stream().completed() != stuck.second;
  };
  if (std::erase_if(stuck_at_, has_moved) != 0) none_has_moved_ = false;
  if (none_has_moved_) {
    for (const auto& [id, item] : backlog.items) stuck_at_.emplace(id, item.stream().completed());
  }
  for (const auto& [id, tick] : stuck_at_) left_out.items.insert(backlog.items.extract(id));
}

}  // namespace oarlock::detail
