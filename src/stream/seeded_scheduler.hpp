#pragma once

#include "device/progress.hpp"
#include "stream/monitor.hpp"

namespace oarlock::detail {

/// Runs the streams of seeded devices, which no worker picks up by itself. Each stream has one.
///
/// A thread that waits makes one move after another, each drawn from the device's seed, so the
/// order repeats. The draw favours the stream that is waited for, which is what shows a missing
/// wait. User code runs on a worker while the waiter stands by; code that blocks is left running.
class SeededScheduler {
 public:
  explicit SeededScheduler(LiveStream& stream) noexcept : stream_(stream) {}

  /// For devices whose streams wait for each other unseen, so that one's waiter must run both.
  static void run_together(Session& session, Session& partner);

  /// One move, for a thread that wants this stream to complete `tick`. False if none helped.
  bool move(order::Tick tick, const base::Deadline& deadline);
  /// This stream has parked until `source` reaches `tick`, which may take somebody's moves.
  void depend_on(LiveStream& source, order::Tick tick);

  // Hold the lock for these three.

  /// The stream is seeded, and may now have a move, or be parked on another device.
  void become_candidate() noexcept;
  void expect_callbacks() noexcept { callback_thread_ = 0; }
  void enter_callback() noexcept;

 private:
  struct Move {
    std::shared_ptr<LiveStream> stream;
    order::Tick tick = 0;  // to complete in its queue; 0 issues the head of its FIFO instead
  };

  base::Vector<Move> possible_moves(order::Tick tick);
  std::shared_ptr<Session> add_moves(base::Vector<Move>& moves, order::Tick awaited);
  bool issue_head(const base::Deadline& deadline);
  bool complete(order::Tick tick);
  template <class Busy>
  void stand_by(int& thread, Busy busy, const base::Deadline& deadline);

  LiveStream& stream_;
  int command_thread_ = 0, callback_thread_ = 0;  // those in user code
  bool is_candidate_ = false;
};

}  // namespace oarlock::detail
