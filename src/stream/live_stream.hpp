#pragma once

#include "command/sink.hpp"
#include "diagnostics/race_checker.hpp"
#include "stream/announcements.hpp"
#include "stream/callbacks.hpp"
#include "stream/completion.hpp"
#include "stream/failures.hpp"
#include "stream/fifo.hpp"
#include "stream/foreign_queue.hpp"
#include "stream/hidden_faults.hpp"
#include "stream/markers.hpp"
#include "stream/retirement.hpp"
#include "stream/seeded_scheduler.hpp"
#include "stream/staged_uploads.hpp"

namespace oarlock::detail {

class DeadlockCheck;

/// The sink that runs each command once: our own FIFO in front of an optional vendor queue.
///
/// A command is *enqueued* when it has its tick, *issued* when it has left the FIFO, and *complete*
/// when its work has ended. The state is all in the parts, which share one mutex and reach each
/// other through the stream.
class LiveStream final : public Sink {
 public:
  static LiveStream& of(Progress& stream) noexcept { return static_cast<LiveStream&>(stream); }
  /// These two refuse a recording's stream or event, in the name of `call`.
  static LiveStream& of(const Stream& stream, std::string_view call = "this call") {
    Sink& sink = Sink::of(stream);
    if (sink.stand_in() != nullptr) sink.refuse(call);
    return of(sink);
  }
  static LiveStream& of(const Marker& marker, std::string_view call) {
    if (marker.stream->stand_in() != nullptr) static_cast<Sink&>(*marker.stream).refuse(call);
    return of(*marker.stream);
  }
  static LiveStream& of(const order::Point& point) noexcept { return of(Progress::of(point)); }
  static Stream create(Device device, StreamOptions options);

  LiveStream(Session& session, StreamOptions options, bool adopted)
      : Sink(session, std::move(options), adopted) {}
  ~LiveStream();

  alignas(64) Monitor monitor;  // off the line of the fields that are read without it
  Fifo fifo{*this};
  Completion completion{*this};
  Markers markers{*this};
  Failures failures{*this};
  Callbacks callbacks{*this};
  ForeignQueue foreign{*this};
  HiddenFaults hidden_faults{*this};
  Retirement retirement{*this};
  SeededScheduler scheduler{*this};
  StagedUploads uploads{*this};
  Announcements announcements{*this};

  // ---- Adding work: live_stream.cpp ----

  order::Tick enqueue(EntryPtr&& entry, Claims* claims) override {
    return enqueue(std::move(entry), claims, nullptr);
  }
  /// With `marker`, these two put one right behind the entry, so that no other thread's clear_error
  /// comes between them.
  order::Tick enqueue(EntryPtr&& entry, Claims* claims, MarkerPtr* marker);
  /// Runs the entry on the caller, waiting included, if the stream is idle. Otherwise returns false
  /// and keeps the claims.
  bool run_if_idle(EntryPtr entry, Claims& claims, MarkerPtr* marker);
  void clear_error();
  Buffer allocate(MemoryKind kind, std::size_t bytes, const AllocateOptions& options) override;
  /// Before a pool gives the program memory for this stream.
  LiveStream& prepare_to_allocate() {
    if (exposed()) {
      foreign.check_not_capturing();
      foreign.catch_up();
    }
    return *this;
  }
  /// Where the stream stands, for the race checker; null while that is off.
  Moment moment();

  // ---- One stream waiting for another: stream_wait.cpp ----

  void wait_for(const MarkerPtr& marker) override;
  void wait_for_reuse(Progress& owner, order::Tick tick) override;
  /// Holds back the FIFO until the point is complete, and so until its outcome is known.
  void wait_for_end(const order::Point& point);

  // ---- The host waiting: host_wait.cpp ----

  WaitResult wait(const Goal& goal) override { return wait(goal, nullptr); }
  /// With `check`, it also throws a deadlock that shows only in what the FIFOs wait for.
  WaitResult wait(const Goal& goal, DeadlockCheck* check);
  void wait_on_worker(order::Tick tick) noexcept;
  /// A wait by the program: throws a deadlock and each WaitResult but `reached`, and no failure of
  /// the work. `clock` is the stream's at that tick.
  void synchronize(Goal goal, const order::Clock::Shared& clock);
  bool poll(order::Tick tick) noexcept override;
  /// A poll by the program, which on a seeded device also makes a move.
  bool done(order::Tick tick);
  bool notify(order::Tick tick, std::shared_ptr<Listener> listener) override;

  // ---- For the parts ----

  /// Lists the stream in its session, and returns its first handle.
  std::shared_ptr<Sink> start(void* queue);
  void set_exposed() noexcept { exposed_ = true; }
  /// Drops its thread pool, and its clock: streams that waited for each other hold each other.
  void let_go() noexcept;

 private:
  void lose(const Failure& fault) noexcept override { failures.lose(fault); }
  void finish_retiring() override { retirement.finish(); }
  bool may_ask_for_workspace() noexcept override {
    const StreamLock lock = monitor.lock();
    return fifo.may_ask_for_workspace();
  }
  bool is_captured() noexcept override { return foreign.capturing_if_held(); }
  order::Tick tick_for_foreign_work() noexcept override {
    const StreamLock lock = monitor.lock();
    return foreign.frontier();
  }

  void prepare(const Entry& entry, Claims& claims);
  order::Tick append(EntryPtr& entry, Claims* claims, MarkerPtr* marker, bool may_block,
                     StreamLock& lock);
  void append_wait(const order::Point& point, MarkerPtr marker, bool carries_failure,
                   bool on_host = false);
};

}  // namespace oarlock::detail
