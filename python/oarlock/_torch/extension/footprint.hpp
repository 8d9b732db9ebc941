// Exactly which bytes a strided array touches.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include <c10/util/ArrayRef.h>
#include <c10/util/SmallVector.h>

#include <oarlock/parts.hpp>

namespace oarlock::pytorch {

class Footprint {
 public:
  /// Strides are in units of `stride_bytes`, and none is negative.
  Footprint(c10::IntArrayRef sizes, c10::IntArrayRef strides, std::size_t element_bytes,
            std::size_t stride_bytes)
      : run_(element_bytes) {
    c10::SmallVector<Level, 6> all;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis] == 0) run_ = 0;
      if (sizes[axis] > 1 && strides[axis] > 0) {
        all.push_back({static_cast<std::size_t>(sizes[axis]), strides[axis] * stride_bytes});
      }
    }
    if (run_ == 0) return;
    std::sort(all.begin(), all.end(), [](Level a, Level b) { return a.pitch < b.pitch; });
    for (const Level& level : all) add(level);
  }

  /// From its first byte to its last.
  [[nodiscard]] std::size_t extent() const {
    std::size_t bytes = run_;
    for (const Level& level : levels_) bytes += (level.count - 1) * level.pitch;
    return bytes;
  }
  [[nodiscard]] std::size_t run_bytes() const { return run_; }

  /// Calls visit(offset) for each run, until that returns false.
  template <class Visit>
  void for_each_run(Visit visit) const {
    if (run_ != 0) walk(levels_.size(), 0, visit);
  }

  /// Calls visit(offset, part) for parts that make it up, each counted from its own offset.
  template <class Visit>
  void for_each_part(Visit visit) const {
    if (levels_.empty()) return visit(0, Part());
    if (levels_.size() == 1) return visit(0, Strided{levels_[0].count, run_, levels_[0].pitch});
    for_each_part({0}, 1, visit);
  }

  /// The same, when it is touched at each of these multiples of `step` bytes.
  template <class Visit>
  void for_each_part(const std::vector<std::int64_t>& starts, std::size_t step, Visit visit) const {
    if (run_ == 0) return;
    std::size_t pitch = 0;
    for (const std::int64_t start : starts) {
      if ((pitch = std::gcd(pitch, start * step)) == step) break;
    }
    for (const Level& level : levels_) pitch = std::gcd(pitch, level.pitch);
    if (pitch < run_) pitch = std::gcd(pitch, run_);  // a run is then several blocks
    const std::size_t bytes = std::min(run_, pitch);
    // A block's index has 31 bits, so a huge tensor takes several parts.
    constexpr std::size_t per_part = std::size_t{1} << 31;
    std::vector<std::vector<std::int32_t>> parts;
    for (const std::int64_t start : starts) {
      for_each_run([&](std::size_t offset) {
        const std::size_t first = (start * step + offset) / pitch;
        for (std::size_t block = first; block < first + run_ / bytes; ++block) {
          if (block / per_part >= parts.size()) parts.resize(block / per_part + 1);
          parts[block / per_part].push_back(static_cast<std::int32_t>(block % per_part));
        }
        return true;
      });
    }
    for (std::size_t part = 0; part < parts.size(); ++part) {
      if (!parts[part].empty()) visit(part * per_part * pitch, Blocks(bytes, parts[part], pitch));
    }
  }

 private:
  struct Level {
    std::size_t count, pitch;
  };

  // An axis that leaves no gap, or that overlaps as unfold's does, only lengthens the one inside
  // it.
  void add(Level outer) {
    if (levels_.empty() && outer.pitch <= run_) {
      run_ += (outer.count - 1) * outer.pitch;
    } else if (Level* inner = levels_.empty() ? nullptr : &levels_.back();
               inner != nullptr && outer.pitch % inner->pitch == 0 &&
               outer.pitch / inner->pitch <= inner->count) {
      inner->count += (outer.count - 1) * (outer.pitch / inner->pitch);
    } else {
      levels_.push_back(outer);
    }
  }

  template <class Visit>
  bool walk(std::size_t depth, std::size_t offset, Visit& visit) const {
    if (depth == 0) return visit(offset);
    const Level& level = levels_[depth - 1];
    for (std::size_t index = 0; index < level.count; ++index) {
      if (!walk(depth - 1, offset + index * level.pitch, visit)) return false;
    }
    return true;
  }

  std::size_t run_;
  c10::SmallVector<Level, 4> levels_;  // innermost first
};

}  // namespace oarlock::pytorch
