// What both ways of multiplying with oarlock's own kernels do with the rows of a.
#pragma once

#include "common/host_product.hpp"
#include "cpu/gemm/lookahead.hpp"
#include "cpu/gemm/scratch.hpp"

namespace oarlock::backend::cpu {

/// A pitch for rows of `bytes` that puts neighbours in different sets of a cache.
constexpr std::int64_t spread_pitch(std::int64_t bytes) {
  return (divide_up(bytes, line_bytes) | 1) * line_bytes;
}

/// The rows of the next tile. The last two share what is left, since a tile of one or two rows has
/// too few sums to hide the latency of a multiply-add.
constexpr std::int64_t next_tile_rows(std::int64_t left, std::int64_t most) {
  return left <= most ? left : left < 2 * most ? (left + 1) / 2 : most;
}

/// Makes words of `count` elements of each row, `pitch` apart in the scratch memory's `rows`.
/// Scattered rows are gathered in its `panel` first.
inline void pack_into_rows(const Kernels& kernels, const HostMatrix& a, std::int64_t rows,
                           std::int64_t count, const Scratch& scratch, std::int64_t pitch,
                           std::int32_t* corrections) {
  if (a.rows_are_contiguous()) {
    return kernels.pack_rows(scratch.rows(), pitch, corrections, a.data, a.row_step, rows, count);
  }
  const std::int64_t dense_pitch = spread_pitch(count * a.element_bytes);
  const HostMatrix dense{scratch.panel(), a.type, a.element_bytes, dense_pitch, a.element_bytes};
  const std::int64_t step = std::min<std::int64_t>(Scratch::panel_bytes / dense_pitch, 32);
  for (std::int64_t row = 0; row < rows; row += step) {
    const std::int64_t some = std::min(step, rows - row);
    copy_elements(dense, a.from(row, 0), some, count);
    kernels.pack_rows(scratch.rows() + row * pitch, pitch, corrections + row, dense.data,
                      dense_pitch, some, count);
  }
}

}  // namespace oarlock::backend::cpu
