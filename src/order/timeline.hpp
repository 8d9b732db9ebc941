#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "base/assert.hpp"

namespace oarlock::order {

/// An operation's number on its stream, from 1. Tick 0 is always complete.
using Tick = std::uint64_t;
inline constexpr Tick never = std::numeric_limits<Tick>::max();

/// How far one stream has got. Both counts only rise.
class Timeline {
 public:
  /// Never reused.
  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  /// The last tick handed out.
  [[nodiscard]] Tick enqueued() const noexcept { return enqueued_.load(std::memory_order_acquire); }
  /// Everything up to here has ended. It may lag the device.
  [[nodiscard]] Tick completed() const noexcept {
    return completed_.load(std::memory_order_acquire);
  }

  /// The owner calls these two one thread at a time.
  Tick take_tick() noexcept {
    const Tick tick = enqueued_.load(std::memory_order_relaxed) + 1;
    enqueued_.store(tick, std::memory_order_release);
    return tick;
  }
  void set_completed(Tick tick) noexcept {
    OARLOCK_ASSERT(completed() <= tick && tick <= enqueued());
    completed_.store(tick, std::memory_order_release);
  }

 private:
  static inline std::atomic<std::uint64_t> last_id{0};

  std::uint64_t id_ = ++last_id;
  // Two threads write these, so they share no cache line with what every call reads.
  alignas(64) std::atomic<Tick> enqueued_{0};
  std::atomic<Tick> completed_{0};
};

struct Point {
  std::shared_ptr<Timeline> timeline;
  Tick tick = 0;

  [[nodiscard]] bool complete() const noexcept { return timeline->completed() >= tick; }
};

/// Lets a list of last uses take `more` without allocating. Before it grows, it drops the entries
/// that are complete, and all but the last of each timeline.
inline void make_room(std::vector<Point>& uses, std::size_t more) {
  if (uses.capacity() - uses.size() >= more) return;
  std::erase_if(uses, [](const Point& use) { return use.complete(); });
  std::sort(uses.begin(), uses.end(), [](const Point& one, const Point& other) {
    return one.timeline != other.timeline ? one.timeline->id() < other.timeline->id()
                                          : one.tick > other.tick;
  });
  const auto same = [](const Point& one, const Point& next) {
    return one.timeline == next.timeline;
  };
  uses.erase(std::unique(uses.begin(), uses.end(), same), uses.end());
  uses.reserve(2 * (uses.size() + more));
}

/// Adds to a list of last uses. Only its latest entries are searched, so a long list may name a
/// timeline more than once. `share` is called only for a new entry.
template <class Share>
void note_use(std::vector<Point>& uses, const Timeline& timeline, Tick tick, Share&& share) {
  constexpr std::size_t searched = 16;
  for (std::size_t at = uses.size() - std::min(uses.size(), searched); at < uses.size(); ++at) {
    if (uses[at].timeline.get() != &timeline) continue;
    uses[at].tick = std::max(uses[at].tick, tick);
    return;
  }
  if (uses.size() <= searched) std::erase_if(uses, [](const Point& use) { return use.complete(); });
  make_room(uses, 1);
  uses.push_back({share(), tick});
}

}  // namespace oarlock::order
