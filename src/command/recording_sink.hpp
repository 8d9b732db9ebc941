#pragma once

#include "command/sink.hpp"

namespace oarlock::detail {

/// A recording's stream, as the operations see it.
class RecordingSink : public Sink {
 public:
  /// Null for a live stream.
  static RecordingSink* of(Progress& stream) noexcept {
    return stream.stand_in() != nullptr ? static_cast<RecordingSink*>(&stream) : nullptr;
  }

  /// Call before a request that may name a temporary is made for one of the backend's checks.
  virtual void prepare_checks() = 0;
  /// Host memory that the device can copy from, for a command to keep.
  virtual Buffer allocate_kept(std::size_t bytes) = 0;
  /// A point that only the same recording's streams can wait for.
  virtual MarkerPtr mark() = 0;
  /// Later work follows the last recorded command with that Deferred::turn.
  virtual void follow_turn(const void* turn) = 0;

 protected:
  using Sink::Sink;
  ~RecordingSink() = default;
};

/// Recorded work that has a place in an order beyond its stream's, as a rank's collectives have. It
/// is never issued itself: each replay enqueues it anew, and so it takes its place then.
class Deferred : public Command {
 public:
  [[nodiscard]] const Deferred* deferred() const noexcept final { return this; }

  /// Names the order.
  [[nodiscard]] virtual const void* turn() const noexcept = 0;
  /// Makes the live stream follow what came before it in that order.
  virtual void follow_turn(Sink& stream) const = 0;
  /// Declares nothing, since the replay has.
  virtual void enqueue_on(Sink& stream, std::shared_ptr<const Origin> origin) const = 0;

 protected:
  Deferred() noexcept : Command(Role::work) {}
  ~Deferred() = default;
};

}  // namespace oarlock::detail
