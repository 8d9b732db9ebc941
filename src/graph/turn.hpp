#pragma once

#include <thread>

#include "stream/live_stream.hpp"

namespace oarlock::detail {

/// The order of the replays that must not overlap: those of one graph, and of graphs that share its
/// memory. A replay holds the turn until it has its tick. This is no lock, since the thread that
/// enqueues a replay may go on to run the program's tasks, and passes the turn on before it does.
class Turn {
 public:
  /// Names one replay.
  using Ticket = std::uint64_t;
  static Ticket new_ticket() noexcept;

  /// Waits for the holder, and makes the stream follow the last replay. Pass it even if this
  /// throws.
  void take(Ticket ticket, LiveStream& stream);
  /// Does nothing unless the ticket holds the turn. A tick of 0 says that nothing was enqueued.
  void pass(Ticket ticket, Sink& stream, order::Tick tick) noexcept;
  /// The end of the last replay; without a timeline if there has been none.
  [[nodiscard]] order::Point last() noexcept;

 private:
  base::Mutex<base::Rank::graph> mutex_;
  std::condition_variable passed_;
  Ticket holder_ = 0;
  std::thread::id holding_thread_;
  order::Point last_;
  RaceChecker::Turns checked_;
};

}  // namespace oarlock::detail
