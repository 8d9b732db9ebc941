#include "order/bytes.hpp"

#include <numeric>

namespace oarlock::order {

Bytes Bytes::run_from(std::uint64_t offset) const noexcept {
  offset = std::max(offset, begin);
  if (pitch == 0 || offset >= end) return {offset, end};
  const std::uint64_t row = offset - (offset - begin) % pitch;
  if (offset < row + row_bytes) return {offset, std::min(end, row + row_bytes)};
  return {row + pitch, std::min(end, row + pitch + row_bytes)};
}

Bytes Bytes::first_shared(const Bytes& other) const noexcept {
  std::uint64_t from = std::max(begin, other.begin);
  std::uint64_t until = std::min(end, other.end);
  if (from < until && pitch != 0 && other.pitch != 0) {
    // The two repeat together, so what one period lacks, all do.
    const std::uint64_t rows =
        pitch == other.pitch ? 1 : other.pitch / std::gcd(pitch, other.pitch);
    if (rows <= (until - from) / pitch) until = from + rows * pitch;
  }
  while (from < until) {
    const Bytes mine = run_from(from);
    const Bytes theirs = other.run_from(mine.begin);
    if (mine.empty() || theirs.empty()) break;
    if (theirs.begin < mine.end) return {theirs.begin, std::min(mine.end, theirs.end)};
    from = theirs.begin;
  }
  return {};
}

bool Bytes::covers(const Bytes& other) const noexcept {
  if (other.begin < begin || other.end > end) return false;
  if (pitch == 0) return true;
  const Bytes first_row = other.run_from(0);
  const Bytes mine = run_from(first_row.begin);
  return other.pitch % pitch == 0 && mine.begin == first_row.begin && mine.end >= first_row.end;
}

}  // namespace oarlock::order
