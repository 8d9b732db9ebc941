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

CommonAddress common_address(const Location& location) noexcept {
  const auto number = [](const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
  const Region& region = *location.region;
  if (location.temporary()) return {{number(&region), 0}, location.offset};
  if (region.on_host) return {{}, number(location.address())};
  if (region.address != nullptr) return {{number(region.session), 0}, number(location.address())};
  const void* whole = region.native != nullptr ? region.native : region.handle;
  std::uint64_t offset = 0;
  const driver::OpenDevice& driver = region.session->driver;
  if (const auto locate = driver.table().locate_memory) {
    locate(driver.handle(), region.handle, &whole, &offset);
  }
  return {{number(region.session), number(whole)}, offset + location.offset};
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
  if (left.extent() == 0 || right.extent() == 0) return false;
  const Span& few = left.count <= right.count ? left : right;
  const Span& many = left.count <= right.count ? right : left;
  const auto [space, base] = common_address(many.start);
  const auto [other_space, first] = common_address(few.start);
  if (space != other_space || first >= base + many.extent() || base >= first + few.extent()) {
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
