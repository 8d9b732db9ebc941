#include "device/endings.hpp"

#include <algorithm>
#include <map>

#include "base/interrupt.hpp"
#include "base/process.hpp"

namespace oarlock::detail::endings {
namespace {

using Patiences = std::multimap<const Session*, std::chrono::nanoseconds>;

struct Expected {
  base::Mutex<base::Rank::fields> mutex;
  std::condition_variable changed;
  Patiences patiences;
};
constinit base::PerProcess<Expected> expected;

class Ending {
 public:
  Ending(const Session& session, Timeout patience) {
    const std::lock_guard lock(expected->mutex);
    place_ =
        expected->patiences.emplace(&session, patience.value_or(std::chrono::nanoseconds::max()));
  }
  Ending(const Ending&) = delete;
  Ending& operator=(const Ending&) = delete;
  ~Ending() {
    if (generation_ != base::fork_generation()) return;
    const std::lock_guard lock(expected->mutex);
    expected->patiences.erase(place_);
    expected->changed.notify_all();
  }

 private:
  const std::uint32_t generation_ = base::fork_generation();
  Patiences::iterator place_;
};

}  // namespace

Token expect(const Session& session, Timeout patience) {
  return std::make_shared<Ending>(session, patience);
}

bool any(const Session& session) {
  const std::lock_guard lock(expected->mutex);
  return expected->patiences.contains(&session);
}

void await(const Session& session, Timeout limit) {
  // A short timeout is meant for the collectives. Destroying takes a while even when nobody is
  // late.
  std::chrono::nanoseconds longest = std::chrono::seconds(5);
  std::unique_lock lock(expected->mutex);
  for (auto [one, end] = expected->patiences.equal_range(&session); one != end; ++one) {
    longest = std::max(longest, one->second);
  }
  const base::Deadline deadline(std::min(longest, limit.value_or(longest)));
  while (expected->patiences.contains(&session) && !deadline.passed() && !base::exiting()) {
    deadline.or_after(std::chrono::milliseconds(20)).wait(expected->changed, lock);
    if (base::interrupted(lock)) base::throw_interrupted("a communicator's other ranks");
  }
}

}  // namespace oarlock::detail::endings
