#pragma once

#include <cstddef>
#include <type_traits>
#include <vector>

#include "base/locks.hpp"

namespace oarlock::detail {

/// Host memory for many small objects that are made in one order, walked in it, and dropped
/// together, as a graph's are. They lie end to end in slabs that grow to a huge page. A slab goes
/// with its last object, so an object may outlive the Slabs. Any thread may use it.
class Slabs {
 public:
  static constexpr std::size_t alignment = alignof(std::max_align_t);

  /// For containers and shared pointers. A default one takes from the heap.
  template <class T>
  struct Allocator {
    using value_type = T;
    using is_always_equal = std::true_type;

    Allocator() = default;
    explicit Allocator(Slabs& slabs) noexcept : slabs(&slabs) {}
    template <class Other>
    Allocator(const Allocator<Other>& other) noexcept : slabs(other.slabs) {}
    T* allocate(std::size_t count) {
      static_assert(alignof(T) <= alignment);
      const std::size_t bytes = count * sizeof(T);  // NOLINT(bugprone-sizeof-expression)
      return static_cast<T*>(slabs != nullptr ? slabs->allocate(bytes) : allocate_alone(bytes));
    }
    void deallocate(T* block, std::size_t /*count*/) noexcept { Slabs::deallocate(block); }
    bool operator==(const Allocator& /*other*/) const noexcept { return true; }

    Slabs* slabs = nullptr;
  };

  Slabs() = default;
  Slabs(const Slabs&) = delete;
  Slabs& operator=(const Slabs&) = delete;
  ~Slabs() { close(); }

  [[nodiscard]] void* allocate(std::size_t bytes);
  static void deallocate(void* block) noexcept;
  /// Stops filling the current slab, so that it too can go with its objects.
  void close() noexcept;

 private:
  struct Slab;
  struct Header;

  static void* allocate_alone(std::size_t bytes);
  void leave_slab() noexcept;

  base::SpinMutex<base::Rank::free_list> lock_;
  Slab* slab_ = nullptr;
  std::size_t used_ = 0, bytes_ = 0, blocks_ = 0;  // of that one
};

/// For memory that is about to be filled: one fault for a huge page costs far less than 512.
void prefer_huge_pages(void* start, std::size_t bytes) noexcept;

/// As reserve, for a vector that may be long.
template <class T>
void reserve_long(std::vector<T>& items, std::size_t count) {
  items.reserve(count);
  prefer_huge_pages(items.data(), count * sizeof(T));  // NOLINT(bugprone-sizeof-expression)
}

}  // namespace oarlock::detail
