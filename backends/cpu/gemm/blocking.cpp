// Cuts a product into what the kernels take, in an order that suits the caches. b is the operand
// that is taken to come from memory: each byte of it is read once for a block of a's rows, and is
// asked for while the bytes before it are multiplied. kernels/kernels.hpp defines the terms.
#include "cpu/gemm/blocking.hpp"

#include <array>
#include <cstring>

#include "cpu/gemm/dots.hpp"
#include "cpu/gemm/packing.hpp"

namespace oarlock::backend::cpu {
namespace {

/// A block's words of a, and its sums, stay in the second cache.
constexpr std::int64_t most_block_rows = 256, block_sums_bytes = 512 * base::kib;
constexpr std::int64_t most_block_columns = 8192;
/// How much of k is packed at a time where the rows are few.
constexpr std::int64_t long_span = 4096;

/// One block of c, over the whole of k.
class Block {
 public:
  Block(const ChosenKernels& kernels, const HostProduct& product, const Scratch& scratch)
      : chosen_(kernels),
        kernels_(*kernels.b),
        product_(product),
        b_(product.b),
        scratch_(scratch),
        panel_pitch_(kernels_.panel_columns * kernels_.word_bytes),
        panels_(divide_up(product.n, kernels_.panel_columns)) {}

  /// One tile of rows, and b's rows are contiguous: reads a few of those at a time, end to end.
  void by_rows() {
    // Memory does best with few runs at once, asked for well ahead. From the caches, more rows at
    // once spare the loading and storing of sums.
    const bool tall = product_.m > most_tile_rows;
    const std::int64_t span =
        b_is_cached() ? std::min(16 << (product_.m - 1) / 2, 128) : (product_.m <= 4 ? 8 : 16);
    const std::int64_t lead_bytes = b_is_cached() ? 256 : product_.m <= 4 ? 2048 : 1024;
    const std::int64_t width = kernels_.panel_columns, strip_bytes = width * b_.element_bytes;
    const std::int64_t lead_panels = std::min(panels_, divide_up(lead_bytes, strip_bytes));
    const std::int64_t whole_panels = product_.n / width, span_bytes = bytes_of_words(span);
    const auto kernel = kernels_.in_place[product_.m - 1];
    tile_.in_pitch = tile_.out_pitch = spread_pitch(panels_ * panel_pitch_);
    for (std::int64_t first = 0; first < product_.k; first += long_span) {
      const std::int64_t packed = pack_a(first, long_span, tall);
      tile_.a = a_words_;
      for (std::int64_t inner = 0; inner < packed; inner += span, tile_.a += span_bytes) {
        const std::int64_t count = std::min(span, packed - inner);
        const std::int64_t in_place = set_depth(count) ? whole_panels : 0;
        tile_.corrections = inner == 0 ? corrections_.data() : nullptr;
        const auto go_to = [&](std::int64_t panel) {
          tile_.b = b_.at(first + inner, panel * width);
          tile_.b_pitch = b_.row_step;
          tile_.out = scratch_.sums() + panel * panel_pitch_;
          tile_.in = first + inner == 0 ? nullptr : tile_.out;
        };
        // The last panels look ahead to the start of the next rows.
        const std::int64_t turn = std::min(in_place, panels_ - lead_panels);
        go_to(0);
        tile_.lead = lead_panels * strip_bytes;
        kernel(tile_, turn, panel_pitch_);
        go_to(turn);
        tile_.lead = span * b_.row_step - (panels_ - lead_panels) * strip_bytes;
        kernel(tile_, in_place - turn, panel_pitch_);
        for (std::int64_t panel = in_place; panel < panels_; ++panel) {
          go_to(panel);
          pad_b(count, std::min(width, product_.n - panel * width));
          kernel(tile_, 1, 0);
        }
      }
    }
    finish_product(chosen_.finish, product_, scratch_.sums(), tile_.out_pitch);
  }

