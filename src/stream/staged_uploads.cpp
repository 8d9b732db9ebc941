#include "base/sizes.hpp"
#include "stream/live_stream.hpp"

namespace oarlock::detail {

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
    const Goal oldest{.tick = batches_.front().tick, .ends_on_loss = true, .interruptible = true};
    const bool too_many = batched_bytes_ > most_bytes && !inside_task();
    lock.unlock();
    if (!(too_many ? stream_.wait_if_possible(oldest) : stream_.poll(oldest.tick))) return;
    lock.lock();
    if (!batches_.empty() && batches_.front().tick == oldest.tick) {
      batched_bytes_ -= batches_.pop().bytes;
    }
  }
}

}  // namespace oarlock::detail
