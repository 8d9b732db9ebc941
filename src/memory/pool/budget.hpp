#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "arena/block.hpp"

namespace oarlock::detail {

constexpr std::uint64_t minus_or_zero(std::uint64_t value, std::uint64_t amount) {
  return value - std::min(value, amount);
}

inline void raise_to(std::atomic<std::uint64_t>& peak, std::uint64_t value) noexcept {
  std::uint64_t seen = peak.load(std::memory_order_relaxed);
  while (seen < value && !peak.compare_exchange_weak(seen, value, std::memory_order_relaxed)) {
  }
}

/// Bytes held against a cap. They are charged before the driver is asked, so that threads that grow
/// at the same time cannot pass the cap together.
class Budget {
 public:
  std::uint64_t cap() const noexcept { return cap_; }
  void set_cap(std::uint64_t bytes) noexcept { cap_ = bytes; }
  std::uint64_t charged() const noexcept { return charged_; }
  std::uint64_t room() const noexcept { return minus_or_zero(cap_, charged_); }

  [[nodiscard]] bool charge(std::uint64_t bytes) noexcept {
    std::uint64_t before = charged_;
    while (bytes <= minus_or_zero(cap_, before)) {
      if (charged_.compare_exchange_weak(before, before + bytes)) return true;
    }
    return false;
  }
  void refund(std::uint64_t bytes) noexcept { charged_ -= bytes; }

 private:
  std::atomic<std::uint64_t> cap_{arena::unbounded}, charged_{0};
};

}  // namespace oarlock::detail