  /// Each panel of b is made just before all the tiles of a use it.
  void by_panels() {
    const bool by_rows = b_.rows_are_contiguous();
    // Memory streams only so many of b's rows at once, which matters until arithmetic hides it.
    const std::int64_t depth = !by_rows || product_.m > 64 ? 256 : b_is_cached() ? 128 : 64;
    const std::int64_t span = depth * kernels_.group, span_here = std::min(span, product_.k);
    const std::int64_t width = kernels_.panel_columns;
    // For few tiles and a cached b, the first tile asks for what comes next. Nor do they repay
    // packing, unless b's rows would all fall in the same sets of the cache.
    const bool leads = by_rows && product_.m <= 24 && b_is_cached();
    const bool stays_in_place = leads && b_.row_step % 4096 != 0;
    const bool tall = stays_in_place && kernels_.in_place_rows > most_tile_rows;
    const bool looks_ahead = !leads && (panels_ > 1 || product_.k > span);
    NextLines next(!looks_ahead ? 0
                   : by_rows    ? span_here
                                : width,
                   by_rows ? b_.row_step : b_.column_step,
                   (by_rows ? width : span_here) * b_.element_bytes);
    const bool plain = product_.is_plain() && product_.c.type == product_.types().sum();
    const std::int64_t tiles = divide_up(product_.m, most_tile_rows);
    tile_.panel = scratch_.panel();
    tile_.in_pitch = panel_pitch_;
    for (std::int64_t first = 0; first < product_.k; first += span) {
      const std::int64_t count = std::min(span, product_.k - first);
      const bool whole_groups = set_depth(count), starts = first == 0;
      if (panels_ == 1 && !tall && whole_groups && chosen_.a->stored_as_words &&
          product_.a.rows_are_contiguous()) {
        a_words_ = product_.a.at(0, first);  // each is read once, so a copy would gain nothing
        tile_.a_pitch = product_.a.row_step;
      } else {
        pack_a(first, span, tall);
      }
      const bool ends = first + count == product_.k;
      std::byte* sums = scratch_.sums();
      for (std::int64_t column = 0; column < product_.n; column += width) {
        const std::int64_t columns = std::min(width, product_.n - column);
        const std::int64_t to_next = column + width < product_.n
                                         ? width * b_.column_step
                                         : span * b_.row_step - column * b_.column_step;
        tile_.b = b_.at(first, column);
        tile_.b_pitch = b_.row_step;
        tile_.lead = leads ? to_next : 0;
        next.aim(tile_.b, to_next, tiles);
        if (!by_rows) {
          kernels_.pack_columns(tile_.panel, tile_.b, b_.column_step, count, columns);
        } else if (columns < width || !whole_groups) {
          pad_b(count, columns);
        }
        const bool direct = ends && plain && columns == width;
        tile_.out_pitch = direct ? product_.c.row_step : panel_pitch_;
        multiply_panel(starts ? nullptr : sums, direct ? product_.c.at(0, column) : sums, next,
                       stays_in_place ? Source::in_place
                       : by_rows      ? Source::packed_on_first_use
                                      : Source::panel);
        if (ends && !direct) {
          finish_product(chosen_.finish,
                         product_.piece({0, column, 0}, {product_.m, width, product_.k}), sums,
                         panel_pitch_);
        }
        if (!(starts && ends)) sums += product_.m * panel_pitch_;
      }
    }
  }

 private:
  enum class Source { in_place, packed_on_first_use, panel };

  void multiply_panel(const std::byte* in, std::byte* out, NextLines& next, Source source) {
    const int most_rows = source == Source::in_place ? kernels_.in_place_rows : most_tile_rows;
    for (std::int64_t row = 0, rows = 0; row < product_.m; row += rows) {
      const bool packs = source == Source::packed_on_first_use && row == 0;
      rows = packs ? most_tile_rows : next_tile_rows(product_.m - row, most_rows);
      tile_.a = a_words_ + row * tile_.a_pitch;
      tile_.in = in != nullptr ? in + row * panel_pitch_ : nullptr;
      tile_.out = out + row * tile_.out_pitch;
      tile_.corrections = &corrections_[row];
      tile_.lookahead = next.share(tile_.depth);
      if (packs) {
        kernels_.in_place_packing(tile_);
      } else if (source == Source::in_place) {
        kernels_.in_place[rows - 1](tile_, 1, 0);
      } else {
        kernels_.from_panel[rows - 1](tile_);
      }
      tile_.lead = 0;
    }
  }

