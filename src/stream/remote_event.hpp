#pragma once

#include <optional>

#include "stream/live_stream.hpp"
#include "ticket/ticket.hpp"

namespace oarlock::detail {

/// Another process's event, as the one tick of a stream that belongs to no device. So callbacks,
/// waits and clocks treat it as any other marker.
///
/// The ticket's first descriptor is a socket that will hold the outcome, which every reader only
/// peeks at. The second, if any, becomes ready when the other process ends.
class RemoteEvent final : public Marker, public std::enable_shared_from_this<RemoteEvent> {
 public:
  RemoteEvent(Ticket ticket, std::int32_t process);
  RemoteEvent(const RemoteEvent&) = delete;
  RemoteEvent& operator=(const RemoteEvent&) = delete;
  ~RemoteEvent();
  /// Null for an event of this process.
  static RemoteEvent* of(Marker& marker) noexcept {
    return marker.remote ? static_cast<RemoteEvent*>(&marker) : nullptr;
  }

  /// Completes the marker if the outcome has come, and says whether it is complete.
  bool look();
  /// The same, waiting on the descriptors themselves. Throws a timeout or an interruption.
  void await(const base::Deadline& deadline);
  /// Sees that it completes though nobody looks.
  void watch();
  /// Null once it is complete.
  std::shared_ptr<const Ticket> ticket();

  /// One of the ticket's descriptors is ready.
  void conclude(const Ticket& ticket) noexcept;

 private:
  [[nodiscard]] LiveStream& timeline() const noexcept { return LiveStream::of(*stream); }
  [[nodiscard]] Failure outcome(const Ticket& ticket) const noexcept;
  void complete(Failure result) noexcept;

  const std::int32_t process_;
  std::shared_ptr<const Ticket> ticket_;  // under the stream's lock
};

}  // namespace oarlock::detail
