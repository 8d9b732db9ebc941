#pragma once

#include "base/ring.hpp"
#include "stream/monitor.hpp"

namespace oarlock::detail {

/// The uploads of a stream whose staging memory may still be in use. Without a bound, a host that
/// runs ahead of its device would pin a copy of everything that it uploads.
class StagedUploads {
 public:
  explicit StagedUploads(LiveStream& stream) noexcept : stream_(stream) {}

  /// Counts one that has just been enqueued, and waits for the oldest while there are too many.
  /// It stops waiting for a stream that has stalled, which may need the caller's next step.
  void add(std::size_t bytes);

 private:
  struct Batch {
    order::Tick tick = 0;
    std::size_t bytes = 0;
  };

  bool wait_unless_stalled(order::Tick tick);

  LiveStream& stream_;
  std::atomic<order::Tick> stalled_at_{order::never};
  base::Ring<Batch> batches_;
  std::size_t batched_bytes_ = 0, loose_bytes_ = 0;
};

}  // namespace oarlock::detail
