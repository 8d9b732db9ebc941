#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include <oarlock/function.hpp>

#include "base/locks.hpp"
#include "base/reserve.hpp"
#include "order/timeline.hpp"

namespace oarlock::detail {

class Session;

/// Destroys one device's vendor objects off the thread that dropped them, once their work is over.
class Reaper {
 public:
  explicit Reaper(Session& session) : session_(session) {}

  /// Runs `destroy` once the points are complete. It may call the driver, but no user code, and
  /// must not wait for a stream or drain a reaper. Never blocks.
  void add(std::span<const order::Point> after, Function<void()> destroy) noexcept;

  /// Returns once everything whose work is over has been destroyed, dropped streams included.
  void drain_finished();
  /// First waits for the work that the entries wait for. Not from a task.
  void drain();

 private:
  struct Entry {
    base::Vector<order::Point> after;
    Function<void()> destroy;
  };
  class Trigger;

  using Entries = std::map<std::uint64_t, Entry, std::less<>,
                           base::Allocator<std::pair<const std::uint64_t, Entry>>>;

  std::vector<order::Point> awaited();
  /// Hold the mutex. Moves the entry to those that are ready, if it is.
  bool promote(Entries::iterator entry) noexcept;
  void destroy_ready() noexcept;

  Session& session_;
  base::Mutex<base::Rank::fields> mutex_;
  Entries waiting_, ready_;  // numbered as they came, from 1
  std::uint64_t added_ = 0;
  bool posted_ = false;  // one job serves all, since a second would only block a worker
  base::Mutex<base::Rank::reaping> destroying_;
};

}  // namespace oarlock::detail
