#include "memory.hpp"

#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "base/format.hpp"
#include "common/shared_pages.hpp"
#include "cpu/internal.hpp"

namespace oarlock::backend::cpu {
namespace {

void describe(OarlockAllocation* allocation, void* start) {
  allocation->handle = allocation->address = allocation->native = start;
}

void empty_out(std::byte* start, std::uint64_t bytes) {
  // A fresh mapping also returns the commit charge, but needs a map entry that may not be there.
  constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
  const bool replaced = ::mmap(start, bytes, PROT_NONE, flags, -1, 0) != MAP_FAILED;
  ::madvise(start, bytes, replaced ? MADV_HUGEPAGE : MADV_DONTNEED);
}

}  // namespace

void Memory::query(OarlockBackendMemoryInfo* info) const {
  const auto [total, available] = oarlock::cpu::host_memory();
  info->total_bytes = total;
  info->free_bytes = std::min(available, total - std::min(total, held_bytes_.load()));
  info->free_bytes_known = total != 0;
  info->granularity_bytes = system_page_bytes();
  info->page_bytes = huge_page_bytes;
}

void Memory::charge(std::uint64_t bytes) {
  const std::uint64_t total = oarlock::cpu::Topology::host().memory_bytes;
  std::uint64_t held = held_bytes_.load();
  do {
    if (total != 0 && bytes > total - held) {
      base::fail(ErrorCode::out_of_memory,
                 "{} more do not fit in this machine's {}, of which {} is held",
                 format_bytes(bytes), format_bytes(total), format_bytes(held));
    }
  } while (!held_bytes_.compare_exchange_weak(held, held + bytes));
}

void Memory::refund_and_fail(const char* call, std::uint64_t bytes) {
  const int reason = errno;
  held_bytes_ -= bytes;
  throw Error(ErrorCode::out_of_memory,
              base::format("{} of {} failed: {}", call, format_bytes(bytes),
                           std::generic_category().message(reason)),
              reason);
}

void Memory::allocate(std::uint64_t bytes, OarlockAllocation* allocation) {
  charge(bytes);
  std::byte* start = take_huge_pages(bytes, PROT_READ | PROT_WRITE);
  if (start == nullptr) refund_and_fail("mmap", bytes);
  describe(allocation, start);
}

void Memory::deallocate(void* start, std::uint64_t bytes) {
  give_back_pages(start, bytes);
  held_bytes_ -= bytes;
}

void Memory::map(std::byte* start, std::uint64_t offset, std::uint64_t bytes, std::uint64_t) {
  charge(bytes);
  if (::mprotect(start + offset, bytes, PROT_READ | PROT_WRITE) != 0) {
    refund_and_fail("mprotect", bytes);
  }
}

void Memory::unmap(std::byte* start, std::uint64_t offset, std::uint64_t bytes) {
  empty_out(start + offset, bytes);
  held_bytes_ -= bytes;
}

void Memory::create_shared(std::uint64_t bytes, std::uint64_t alignment, std::int32_t* descriptor,
                           OarlockAllocation* allocation) {
  base::Descriptor file = create_shared_pages(bytes);
  open_shared(file.get(), bytes, alignment, allocation);
  *descriptor = file.release();
}

void Memory::open_shared(std::int32_t descriptor, std::uint64_t bytes, std::uint64_t alignment,
                         OarlockAllocation* allocation) {
  std::byte* start = map_shared_pages(descriptor, bytes, alignment);
  try {
    charge(bytes);
  } catch (...) {
    give_back_pages(start, bytes);
    throw;
  }
  describe(allocation, start);
}

bool reserve(void*, std::uint64_t bytes, OarlockAllocation* allocation) {
  std::byte* start = take_huge_pages(bytes, PROT_NONE);
  if (start != nullptr) describe(allocation, start);
  return start != nullptr;
}

void unreserve(void*, void* start, std::uint64_t bytes) { give_back_pages(start, bytes); }

bool move_piece(void*, std::byte* to, std::uint64_t to_offset, std::byte* from,
                std::uint64_t from_offset, std::uint64_t bytes) {
  // MREMAP_DONTUNMAP, of Linux 5.7. Without it the source would be a hole in its reservation for a
  // moment, which any thread's mmap could take.
  constexpr int keep_source = 4;
  // A failed mremap may leave such a hole at the destination. A limit on addresses, which counts
  // the piece twice, is the one cause that can be foreseen.
  rlimit limit{};
  if (::getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) return false;
  to += to_offset;
  from += from_offset;
  if (::syscall(SYS_mremap, from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED | keep_source, to) !=
      -1) {
    empty_out(from, bytes);
    return true;
  }
  // As a mere hint, this fills a hole and disturbs nothing else.
  void* const plug = ::mmap(to, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (plug != to && plug != MAP_FAILED) ::munmap(plug, bytes);
  return false;
}

void adopt(void*, void* data, std::uint64_t, OarlockAllocation* allocation) {
  describe(allocation, data);
}

void write(void*, std::byte* start, std::uint64_t offset, const void* source, std::uint64_t bytes) {
  std::memcpy(start + offset, source, bytes);
}

void read(void*, std::byte* start, std::uint64_t offset, void* destination, std::uint64_t bytes) {
  std::memcpy(destination, start + offset, bytes);
}

}  // namespace oarlock::backend::cpu
