#include "order/ranges.hpp"

#include "base/radix_sort.hpp"

namespace oarlock::order {

Range Scattered::run_from(std::uint64_t offset, std::size_t& cursor) const noexcept {
  cursor = first_ending_after(*this, cursor, offset);
  if (cursor == size()) return {};
  const Range found = (*this)[cursor];
  return {std::max(found.begin, offset), found.end};
}

Range Scattered::first_shared(const Scattered& other) const noexcept {
  std::size_t my_cursor = 0, their_cursor = 0;
  for (std::uint64_t from = 0;;) {
    const Range mine = run_from(from, my_cursor);
    const Range theirs = other.run_from(mine.begin, their_cursor);
    if (mine.end == 0 || theirs.end == 0) return {};
    if (theirs.begin < mine.end) return {theirs.begin, std::min(mine.end, theirs.end)};
    from = theirs.begin;
  }
}

void sort_and_join(std::vector<Range>& ranges) {
  if (ranges.empty()) return;
  base::radix_sort(ranges, [](const Range& range) { return range.begin; });
  std::size_t last = 0;
  for (const Range& next : ranges) {
    if (next.begin > ranges[last].end) ranges[++last] = next;
    ranges[last].end = std::max(ranges[last].end, next.end);
  }
  ranges.resize(last + 1);
}

}  // namespace oarlock::order
