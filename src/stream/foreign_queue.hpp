#pragma once

#include <oarlock/stream.hpp>

#include "device/progress.hpp"
#include "stream/monitor.hpp"

namespace oarlock::detail {

/// All that follows from another library's using a stream's queue.
///
/// A stream is *exposed* once others may add work there, which its ticks must then stand for too.
/// They may also capture the queue into a graph, during which any call of ours would ruin the
/// capture. It is also *adopted* if they own the queue. The owner does not tell us before it adds
/// work, so ours must be in the queue by the time each call returns.
class ForeignQueue {
 public:
  explicit ForeignQueue(LiveStream& stream) noexcept : stream_(stream) {}

  static Stream adopt(Device device, void* native, StreamOptions options, Function<void()> release);
  /// Stream::native().
  void* expose();

  // Hold the lock for these five.
  /// The tick that a new entry would get, and taking it.
  [[nodiscard]] order::Tick upcoming_tick() const noexcept;
  order::Tick next_tick() noexcept { return take_up_to(upcoming_tick()); }
  order::Tick take_up_to(order::Tick tick) noexcept;
  /// What the owner of an adopted queue has added is not for its retirement to wait for.
  order::Tick retirement_tick() noexcept;
  /// A tick that stands for all work so far, whoever queued it.
  order::Tick frontier() noexcept;

  /// Stream::done() of an exposed stream.
  bool all_done();

  // These do nothing unless the stream is exposed.

  [[nodiscard]] bool capturing() noexcept;
  /// For a caller with no handle. The queue is ours only while one lasts, so after that it is
  /// false.
  [[nodiscard]] bool capturing_if_held() noexcept;
  /// Throws ErrorCode::unsupported during a capture.
  void check_not_capturing();
  [[noreturn]] void throw_capturing() const;
  /// Returns once no capture is under way. Not for the program's own calls, which are refused.
  void outlast_capture() noexcept;
  /// Between two looks at a capture, since no vendor says when one ends.
  static void pause() noexcept;

  // And these, unless it is adopted.

  /// Returns once `tick` is in the vendor's queue, or has been left behind in the FIFO.
  void hand_over(order::Tick tick) noexcept;
  /// Before memory is handed to the owner, whose work would otherwise pass what was left behind.
  void catch_up();

  /// Whether the queue's end runs user code. Fixed once the last handle has gone.
  [[nodiscard]] bool has_releases() const noexcept { return has_releases_; }
  void run_releases() noexcept;

 private:
  static std::shared_ptr<Progress> find_or_adopt(Session& session, void* native,
                                                 StreamOptions options);
  [[nodiscard]] bool others_add_work() const noexcept;
  bool await_issue(order::Tick tick) noexcept;

  LiveStream& stream_;
  std::atomic<order::Tick> left_behind_{0};
  std::atomic<order::Tick> polled_{0};  // the marker that all_done() last found pending
  std::vector<Function<void()>> releases_;
  bool has_releases_ = false;
};

}  // namespace oarlock::detail
