#include "stream/hold_up.hpp"

#include "stream/live_stream.hpp"

namespace oarlock::detail {

HoldUp HoldUp::of(LiveStream& stream, order::Tick tick) {
  for (HoldUp link{share(stream), tick};;) {
    StreamLock lock = link.stream->monitor.lock();
    if (link.stream->fifo.issued() >= link.tick) return link;
    const order::Point* source = link.stream->fifo.parked_on();
    if (source == nullptr) return link;
    HoldUp next{share(LiveStream::of(*source)), source->tick};
    lock.unlock();
    link = std::move(next);
  }
}

}  // namespace oarlock::detail
