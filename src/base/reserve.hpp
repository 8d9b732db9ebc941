// Host memory for bookkeeping that has no way to fail, such as a destructor's or a worker's.
#pragma once

#include <cstddef>
#include <map>
#include <vector>

namespace oarlock::base {

/// While one lives, the thread's calls of `allocate` do not throw. Where `new` fails they take from
/// a small reserve, and once that is spent they wait for the program to free something.
class MustNotFail {
 public:
  MustNotFail() noexcept { ++depth; }
  MustNotFail(const MustNotFail&) = delete;
  MustNotFail& operator=(const MustNotFail&) = delete;
  ~MustNotFail() { --depth; }

  static bool applies() noexcept { return depth > 0; }

 private:
  static inline constinit thread_local int depth = 0;
};

/// As operator new. `alignment` is at most 128.
[[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment = alignof(std::max_align_t));
/// Takes what `allocate` was given.
void deallocate(void* block, std::size_t bytes,
                std::size_t alignment = alignof(std::max_align_t)) noexcept;

/// For a container that must be able to grow under MustNotFail.
template <class T>
struct Allocator {
  using value_type = T;

  Allocator() = default;
  template <class Other>
  Allocator(const Allocator<Other>& /*other*/) noexcept {}
  T* allocate(std::size_t count) {
    return static_cast<T*>(base::allocate(bytes(count), alignof(T)));
  }
  void deallocate(T* block, std::size_t count) noexcept {
    base::deallocate(block, bytes(count), alignof(T));
  }
  bool operator==(const Allocator&) const = default;

 private:
  static std::size_t bytes(std::size_t count) noexcept {
    return count * sizeof(T);  // NOLINT(bugprone-sizeof-expression)
  }
};

template <class T>
using Vector = std::vector<T, Allocator<T>>;
template <class Key, class Value>
using Map = std::map<Key, Value, std::less<>, Allocator<std::pair<const Key, Value>>>;

}  // namespace oarlock::base
