#pragma once

#include <map>

#include "device/marker.hpp"
#include "stream/monitor.hpp"

namespace oarlock::detail {

/// User code that follows a stream's ticks without holding the stream up. One worker runs it, one
/// callback at a time, in the order of the ticks.
class Callbacks {
 public:
  explicit Callbacks(LiveStream& stream) noexcept : stream_(stream) {}

  /// `function` gets the failure of `marker`, which may be null.
  void add(order::Tick tick, MarkerPtr marker, Function<void(const Error*)> function);

  // Hold the lock for the rest.

  /// Whether none is waiting to start.
  [[nodiscard]] bool empty() const noexcept { return waiting_.empty(); }
  /// Whether a worker is running them, or is on its way to.
  [[nodiscard]] bool busy() const noexcept { return posted_ || running_ != order::never; }
  /// The tick of the first that has not returned; order::never if all have.
  [[nodiscard]] order::Tick first_unfinished() const noexcept {
    return std::min(running_, empty() ? order::never : waiting_.begin()->first);
  }
  [[nodiscard]] order::Tick first_after(order::Tick tick) const noexcept;
  [[nodiscard]] bool will_report(const Failure& failure) const noexcept;
  /// Counts that only rise.
  [[nodiscard]] std::uint64_t added() const noexcept { return added_; }
  [[nodiscard]] std::uint64_t finished() const noexcept { return finished_; }
  /// Of the program's own.
  [[nodiscard]] std::size_t unfinished() const noexcept;
  void start_due();
  /// Runs those that are due up to `last`, unless another thread is. Says whether it ran any.
  bool run_due(order::Tick last, StreamLock& lock) noexcept;

 private:
  struct Callback {
    MarkerPtr marker;
    Function<void(const Error*)> function;
  };

  [[nodiscard]] bool any_due() const noexcept;

  LiveStream& stream_;
  std::multimap<order::Tick, Callback, std::less<>,
                base::Allocator<std::pair<const order::Tick, Callback>>>
      waiting_;
  order::Tick running_ = order::never;
  std::uint64_t added_ = 0, finished_ = 0;
  bool posted_ = false;
};

}  // namespace oarlock::detail
