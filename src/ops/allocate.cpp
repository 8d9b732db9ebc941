// The program's allocations, each of which is for a stream.
#include "memory/pool/pool.hpp"
#include "stream/live_stream.hpp"

namespace oarlock {

using namespace detail;

namespace {

[[noreturn]] void throw_not_live(const PoolState& pool, const void* address) {
  base::fail(
      ErrorCode::invalid_argument,
      "{}: {} has no live allocation at {}; pass what its allocate_raw gave, and free it once",
      pool.session->device.id, pool.describe(), address);
}

/// The first tick that may still be in the FIFO; order::never if that is empty.
order::Tick first_unissued(LiveStream& stream) {
  const StreamLock lock = stream.monitor.lock();
  const order::Tick issued = stream.fifo.issued();
  return issued < stream.enqueued() ? issued + 1 : order::never;
}

[[gnu::always_inline]] inline Buffer allocate_for(PoolState& pool, const Wish& wish) {
  if (auto* record = PoolState::allocate_cached(pool.id, wish)) return record->own();
  return allocate_or_throw(pool, wish);
}

/// For work that goes straight into the vendor's queue, and so passes whatever is in the FIFO.
Buffer allocate_past_fifo(PoolState& pool, LiveStream& stream, std::size_t bytes,
                          const AllocateOptions& options) {
  for (;;) {
    const order::Tick bound = first_unissued(stream);
    Buffer buffer = allocate_for(pool, {stream, bytes, options, bound});
    // Another thread may have used and freed the memory since the FIFO was seen empty.
    if (bound != order::never || Internal::record(buffer)->fence < first_unissued(stream)) {
      return buffer;
    }
  }
}

// Whichever pool is asked, a temporary's memory comes from its graph's.
Buffer temporary_from(const PoolState& pool, Sink& recording, std::size_t bytes,
                      const AllocateOptions& options) {
  if (pool.options.kind == MemoryKind::device && pool.session.get() != &recording.session()) {
    base::fail(ErrorCode::invalid_argument,
               "{}: {} cannot allocate for {}; use a stream of the pool's own device",
               pool.session->device.id, pool.describe(), recording.describe());
  }
  return recording.allocate(pool.options.kind, bytes, options);
}

}  // namespace

Buffer Stream::allocate(std::size_t bytes, const AllocateOptions& options) const {
  return Sink::of(*this).allocate(MemoryKind::device, bytes, options);
}

Buffer Stream::allocate_host(std::size_t bytes, const AllocateOptions& options) const {
  return Sink::of(*this).allocate(MemoryKind::host, bytes, options);
}

Buffer Pool::allocate(const Stream& stream, std::size_t bytes,
                      const AllocateOptions& options) const {
  Sink& sink = Sink::of(stream);
  if (sink.stand_in() != nullptr) return temporary_from(*state_, sink, bytes, options);
  return allocate_for(*state_, {LiveStream::of(sink).prepare_to_allocate(), bytes, options});
}

std::optional<Buffer> Pool::try_allocate(const Stream& stream, std::size_t bytes,
                                         const AllocateOptions& options) const {
  Sink& sink = Sink::of(stream);
  if (sink.stand_in() != nullptr) return temporary_from(*state_, sink, bytes, options);
  const Wish wish{LiveStream::of(sink).prepare_to_allocate(), bytes, options};
  BufferRecord* record = PoolState::allocate_cached(state_->id, wish);
  if (record == nullptr) record = state_->allocate(wish);
  return record != nullptr ? std::optional(record->own()) : std::nullopt;
}

void* Pool::allocate_raw(const Stream& stream, std::size_t bytes,
                         const AllocateOptions& options) const {
  LiveStream& user = LiveStream::of(stream, "Pool::allocate_raw").prepare_to_allocate();
  Buffer buffer = user.exposed() || inside_task()
                      ? allocate_past_fifo(*state_, user, bytes, options)
                      : allocate_for(*state_, {user, bytes, options});
  if (bytes == 0) return nullptr;
  void* address = buffer.data();
  state_->raw.keep(address, std::move(buffer));
  return address;
}

void Pool::record_stream(void* address, const Stream& stream) const {
  state_->session->check_process();
  if (address == nullptr) return;
  ForeignQueue& foreign = LiveStream::of(stream, "Pool::record_stream").foreign;
  foreign.catch_up();
  if (!state_->raw.record_stream(address, Internal::state(stream)))
    throw_not_live(*state_, address);
  foreign.catch_up();  // with the wait for the memory's previous owner
}

void Pool::free_raw(void* address) const {
  if (address == nullptr || state_->session->inherited()) return;
  if (!state_->raw.free(address)) throw_not_live(*state_, address);
}

}  // namespace oarlock
