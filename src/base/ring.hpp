#pragma once

#include <cstddef>
#include <utility>

#include "base/reserve.hpp"

namespace oarlock::base {

/// A queue with random access that, unlike std::deque, allocates only to grow.
template <class T>
class Ring {
 public:
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  T& operator[](std::size_t index) noexcept {
    return slots_[(head_ + index) & (slots_.size() - 1)];
  }
  T& front() noexcept { return (*this)[0]; }
  T& back() noexcept { return (*this)[size_ - 1]; }

  /// The index of the first item that is not `before`; those that are all come first.
  template <class Before>
  std::size_t partition_point(Before before) noexcept {
    std::size_t low = 0;
    for (std::size_t high = size_; low < high;) {
      const std::size_t middle = (low + high) / 2;
      before((*this)[middle]) ? low = middle + 1 : high = middle;
    }
    return low;
  }

  void push(T value) {
    if (size_ == slots_.size()) grow();
    (*this)[size_++] = std::move(value);
  }
  T pop() noexcept {
    T value = std::move(front());
    ++head_;
    --size_;
    return value;
  }

 private:
  void grow() {
    Vector<T> larger(slots_.empty() ? 4 : 2 * slots_.size());
    for (std::size_t index = 0; index < size_; ++index) larger[index] = std::move((*this)[index]);
    slots_.swap(larger);
    head_ = 0;
  }

  Vector<T> slots_;
  std::size_t head_ = 0, size_ = 0;
};

}  // namespace oarlock::base