  /// A guess, from its size.
  [[nodiscard]] bool b_is_cached() const {
    return product_.k * product_.n * b_.element_bytes <= std::int64_t{8 * base::mib};
  }

  [[nodiscard]] std::int64_t bytes_of_words(std::int64_t elements) const {
    return divide_up(elements, kernels_.group) * kernels_.word_bytes;
  }

  /// False if the last group is not full.
  bool set_depth(std::int64_t count) {
    tile_.depth = divide_up(count, kernels_.group);
    return tile_.depth * kernels_.group == count;
  }

  /// Packs at most `span` elements of each row of a, from `first`, and says how many.
  std::int64_t pack_a(std::int64_t first, std::int64_t span, bool tall = false) {
    const std::int64_t count = std::min(span, product_.k - first);
    tile_.a_pitch = tall ? tall_a_pitch : spread_pitch(bytes_of_words(count));
    a_words_ = scratch_.rows();
    pack_into_rows(*chosen_.a, product_.a.from(0, first), product_.m, count, scratch_,
                   tile_.a_pitch, corrections_.data());
    return count;
  }

  /// Points the tile at a copy of its ragged piece of b, padded with zeros to what a kernel reads.
  void pad_b(std::int64_t count, std::int64_t columns) {
    std::byte* padded = scratch_.panel() + Scratch::panel_bytes / 2;
    const std::int64_t pitch = kernels_.panel_columns * b_.element_bytes;
    std::memset(padded, 0, tile_.depth * kernels_.group * pitch);
    for (std::int64_t row = 0; row < count; ++row) {
      std::memcpy(padded + row * pitch, tile_.b + row * b_.row_step, columns * b_.element_bytes);
    }
    tile_.b = padded;
    tile_.b_pitch = pitch;
  }

  const ChosenKernels& chosen_;
  const Kernels& kernels_;
  const HostProduct& product_;
  const HostMatrix b_;
  const Scratch& scratch_;
  const std::int64_t panel_pitch_, panels_;
  const std::byte* a_words_ = nullptr;
  Tile tile_{};
  std::array<std::int32_t, most_block_rows> corrections_;
};

}  // namespace

void multiply_in_blocks(const ChosenKernels& kernels, const HostProduct& product,
                        const Scratch& scratch) {
  if (Dots::suit(product)) {
    const Dots dots(kernels, product, scratch);
    return dots.multiply(0, dots.tiles());
  }
  const std::int64_t rows = even_share(product.m, most_block_rows);
  const std::int64_t most_columns =
      std::min(block_sums_bytes / (rows * kernels.b->word_bytes), most_block_columns);
  const std::int64_t columns = even_share(product.n, most_columns, kernels.b->panel_columns);
  product.for_each_piece({rows, columns, product.k}, [&](const HostProduct& piece) {
    Block block(kernels, piece, scratch);
    if (piece.b.rows_are_contiguous() && piece.m <= kernels.b->in_place_rows) {
      return block.by_rows();
    }
    block.by_panels();
  });
}

std::int64_t longest_sum(const HostProduct& product) {
  return Dots::suit(product) ? Dots::most_terms(product) : usual_longest_sum;
}

std::int64_t strip_columns(const ChosenKernels& kernels, const HostProduct& product) {
  constexpr std::int64_t line_of_sums = 16;  // so that two threads seldom write to one
  return Dots::suit(product) ? line_of_sums : kernels.b->panel_columns;
}

}  // namespace oarlock::backend::cpu
