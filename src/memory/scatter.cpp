#include "memory/scatter.hpp"

#include <memory>

#include <oarlock/parts.hpp>

namespace oarlock {
namespace detail {

Scatter::Scatter(std::uint64_t block_bytes, std::span<const std::int32_t> indices,
                 std::uint64_t pitch)
    : block_bytes_(block_bytes),
      pitch_(pitch != 0 ? pitch : block_bytes),
      indices_(indices.begin(), indices.end()) {
  if (indices_.empty()) return;
  std::int32_t least = INT32_MAX, greatest = INT32_MIN;
  for (const std::int32_t index : indices_) {
    least = std::min(least, index);
    greatest = std::max(greatest, index);
  }
  least_ = least;
  greatest_ = greatest;
  if (block_bytes == 0) return;
  hull_ = {static_cast<std::uint64_t>(least) * pitch_,
           static_cast<std::uint64_t>(greatest) * pitch_ + block_bytes};
}

Scatter::Scatter(std::vector<order::Range> ranges) noexcept : ranges_(std::move(ranges)) {
  if (!ranges_.empty()) hull_ = ranges_.front();
  for (const order::Range& range : ranges_) {
    hull_ = {std::min(hull_.begin, range.begin), std::max(hull_.end, range.end)};
  }
}

std::uint64_t Scatter::blocks_in(std::uint64_t view_bytes) const noexcept {
  if (view_bytes < block_bytes_) return 0;
  return pitch_ == 0 ? std::uint64_t{INT32_MAX} + 1 : (view_bytes - block_bytes_) / pitch_ + 1;
}

std::optional<std::int32_t> Scatter::index_outside(std::uint64_t view_bytes) const noexcept {
  if (indices_.empty()) return std::nullopt;
  if (least_ < 0) return least_;
  if (static_cast<std::uint64_t>(greatest_) >= blocks_in(view_bytes)) return greatest_;
  return std::nullopt;
}

std::uint64_t Scatter::total_bytes() const noexcept {
  const std::uint64_t most = hull_.end - hull_.begin;
  std::uint64_t total = 0;
  const auto count = [&](std::uint64_t begin, std::uint64_t end) {
    total += std::min(end - begin, most - total);
  };
  for_each_run(count);
  return total;
}

std::span<const order::Range> Scatter::sorted() const {
  const std::vector<order::Range>* known = sorted_.load(std::memory_order_acquire);
  if (known != nullptr) return *known;
  auto made = std::make_unique<std::vector<order::Range>>();
  made->reserve(indices_.size() + ranges_.size());
  const auto add = [&](std::uint64_t begin, std::uint64_t end) { made->push_back({begin, end}); };
  for_each_run(add);
  order::sort_and_join(*made);
  return sorted_.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

}  // namespace detail

Blocks::Blocks(std::size_t bytes, std::span<const std::int32_t> indices, std::size_t pitch)
    : Handle(std::make_shared<const detail::Scatter>(bytes, indices, pitch)) {}

}  // namespace oarlock
