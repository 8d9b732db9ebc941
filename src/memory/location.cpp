#include "memory/location.hpp"

#include "base/format.hpp"
#include "device/session.hpp"

namespace oarlock::detail {

void* Location::pointer(std::size_t bytes) const {
  if (on_host() || region->address != nullptr) return address();
  if (bytes == 0) return nullptr;
  base::fail(ErrorCode::unsupported,
             "memory on {} has no address; use native_memory() and native_offset()",
             owner().device.id);
}

bool Location::visible_to(const driver::Backend& backend) const noexcept {
  return on_host() || &owner().device.backend == &backend;
}

OarlockMemory Location::for_backend(const driver::Backend& backend) const noexcept {
  if (temporary()) return Location{region->stand_in, offset}.for_backend(backend);
  auto memory = driver::sized<OarlockMemory>();
  if (region->handle != nullptr && &owner().device.backend == &backend) {
    memory.device = owner().driver.handle();
    memory.allocation = region->handle;
    memory.offset = offset;
  }
  if (on_host()) memory.host = address();
  return memory;
}

std::optional<std::uint64_t> checked_extent(std::uint64_t count, std::uint64_t bytes,
                                            std::uint64_t pitch) noexcept {
  std::uint64_t extent = 0;
  if (count == 0 || bytes == 0) return 0;
  if (count == 1) return bytes;
  if (__builtin_mul_overflow(count - 1, pitch, &extent) ||
      __builtin_add_overflow(extent, bytes, &extent)) {
    return std::nullopt;
  }
  return extent;
}

bool overlap(const Span& left, const Span& right) noexcept {
  const Region& one = *left.start.region;
  const Region& other = *right.start.region;
  if (one.on_host != other.on_host || (!one.on_host && one.session != other.session)) return false;
  if (&one != &other && (left.start.temporary() || right.start.temporary())) return false;
  const bool addressed = one.on_host || (one.address != nullptr && other.address != nullptr);
  if (!addressed && &one != &other && (one.native == nullptr || one.native != other.native)) {
    return false;
  }
  const auto first_byte = [&](const Span& span) -> std::uint64_t {
    return addressed ? reinterpret_cast<std::uintptr_t>(span.start.address()) : span.start.offset;
  };
  const Span& few = left.count <= right.count ? left : right;
  const Span& many = left.count <= right.count ? right : left;
  const std::uint64_t base = first_byte(many);
  const std::uint64_t first = first_byte(few);
  if (few.extent() == 0 || many.extent() == 0 || first >= base + many.extent() ||
      base >= first + few.extent()) {
    return false;
  }
  for (std::uint64_t row = 0; row < few.count; ++row) {
    const std::uint64_t begin = first + row * few.pitch;
    // The first of the other's rows that ends after this one begins.
    const bool past_first = begin >= base + many.bytes;
    if (past_first && many.count == 1) break;
    const std::uint64_t next = past_first ? (begin - base - many.bytes) / many.pitch + 1 : 0;
    if (next < many.count && base + next * many.pitch < begin + few.bytes) return true;
  }
  return false;
}

}  // namespace oarlock::detail
