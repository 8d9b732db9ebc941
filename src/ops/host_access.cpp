// View::host: the host touching a buffer in place.
#include "memory/pool/reservation.hpp"
#include "stream/live_stream.hpp"

namespace oarlock {
namespace detail {
namespace {

void await_pages(Reservation& reservation, const Claim& claim) {
  const TaskFrame* task = TaskFrame::current();
  if (const auto gap = reservation.missing(claim, task)) {
    refuse_uncommitted(claim, gap->begin, gap->end, "View::host");
  }
  for (const order::Point& use : reservation.earlier_users(claim, task)) {
    LiveStream& user = LiveStream::of(use);
    if (!use.complete()) user.synchronize({use.tick}, user.clock());
  }
}

}  // namespace
}  // namespace detail

void* View::host_address(std::size_t element, std::size_t alignment, bool write,
                         SourceLine where) const {
  detail::Claims claims;
  const detail::Claim& claim = claims.add({*this, write, where}, "View::host");
  if (!claim.location.on_host()) {
    base::fail(ErrorCode::invalid_argument,
               "the host cannot touch {}; download it, or copy it to memory from allocate_host",
               claim.describe());
  }
  void* address = claim.location.address();
  if (size_ % element != 0 ||
      (size_ != 0 && reinterpret_cast<std::uintptr_t>(address) % alignment != 0)) {
    base::fail(ErrorCode::invalid_argument,
               "{} bytes at offset {} of {} are not whole, aligned elements of {} bytes", size_,
               offset_, claim.describe(), element);
  }
  if (detail::checking()) detail::RaceChecker::check_host_access(claim);
  const detail::BufferRecord& record = claim.record();
  if (record.reservation != nullptr) detail::await_pages(*record.reservation, claim);
  if (record.fence > record.stream->completed()) {
    detail::LiveStream::of(*record.stream).synchronize({record.fence}, record.stream->clock());
  }
  return address;
}

}  // namespace oarlock
