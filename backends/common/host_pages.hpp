#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <limits>

#include "base/sizes.hpp"

// Ranges of this process's address space, for the backends whose memory lives in it.
namespace oarlock::backend {

inline std::uint64_t system_page_bytes() { return ::sysconf(_SC_PAGESIZE); }
/// The entry `shared_granularity`.
inline void page_granularity(void* /*device*/, std::uint64_t* bytes) {
  *bytes = system_page_bytes();
}

/// Fresh zeroed pages with mmap's `protection`, or null. `alignment` is a multiple of their size.
inline std::byte* take_pages(std::uint64_t bytes, int protection,
                             std::uint64_t alignment = system_page_bytes()) {
  if (bytes > std::numeric_limits<std::size_t>::max() / 2) return nullptr;
  bytes = base::round_up(bytes, system_page_bytes());
  const std::uint64_t slack = alignment - system_page_bytes();
  void* taken = ::mmap(nullptr, bytes + slack, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (taken == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<std::uintptr_t>(taken);
  const std::uint64_t head = base::round_up(address, alignment) - address;
  std::byte* start = static_cast<std::byte*>(taken) + head;
  if (head != 0) ::munmap(taken, head);
  if (head != slack) ::munmap(start + bytes, slack - head);
  return start;
}

inline constexpr std::uint64_t huge_page_bytes = 2 * base::mib;

/// Huge pages make the first touch several times cheaper, and spare the TLB afterwards.
inline std::byte* take_huge_pages(std::uint64_t bytes, int protection) {
  if (bytes < huge_page_bytes) return take_pages(bytes, protection);
  std::byte* start = take_pages(bytes, protection, huge_page_bytes);
  if (start != nullptr) ::madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

inline void give_back_pages(void* start, std::uint64_t bytes) {
  if (start != nullptr) ::munmap(start, bytes);
}

}  // namespace oarlock::backend
