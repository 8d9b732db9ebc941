#include <oarlock/buffer.hpp>

#include "base/format.hpp"
#include "device/switches.hpp"
#include "memory/claims.hpp"

namespace oarlock {
namespace detail {

void BufferRecord::release() noexcept {
  if (location.owner().inherited()) return;
  if (history != nullptr) source->dispose_of(*std::exchange(history, nullptr));
  writes.clear();
  const auto held = std::move(adopted_stream_);
  source->release(*this, last_use_ != order::never ? last_use_ : stream->frontier());
}

static const Location& disclose(const Claim& claim) noexcept {
  if (checking()) (*address_watcher)(claim.record());
  return claim.location;
}

}  // namespace detail

void Buffer::disown(detail::BufferRecord& record) noexcept { record.disown(); }

Device View::device() const {
  detail::Claims claims(detail::Claims::AnyTemporary{});
  return detail::Internal::wrap(claims.add({*this}, "View::device").location.owner().device);
}

MemoryKind View::kind() const {
  detail::Claims claims(detail::Claims::AnyTemporary{});
  return claims.add({*this}, "View::kind").location.region->kind;
}

View View::slice(std::size_t offset, std::size_t bytes) const {
  if (offset > size_ || bytes > size_ - offset) {
    base::fail(ErrorCode::invalid_argument,
               "a slice of {} bytes at offset {} does not fit in {} bytes", bytes, offset, size_);
  }
  View part = *this;
  part.offset_ += offset;
  part.size_ = bytes;
  return part;
}

void* View::address() const {
  detail::Claims claims;
  return detail::disclose(claims.add({*this}, "View::data")).pointer(size_);
}

void* View::native_memory() const {
  detail::Claims claims;
  return detail::disclose(claims.add({*this}, "View::native_memory")).native_memory();
}

std::size_t View::native_offset() const {
  detail::Claims claims;
  return claims.add({*this}, "View::native_offset").location.offset;
}

}  // namespace oarlock
