#pragma once

#include <atomic>
#include <optional>

#include "order/ranges.hpp"

namespace oarlock::detail {

/// Many runs of bytes, counted from the start of a view: what a Blocks names, or one side of a copy
/// of pieces. It never changes, and any thread may use it.
class Scatter {
 public:
  /// Takes any numbers. Until a claim has checked them, only the first four members below mean
  /// anything.
  Scatter(std::uint64_t block_bytes, std::span<const std::int32_t> indices, std::uint64_t pitch);
  /// None is empty.
  explicit Scatter(std::vector<order::Range> ranges) noexcept;
  Scatter(const Scatter&) = delete;
  Scatter& operator=(const Scatter&) = delete;
  ~Scatter() { delete sorted_.load(std::memory_order_relaxed); }

  /// These two are 0 for ranges.
  [[nodiscard]] std::uint64_t block_bytes() const noexcept { return block_bytes_; }
  [[nodiscard]] std::uint64_t pitch() const noexcept { return pitch_; }
  /// How many blocks a view of that size holds.
  [[nodiscard]] std::uint64_t blocks_in(std::uint64_t view_bytes) const noexcept;
  [[nodiscard]] std::optional<std::int32_t> index_outside(std::uint64_t view_bytes) const noexcept;

  /// Empty if all the runs are.
  [[nodiscard]] order::Range hull() const noexcept { return hull_; }
  /// Repeats count again, up to the size of the hull.
  [[nodiscard]] std::uint64_t total_bytes() const noexcept;
  /// visit(begin, end) for each run that is not empty, in the order given.
  template <class Visit>
  void for_each_run(Visit& visit) const {
    for (const order::Range& range : ranges_) visit(range.begin, range.end);
    if (block_bytes_ == 0) return;
    for (const std::int32_t index : indices_) {
      const std::uint64_t begin = static_cast<std::uint64_t>(index) * pitch_;
      visit(begin, begin + block_bytes_);
    }
  }
  /// As order::Scattered takes them. The first call sorts, and may throw.
  [[nodiscard]] std::span<const order::Range> sorted() const;

 private:
  std::uint64_t block_bytes_ = 0, pitch_ = 0;
  std::vector<std::int32_t> indices_;
  std::int32_t least_ = 0, greatest_ = 0;
  std::vector<order::Range> ranges_;
  order::Range hull_;
  mutable std::atomic<const std::vector<order::Range>*> sorted_{nullptr};
};

}  // namespace oarlock::detail
