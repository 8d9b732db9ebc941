#pragma once

#include <map>

#include "device/marker.hpp"
#include "stream/monitor.hpp"

namespace oarlock::detail {

/// Tells another process of a marker's completion. Its wake() follows, with no lock held.
class Herald : public Listener {
 public:
  /// Runs under the stream's lock, so it must not block.
  virtual void announce() noexcept = 0;

 protected:
  ~Herald() = default;
};

/// A stream's shared events. Each is announced before any thread here can see it complete.
/// Otherwise a process that waited for its event and then ended could fail it for the others.
class Announcements {
 public:
  explicit Announcements(LiveStream& stream) noexcept : stream_(stream) {}

  /// False, and nothing is called, if the tick is complete.
  bool add(order::Tick tick, std::shared_ptr<Herald> herald);

  /// Hold the lock. The stream is about to count this tick as complete.
  void announce_up_to(order::Tick tick) noexcept {
    while (!waiting_.empty() && waiting_.begin()->first <= tick) {
      waiting_.begin()->second->announce();
      waiting_.erase(waiting_.begin());
    }
  }

 private:
  void make_moves() noexcept;

  LiveStream& stream_;
  std::multimap<order::Tick, Herald*> waiting_;  // the stream's listeners own them
  bool has_mover_ = false;
};

}  // namespace oarlock::detail
