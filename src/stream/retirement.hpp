#pragma once

#include "stream/monitor.hpp"

namespace oarlock::detail {

/// The end of a stream. Its last handle may go in a destructor, which must neither block nor call a
/// driver, so that only appends a last command, which gives back what the stream holds.
class Retirement {
 public:
  explicit Retirement(LiveStream& stream) noexcept : stream_(stream) {}

  /// The last handle has gone.
  void begin() noexcept;
  /// Progress::finish_retiring.
  void finish();

  // Hold the lock for the rest.

  [[nodiscard]] bool begun() const noexcept { return tick_ != order::never; }
  /// The last command's; order::never until it has begun.
  [[nodiscard]] order::Tick tick() const noexcept { return tick_; }
  /// A retired stream stays in its session's list until its callbacks have run, because whoever
  /// waits for the whole device finds them there.
  void leave_session_if_done();
  /// For a callback that comes after the end, which a wait for the device must still cover.
  void rejoin_session_if_left() noexcept;

 private:
  class Retire;

  void give_back(order::Tick tick);

  LiveStream& stream_;
  order::Tick tick_ = order::never;
  bool over_ = false;
};

}  // namespace oarlock::detail
