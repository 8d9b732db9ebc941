#include "cpu/gemm/dots.hpp"

#include "cpu/gemm/packing.hpp"

namespace oarlock::backend::cpu {
namespace {

constexpr std::int64_t long_column_bytes = 4096;

// Memory is fastest when it serves a few long runs at once. So the columns of a tile may come from
// different quarters of b, and each go on where that of the last tile ended. That scatters the sums
// over c, which short columns repay only where memory is the limit: with few rows and a large b.
bool should_spread(const HostProduct& product) {
  const std::int64_t column_bytes = product.k * product.b.element_bytes;
  return column_bytes >= long_column_bytes ||
         (product.m <= most_tile_rows && column_bytes >= 512 &&
          product.n * column_bytes >= std::int64_t{256 * base::kib});
}

}  // namespace

std::int64_t Dots::most_terms(const HostProduct& product) {
  constexpr std::int64_t row_bytes = Scratch::rows_bytes / most_rows - 2 * line_bytes;
  return row_bytes / (product.a.type == DataType::f64 ? 8 : 4) / 256 * 256;
}

Dots::Dots(const ChosenKernels& kernels, const HostProduct& product, const Scratch& scratch)
    : chosen_(kernels),
      product_(product),
      width_(kernels.b->dot_columns),
      spread_(should_spread(product)),
      tiles_(divide_up(product.n, width_)),
      advance_(spread_ ? 1 : width_),
      apart_(spread_ ? tiles_ : 1),
      direct_(product.is_plain() && product.c.type == product.types().sum()),
      a_(product.a.data),
      a_pitch_(product.a.row_step) {
  const HostMatrix& a = product.a;
  const auto address = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(a.data));
  const bool whole_lines = (address | a.row_step | product.k * a.element_bytes) % line_bytes == 0;
  const bool share_sets = product.m > 2 && a.row_step % 4096 == 0;
  if (!kernels.a->stored_as_words || !a.rows_are_contiguous() || !whole_lines || share_sets) {
    a_ = scratch.rows();
    a_pitch_ = spread_pitch(divide_up(product.k, kernels.b->group) * kernels.b->word_bytes);
    pack_into_rows(*kernels.a, a, product.m, product.k, scratch, a_pitch_, corrections_.data());
  }

  // The passes share the asking for a later tile's columns, so that memory works during them all.
  constexpr std::int64_t least_lead = 1024;
  const std::int64_t column_bytes = product.k * product.b.element_bytes;
  const std::int64_t passes = divide_up(product.m, kernels.b->dot_rows);
  const std::int64_t to_later =
      divide_up(least_lead, column_bytes) * advance_ * product.b.column_step;
  // The processor's own prefetching keeps up with a single row of long columns.
  if (passes == 1 && (product.m > 1 || column_bytes < long_column_bytes)) {
    lead_ = spread_ && column_bytes >= least_lead ? least_lead : to_later;
  }
  const auto ahead = [&](std::int64_t j) {
    return passes > 1 && j < width_ ? to_later + j * apart_ * product.b.column_step : 0;
  };
  for (std::int64_t pass = 0, left = product.m; pass < passes; left -= passes_[pass++].rows) {
    passes_[pass] = {next_tile_rows(left, kernels.b->dot_rows),
                     {ahead(pass), ahead(pass + passes)}};
  }
}

std::int64_t Dots::least_run() const {
  constexpr std::int64_t least_multiply_adds = 1 << 16;
  const std::int64_t each = std::max<std::int64_t>(product_.m, 8) * product_.k * width_;
  return std::max(divide_up(least_multiply_adds, each), direct_ ? 1 : run_to_finish);
}

void Dots::multiply(std::int64_t first, std::int64_t count) const {
  const std::int64_t end = std::min(first + count, tiles_), sum_bytes = chosen_.b->word_bytes;
  // A running sum loses more of each term the longer it gets, so it starts afresh after a span.
  constexpr std::int64_t span_words = 4096;
  const std::int64_t span = span_words * chosen_.b->group;
  DotTile tile{};
  tile.a_pitch = a_pitch_;
  tile.b_pitch = apart_ * product_.b.column_step;
  tile.lead = lead_;
  const auto multiply_into = [&](std::int64_t index, std::byte* out) {
    const std::int64_t column = index * advance_;
    tile.columns = width_;
    while (column + (tile.columns - 1) * apart_ >= product_.n) --tile.columns;
    for (std::int64_t inner = 0, word = 0; inner < product_.k; inner += span, word += span_words) {
      tile.b = product_.b.at(inner, column);
      tile.count = std::min(span, product_.k - inner);
      tile.adds = inner != 0;
      multiply_tile(tile, a_ + word * sum_bytes, out);
    }
  };
  if (direct_) {
    tile.out_pitch = product_.c.row_step;
    tile.out_step = apart_ * sum_bytes;
    for (std::int64_t index = first; index < end; ++index) {
      multiply_into(index, product_.c.at(0, index * advance_));
    }
    return;
  }
  constexpr std::int64_t pitch = most_dot_columns * run_to_finish * sizeof(double);
  alignas(line_bytes) std::byte sums[most_rows * pitch];
  tile.out_pitch = pitch;
  tile.out_step = (spread_ ? run_to_finish : 1) * sum_bytes;
  for (; first < end; first += run_to_finish) {
    const std::int64_t run = std::min(run_to_finish, end - first);
    for (std::int64_t index = 0; index < run; ++index) {
      multiply_into(first + index, sums + index * advance_ * sum_bytes);
    }
    for (std::int64_t j = 0; j < (spread_ ? width_ : 1); ++j) {
      const std::int64_t column = first * advance_ + j * apart_;
      if (column >= product_.n) break;
      finish_product(chosen_.finish,
                     product_.piece({0, column, 0}, {product_.m, run * advance_, product_.k}),
                     sums + j * tile.out_step, pitch);
    }
  }
}

void Dots::multiply_tile(DotTile& tile, const std::byte* a, std::byte* out) const {
  const Pass* pass = passes_.data();
  for (std::int64_t row = 0; row < product_.m; row += pass++->rows) {
    tile.a = a + row * a_pitch_;
    tile.out = out + row * tile.out_pitch;
    tile.corrections = &corrections_[row];
    std::ranges::copy(pass->ahead, tile.ahead);
    chosen_.b->dots[pass->rows - 1](tile);
  }
}

}  // namespace oarlock::backend::cpu
