#include "command/slabs.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <new>
#include <utility>

#include "base/sizes.hpp"

namespace oarlock::detail {
namespace {

constexpr std::size_t first_slab_bytes = 8 << 10, huge_page_bytes = 2 << 20;
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t most_bytes_in_slab = 0;  // so that a use after free is seen
#else
constexpr std::size_t most_bytes_in_slab = first_slab_bytes / 2;
#endif

void* map_huge_page() {
  void* mapped = ::mmap(nullptr, 2 * huge_page_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const std::size_t before = -reinterpret_cast<std::uintptr_t>(mapped) % huge_page_bytes;
  std::byte* start = static_cast<std::byte*>(mapped) + before;
  if (before != 0) ::munmap(mapped, before);
  ::munmap(start + huge_page_bytes, huge_page_bytes - before);
  prefer_huge_pages(start, huge_page_bytes);
  return start;
}

}  // namespace

struct alignas(Slabs::alignment) Slabs::Slab {
  static Slab* make(std::size_t bytes) {
    const bool mapped = bytes == huge_page_bytes;
    return ::new (mapped ? map_huge_page() : ::operator new(bytes)) Slab{{}, mapped};
  }
  void count(std::ptrdiff_t change) noexcept {
    if (blocks.fetch_add(change, std::memory_order_acq_rel) + change != 0) return;
    if (!mapped) return ::operator delete(this);
    ::munmap(this, huge_page_bytes);
  }

  // Blocks are counted out as they go, but in only once the slab is left. So it cannot come back to
  // zero before then, and an allocation needs no atomic operation.
  std::atomic<std::ptrdiff_t> blocks;
  bool mapped;
};

/// Stands before each block.
struct alignas(Slabs::alignment) Slabs::Header {
  Slab* slab;  // null for a block that is alone
};

void* Slabs::allocate_alone(std::size_t bytes) {
  return ::new (::operator new(sizeof(Header) + bytes)) Header{nullptr} + 1;
}

void* Slabs::allocate(std::size_t bytes) {
  const std::size_t needed = sizeof(Header) + base::round_up(bytes, alignment);
  if (needed > most_bytes_in_slab) return allocate_alone(bytes);
  const std::lock_guard lock(lock_);
  if (slab_ == nullptr || used_ + needed > bytes_) {
    const std::size_t larger = std::clamp(2 * bytes_, first_slab_bytes, huge_page_bytes);
    Slab* next = Slab::make(larger);
    leave_slab();
    slab_ = next;
    bytes_ = larger;
    used_ = sizeof(Slab);
  }
  ++blocks_;
  void* place = reinterpret_cast<std::byte*>(slab_) + std::exchange(used_, used_ + needed);
  return ::new (place) Header{slab_} + 1;
}

void Slabs::deallocate(void* block) noexcept {
  Header* header = static_cast<Header*>(block) - 1;
  header->slab != nullptr ? header->slab->count(-1) : ::operator delete(header);
}

void Slabs::leave_slab() noexcept {
  if (slab_ == nullptr) return;
  std::exchange(slab_, nullptr)->count(static_cast<std::ptrdiff_t>(std::exchange(blocks_, 0)));
}

void Slabs::close() noexcept {
  const std::lock_guard lock(lock_);
  leave_slab();
  bytes_ = 0;
}

void prefer_huge_pages(void* start, std::size_t bytes) noexcept {
  const std::size_t before = -reinterpret_cast<std::uintptr_t>(start) % huge_page_bytes;
  if (bytes < before + huge_page_bytes) return;
  ::madvise(static_cast<std::byte*>(start) + before,
            base::round_down(bytes - before, huge_page_bytes), MADV_HUGEPAGE);
}

}  // namespace oarlock::detail
