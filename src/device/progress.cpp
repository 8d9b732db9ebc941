#include "device/progress.hpp"

namespace oarlock::detail {

order::Clock::Shared Progress::clock() noexcept {
  const std::lock_guard lock(clock_lock_);
  return clock_;
}

order::Clock::Shared Progress::exchange_clock(order::Clock::Shared clock) noexcept {
  const std::lock_guard lock(clock_lock_);
  return std::exchange(clock_, std::move(clock));
}

std::optional<order::Tick> Progress::follows(const order::Point& point) noexcept {
  if (point.complete()) return 0;
  if (point.timeline.get() == this) return point.tick;
  const std::lock_guard lock(clock_lock_);
  const auto entry = order::Clock::find(clock_, *point.timeline);
  if (!entry || entry->point.tick < point.tick) return std::nullopt;
  return entry->since;
}

bool Progress::wait_if_possible(const Goal& goal) {
  const WaitResult result = wait(goal);
  if (result == WaitResult::interrupted) base::throw_interrupted(describe());
  return result == WaitResult::reached;
}

}  // namespace oarlock::detail
