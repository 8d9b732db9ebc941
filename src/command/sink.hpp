#pragma once

#include <oarlock/stream.hpp>

#include "command/entry.hpp"
#include "memory/claims.hpp"

namespace oarlock::detail {

/// What a Stream names: somewhere to put commands. An operation checks its arguments, makes a
/// command and gives it to the sink, so it need not know when the command runs, or how often.
class Sink : public Progress {
 public:
  /// Throws for an inherited stream, and for that of a recording that has ended.
  static Sink& of(const Stream& stream) {
    Sink& sink = *Internal::state(stream);
    sink.session().check_process();
    if (sink.stand_in() != nullptr) sink.check_open();
    return sink;
  }

  [[nodiscard]] const StreamOptions& options() const noexcept { return options_; }
  [[nodiscard]] const cpu::ThreadPool& threads() const;
  [[nodiscard]] std::string describe() const final;
  /// The backend's queue, and the vendor's own name for it. Null where the device has no queues.
  [[nodiscard]] void* queue() const noexcept { return queue_; }
  [[nodiscard]] void* native_queue() const noexcept { return native_queue_; }
  /// Whether its tasks do the work themselves.
  [[nodiscard]] bool tasks_on_host() const {
    DeviceState& device = session().device;
    return device.host_tasks ||
           (stand_in() != nullptr ? !device.has(Feature::streams) : queue_ == nullptr);
  }
  /// Whether its work runs only under the seeded scheduler.
  [[nodiscard]] bool seeded() const noexcept { return seeded_; }

  /// Appends the entry, whose accesses are the claims, and lets go of them. Returns its tick.
  virtual order::Tick enqueue(EntryPtr&& entry, Claims* claims) = 0;
  /// Later work waits for the marker, and takes its failure.
  virtual void wait_for(const MarkerPtr& marker) = 0;
  /// From the device's default pool of that kind.
  virtual Buffer allocate(MemoryKind kind, std::size_t bytes, const AllocateOptions& options) = 0;
  /// For the command with that tick, which is being issued.
  virtual Buffer workspace(std::size_t bytes, order::Tick running);
  virtual void check_open() const {}

  /// For a recording's stream, when `call` needs a live one.
  [[noreturn]] void refuse(std::string_view call) const;

 protected:
  Sink(Session& session, StreamOptions options, bool adopted);
  ~Sink() = default;

  StreamOptions options_;
  const bool seeded_;
  void* queue_ = nullptr;
  void* native_queue_ = nullptr;
};

}  // namespace oarlock::detail
