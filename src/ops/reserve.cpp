// Reservations: Pool::reserve, and committing and decommitting their pages.
#include <oarlock/pool.hpp>

#include "memory/pool/reservation.hpp"
#include "stream/live_stream.hpp"

namespace oarlock {

using namespace detail;

namespace {

arena::Range bytes_of_buffer(View view) noexcept {
  return {Internal::offset(view), Internal::offset(view) + view.size()};
}

bool commit_pages(const Stream& handle, View range, std::string_view call, bool wait) {
  LiveStream& stream = LiveStream::of(handle, call);
  Claims claims;
  Reservation* const reservation = claims.add({range}, call).record().reservation;
  if (reservation == nullptr) return true;
  stream.foreign.check_not_capturing();
  if (!reservation->commit(bytes_of_buffer(range), stream, wait)) {
    if (wait) reservation->throw_out_of_memory(bytes_of_buffer(range));
    return false;
  }
  claims.follow_earlier_users(stream);  // for work there that declares nothing
  return true;
}

}  // namespace

Buffer Pool::reserve(const Stream& stream, std::size_t bytes, ReserveOptions options) const {
  LiveStream& live = LiveStream::of(stream, "Pool::reserve");
  BufferRecord* record = Reservation::make(*state_, live.prepare_to_allocate(), bytes, options);
  return record != nullptr ? record->own() : allocate(stream, bytes, {.label = options.label});
}

void Stream::commit(View range) const { commit_pages(*this, range, "commit", /*wait=*/true); }

bool Stream::try_commit(View range) const {
  return commit_pages(*this, range, "try_commit", /*wait=*/false);
}

void Stream::decommit(View range) const {
  LiveStream& stream = LiveStream::of(*this, "decommit");
  Claims claims;
  BufferRecord& record = claims.add({range}, "decommit").record();
  if (record.reservation == nullptr) return;
  stream.foreign.check_not_capturing();
  const arena::Range gone = record.reservation->decommit(bytes_of_buffer(range), stream);
  if (checking() && !gone.empty()) RaceChecker::forget(record, gone.begin, gone.end);
}

std::size_t View::committed_bytes() const {
  Claims claims(Claims::AnyTemporary{});
  Reservation* const reservation =
      claims.add({*this}, "View::committed_bytes").record().reservation;
  return reservation != nullptr ? reservation->committed_bytes(bytes_of_buffer(*this)) : size_;
}

}  // namespace oarlock
