#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "cpu/gemm/kernels/kernels.hpp"

namespace oarlock::backend::cpu {

inline constexpr std::int64_t line_bytes = 64;

/// The cache lines of the next piece of b, shared out among the tiles that work on this one. Asked
/// for all at once, they would stall the processor for as long as reading them does.
class NextLines {
 public:
  /// Every piece is `runs` runs of `run_bytes`, `pitch` apart.
  NextLines(std::int64_t runs, std::int64_t pitch, std::int64_t run_bytes) {
    for (std::int64_t at = 0; runs != 0 && at < run_bytes; at += line_bytes) {
      for (std::int64_t run = 0; run < runs && count_ < most; ++run) {
        offsets_[count_++] = run * pitch + at;
      }
    }
  }

  /// The next piece starts `offset` bytes after `b`.
  void aim(const std::byte* b, std::int64_t offset, std::int64_t tiles) {
    base_ = reinterpret_cast<std::uintptr_t>(b) + offset;
    taken_ = 0;
    tiles_left_ = tiles;
  }

  /// For the next tile.
  Lookahead share(std::int64_t steps) {
    const std::int64_t left = count_ - taken_;
    const bool hurry = left > tiles_left_-- * steps && left >= 2 * steps;
    const int per_step = hurry ? 2 : left >= steps ? 1 : 0;
    return {base_, offsets_.data() + std::exchange(taken_, taken_ + per_step * steps), per_step};
  }

 private:
  static constexpr std::int64_t most = 1024;

  std::array<std::int64_t, most> offsets_;
  std::int64_t count_ = 0, taken_ = 0, tiles_left_ = 0;
  std::uintptr_t base_ = 0;
};

}  // namespace oarlock::backend::cpu
