#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <vector>

namespace oarlock::base {

/// Sorts by an unsigned key in linear time, with one pass for each 8 bits in which the keys differ.
template <class T, class Key>
void radix_sort(std::vector<T>& items, Key key) {
  const auto before = [&](const T& one, const T& other) { return key(one) < key(other); };
  if (std::is_sorted(items.begin(), items.end(), before)) return;
  if (items.size() < 64) return std::sort(items.begin(), items.end(), before);
  std::uint64_t differing = 0;
  for (const T& item : items) differing |= key(item) ^ key(items.front());
  std::vector<T> sorted(items.size());
  while (differing != 0) {
    const int shift = std::countr_zero(differing);
    const auto digit = [&](const T& item) { return key(item) >> shift & 0xff; };
    std::array<std::size_t, 256> next{};
    for (const T& item : items) ++next[digit(item)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), std::size_t{0});
    for (const T& item : items) sorted[next[digit(item)]++] = item;
    items.swap(sorted);
    differing &= ~(std::uint64_t{0xff} << shift);
  }
}

}  // namespace oarlock::base
