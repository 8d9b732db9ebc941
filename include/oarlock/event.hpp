#pragma once

#include <chrono>

#include <oarlock/error.hpp>
#include <oarlock/function.hpp>
#include <oarlock/handle.hpp>
#include <oarlock/ticket.hpp>
#include <oarlock/types.hpp>

namespace oarlock {

namespace detail {
struct Marker;
}

struct EventOptions {
  bool timing = false;
};

/// A fixed point on one stream. It may outlive the stream. A default one is complete. Its outcome
/// never changes: after a failure done() is true and synchronize() throws.
class OARLOCK_API Event : public detail::Handle<detail::Marker> {
 public:
  Event() noexcept : Handle(nullptr) {}

  [[nodiscard]] bool done() const;
  /// Throws ErrorCode::timeout if the time runs out first; the work goes on.
  void synchronize(Timeout timeout = {}) const;
  /// Runs `callback` exactly once on a library thread after this point, with the failure if there
  /// was one. The stream does not wait for it; Stream::synchronize does. One stream's callbacks run
  /// one at a time. What a callback throws is logged.
  void then(Function<void(const Error*)> callback) const;
  /// Waits for both. They must have been recorded with timing, on one device.
  [[nodiscard]] std::chrono::nanoseconds since(const Event& start) const;

  /// For another process of this machine. Works on every device.
  [[nodiscard]] Ticket share() const;
  /// It carries the other process's failure. It fails with ErrorCode::device_lost if that process
  /// ends before it completes, even while children that it forked live on. It has no timing.
  [[nodiscard]] static Event open(Ticket ticket);

 private:
  friend struct detail::Internal;
  using Handle::Handle;
};

}  // namespace oarlock

template <>
struct std::hash<oarlock::Event> : oarlock::detail::HandleHash {};
