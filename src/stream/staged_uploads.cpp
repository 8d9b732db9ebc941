#include "base/sizes.hpp"
#include "stream/hold_up.hpp"
#include "stream/live_stream.hpp"

namespace oarlock::detail {
namespace {

bool waits_for_other_ranks(LiveStream& stream, order::Tick tick) {
  const HoldUp hold_up = HoldUp::of(stream, tick);
  const Fifo& fifo = hold_up.stream->fifo;
  const StreamLock lock = hold_up.stream->monitor.lock();
  return fifo.issued() < hold_up.tick && fifo.parked_for(Fifo::Reason::command) &&
         fifo.parked_on() == nullptr;
}

}  // namespace

bool StagedUploads::wait_unless_stalled(order::Tick tick) {
  constexpr std::chrono::milliseconds between_looks(20), patience(1000);
  order::Tick seen = stream_.completed();
  if (stalled_at_ == seen) return stream_.poll(tick);
  for (base::Deadline stalled(patience); !stalled.passed();) {
    const WaitResult result = stream_.wait({.tick = tick,
                                            .deadline = base::Deadline(between_looks),
                                            .ends_on_loss = true,
                                            .interruptible = true});
    if (result == WaitResult::interrupted) base::throw_interrupted(stream_.describe());
    if (result != WaitResult::timed_out) return result == WaitResult::reached;
    const order::Tick now = stream_.completed();
    if (std::exchange(seen, now) != now) {
      stalled = base::Deadline(patience);
    } else if (waits_for_other_ranks(stream_, tick)) {
      break;
    }
  }
  stalled_at_ = seen;
  return false;
}

void StagedUploads::add(std::size_t bytes) {
  constexpr std::size_t least_batch = 4 * base::mib;  // each costs a marker
  constexpr std::size_t most_bytes = 64 * base::mib;
  StreamLock lock = stream_.monitor.lock();
  loose_bytes_ += std::max<std::size_t>(bytes, base::kib);
  if (loose_bytes_ < least_batch) return;
  const std::size_t batch = std::exchange(loose_bytes_, 0);
  lock.unlock();
  const order::Tick tick = stream_.markers.latest()->tick;
  lock.lock();
  batches_.push({tick, batch});
  batched_bytes_ += batch;
  while (!batches_.empty()) {
    const order::Tick oldest = batches_.front().tick;
    const bool too_many = batched_bytes_ > most_bytes && !inside_task();
    lock.unlock();
    if (!(too_many ? wait_unless_stalled(oldest) : stream_.poll(oldest))) return;
    lock.lock();
    if (!batches_.empty() && batches_.front().tick == oldest) {
      batched_bytes_ -= batches_.pop().bytes;
    }
  }
}

}  // namespace oarlock::detail
