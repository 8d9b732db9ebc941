#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

namespace oarlock::base {

/// A vector that allocates only beyond `Inline` of them.
template <class T, std::size_t Inline>
class SmallVector {
  static_assert(std::is_nothrow_move_constructible_v<T>);

 public:
  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default): leaves the storage unset
  explicit SmallVector(std::span<const T> items) { append(items); }
  SmallVector(const SmallVector&) = delete;
  SmallVector& operator=(const SmallVector&) = delete;
  ~SmallVector() { release(); }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] T* data() const noexcept { return data_; }
  [[nodiscard]] T* begin() const noexcept { return data_; }
  [[nodiscard]] T* end() const noexcept { return data_ + size_; }
  T& operator[](std::size_t index) const noexcept { return data_[index]; }

  void reserve(std::size_t capacity) {
    if (capacity <= capacity_) return;
    capacity = std::max(capacity, 2 * capacity_);
    auto* larger = static_cast<T*>(::operator new(capacity* item_bytes));
    std::uninitialized_move_n(data_, size_, larger);
    release();
    data_ = larger;
    capacity_ = capacity;
  }
  T& push_back(const T& item) {
    reserve(size_ + 1);
    T* copy = ::new (data_ + size_) T(item);
    ++size_;
    return *copy;
  }
  template <class... Fields>
  T& emplace_back(Fields&&... fields) {
    reserve(size_ + 1);
    T* item = ::new (data_ + size_) T{std::forward<Fields>(fields)...};
    ++size_;
    return *item;
  }
  void append(std::span<const T> items) {
    static_assert(std::is_trivially_copyable_v<T>);
    reserve(size_ + items.size());
    if (!items.empty()) std::memcpy(data_ + size_, items.data(), items.size_bytes());
    size_ += items.size();
  }
  void pop_back() noexcept { std::destroy_at(data_ + --size_); }
  void clear() noexcept { std::destroy_n(data_, std::exchange(size_, 0)); }

 private:
  static constexpr std::size_t item_bytes = sizeof(T);  // NOLINT(bugprone-sizeof-expression)

  void release() noexcept {
    std::destroy_n(data_, size_);
    if (capacity_ > Inline) ::operator delete(data_);
  }

  alignas(std::max_align_t) std::byte storage_[Inline * item_bytes];
  T* data_ = reinterpret_cast<T*>(storage_);
  std::size_t size_ = 0, capacity_ = Inline;
};

}  // namespace oarlock::base
