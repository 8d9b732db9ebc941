#include "device/progress.hpp"

#include <thread>

namespace oarlock::detail {

Progress::Loan::Loan(Progress& stream) noexcept : stream_(stream) {
  ++stream.loans_begun_;
  handle_ = stream.handle();
}

Progress::Loan::~Loan() {
  handle_.reset();
  ++stream_.loans_ended_;
}

long Progress::program_handles() const noexcept {
  for (;; std::this_thread::yield()) {
    const std::uint64_t ended = loans_ended_;
    const long count = handle_count();
    if (loans_begun_ == ended || base::exiting()) return count;
  }
}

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
