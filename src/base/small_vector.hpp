#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <type_traits>

namespace oarlock::base {

/// A vector of plain values that allocates only beyond `Inline` of them.
template <class T, std::size_t Inline>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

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
    std::memcpy(larger, data_, size_ * item_bytes);
    release();
    data_ = larger;
    capacity_ = capacity;
  }
  T& push_back(const T& item) {
    reserve(size_ + 1);
    return *::new (data_ + size_++) T(item);
  }
  void append(std::span<const T> items) {
    reserve(size_ + items.size());
    if (!items.empty()) std::memcpy(data_ + size_, items.data(), items.size_bytes());
    size_ += items.size();
  }
  void pop_back() noexcept { --size_; }
  void clear() noexcept { size_ = 0; }

 private:
  static constexpr std::size_t item_bytes = sizeof(T);  // NOLINT(bugprone-sizeof-expression)

  void release() noexcept {
    if (capacity_ > Inline) ::operator delete(data_);
  }

  alignas(std::max_align_t) std::byte storage_[Inline * item_bytes];
  T* data_ = reinterpret_cast<T*>(storage_);
  std::size_t size_ = 0, capacity_ = Inline;
};

}  // namespace oarlock::base
