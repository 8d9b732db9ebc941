#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace oarlock::order {

struct Range {
  std::uint64_t begin = 0, end = 0;
};

/// Ranges that rise, are not empty and do not touch, each counted from `origin`.
struct Scattered {
  std::span<const Range> ranges;
  std::uint64_t origin = 0;

  [[nodiscard]] Range operator[](std::size_t index) const noexcept {
    return {origin + ranges[index].begin, origin + ranges[index].end};
  }
  [[nodiscard]] std::size_t size() const noexcept { return ranges.size(); }
  /// There must be a range.
  [[nodiscard]] Range hull() const noexcept {
    return {origin + ranges.front().begin, origin + ranges.back().end};
  }
  /// The first of them that ends after `offset`, cut to start no earlier; empty if none does. A
  /// search starts at `cursor`, and leaves it there for a later offset.
  [[nodiscard]] Range run_from(std::uint64_t offset, std::size_t& cursor) const noexcept;
  /// The first run that is in both; empty if there is none.
  [[nodiscard]] Range first_shared(const Scattered& other) const noexcept;
};

/// The index of the first of the rising ranges, from `first` on, that ends after `offset`. It
/// gallops, so a walk over two lists costs no more than a merge, nor than a search for each range
/// of the shorter.
template <class Ranges>
std::size_t first_ending_after(const Ranges& ranges, std::size_t first,
                               std::uint64_t offset) noexcept {
  std::size_t last = first;
  for (std::size_t step = 1; last < ranges.size() && ranges[last].end <= offset; step *= 2) {
    first = last + 1;
    last += step;
  }
  for (last = std::min(last, ranges.size()); first < last;) {
    const std::size_t middle = first + (last - first) / 2;
    if (ranges[middle].end <= offset) {
      first = middle + 1;
    } else {
      last = middle;
    }
  }
  return first;
}

/// Makes any ranges that are not empty into what Scattered takes.
void sort_and_join(std::vector<Range>& ranges);

}  // namespace oarlock::order
