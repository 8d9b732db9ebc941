#include "replay/lag.hpp"

#include <oarlock/interrupt.hpp>

namespace oarlock::replay {

Lag::~Lag() {
  try {
    complete_oldest(pending_.size());
  } catch (const std::exception&) {  // a gate that is destroyed opens too
  }
}

Buffer Lag::allocate(const Pool& pool, const Stream& stream, std::size_t bytes,
                     AllocateOptions options) {
  if (pending_.empty()) return pool.allocate(stream, bytes, options);
  // Each wait asks the guard as it begins, and ends once any of the pool's memory is idle.
  const InterruptGuard pool_waits([&] {
    const std::uint64_t awaited = pool.stats().pending_bytes;
    do {
      complete_oldest(1);
    } while (!pending_.empty() && pool.stats().pending_bytes == awaited);
    return false;
  });
  return pool.allocate(stream, bytes, options);
}

void Lag::free(Buffer buffer, const Stream& stream) {
  if (frees_ == 0) return;
  std::promise<void> gate;
  stream.call({}, [opened = gate.get_future()] { opened.wait(); });
  pending_.push_back({std::move(gate), stream.record()});
  buffer = {};
  if (pending_.size() > frees_) complete_oldest(1);
}

void Lag::complete_oldest(std::uint64_t count) {
  for (; count != 0 && !pending_.empty(); --count) {
    Pending oldest = std::move(pending_.front());
    pending_.pop_front();
    oldest.gate.set_value();
    oldest.passed.synchronize();
  }
}

}  // namespace oarlock::replay
