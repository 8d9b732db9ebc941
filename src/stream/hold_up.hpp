#pragma once

#include "stream/monitor.hpp"

namespace oarlock::detail {

/// The work that must move before a tick can: the end of a chain of streams that each wait for the
/// next. No vendor's queue waits for the host, so every such wait that matters is a parked FIFO.
struct HoldUp {
  /// Hold no lock. It may be out of date at once, but the tick does depend on it.
  static HoldUp of(LiveStream& stream, order::Tick tick);

  std::shared_ptr<LiveStream> stream;
  order::Tick tick = 0;
};

}  // namespace oarlock::detail
