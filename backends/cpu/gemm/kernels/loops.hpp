// The kernels, once for every format and instruction set.
#pragma once

#include "cpu/gemm/kernels/formats.hpp"
#include "cpu/gemm/kernels/kernels.hpp"

namespace oarlock::backend::cpu {
namespace {

constexpr int panel_vectors = vector_registers / 8;
constexpr int dot_rows = vector_registers == 32 ? most_tile_rows : 3;

/// Into the first cache.
OARLOCK_INLINE void prefetch(const std::byte* near, std::int64_t offset) {
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(near) + offset));
}

/// Into the second, since they are not needed for a while.
OARLOCK_INLINE void step(Lookahead& lines) {
  if (lines.per_step == 0) return;
  __builtin_prefetch(reinterpret_cast<void*>(lines.base + lines.offsets[0]), 0, 2);
  if (lines.per_step == 2) {
    __builtin_prefetch(reinterpret_cast<void*>(lines.base + lines.offsets[1]), 0, 2);
  }
  lines.offsets += lines.per_step;
}

template <int Rows>
constexpr int tile_vectors = Rows > most_tile_rows ? panel_vectors / 2 : panel_vectors;

/// `next_row(words)` gives each row of the panel in turn.
template <class Math, int Rows, class NextRow>
OARLOCK_INLINE void multiply_panel(const Tile& tile, NextRow next_row) {
  using Words = typename Math::Words;
  constexpr bool tall = Rows > most_tile_rows;
  Words sums[Rows][tile_vectors<Rows>] = {};
  Lookahead lookahead = tile.lookahead;
  const std::int64_t a_pitch = tall ? tall_a_pitch : tile.a_pitch;
  const std::byte* a = tile.a;
  const std::byte* const end = a + tile.depth * sizeof(typename Math::Sum);
  do {
    if (!tall) step(lookahead);
    Words b[tile_vectors<Rows>];
    next_row(b);
    OARLOCK_UNROLLED for (int i = 0; i < Rows; ++i) {
      const auto factor = broadcast<Words>(load<typename Math::Sum>(a + i * a_pitch));
      OARLOCK_UNROLLED for (int j = 0; j < tile_vectors<Rows>; ++j) {
        sums[i][j] = Math::multiply_add(sums[i][j], factor, b[j]);
      }
    }
    a += sizeof(typename Math::Sum);
  } while (a != end);

  const std::byte* const in = tile.in;
  std::byte* const out = tile.out;
  const std::int64_t in_pitch = tile.in_pitch, out_pitch = tile.out_pitch;
  const std::int32_t* const corrections = Math::b_offset != 0 ? tile.corrections : nullptr;
  OARLOCK_UNROLLED for (int i = 0; i < Rows; ++i) {
    OARLOCK_UNROLLED for (int j = 0; j < tile_vectors<Rows>; ++j) {
      Words sum = sums[i][j];
      if (corrections != nullptr) sum += static_cast<typename Math::Sum>(corrections[i]);
      if (in != nullptr) sum += load<Words>(in + i * in_pitch + j * vector_bytes);
      store(out + i * out_pitch + j * vector_bytes, sum);
    }
  }
}

template <class Math, int Rows>
void from_panel(const Tile& tile) {
  using Words = typename Math::Words;
  const std::byte* panel = tile.panel;
  multiply_panel<Math, Rows>(
      tile, [&](Words(&words)[panel_vectors]) __attribute__((always_inline)) {
        OARLOCK_UNROLLED for (Words& each : words) {
          each = load<Words>(panel);
          panel += vector_bytes;
        }
      });
}

template <class Format>
class Loops {
  using Math = typename Format::Does;
  using Words = typename Math::Words;
  using Sum = typename Math::Sum;
  static constexpr int group = Math::group, lanes = Math::lanes;
  static constexpr std::int64_t element_bytes = sizeof(typename Format::Stored);
  static constexpr std::int64_t read_elements = lanes * group;
  static constexpr std::int64_t read_bytes = read_elements * element_bytes;
  // Narrower types would read too little of each row at a time.
  static constexpr int in_place_rows =
      panel_vectors == 4 && group == 1 && element_bytes == 4 ? most_tall_rows : most_tile_rows;
  static constexpr int dot_columns = lanes < most_dot_columns ? lanes : most_dot_columns;

  /// Fewer elements than `read` takes, and zeros.
  OARLOCK_INLINE static Words read_part(const std::byte* from, std::int64_t count) {
    std::byte padded[vector_bytes] = {};
#ifdef __AVX512F__
    store(padded, _mm512_maskz_loadu_epi8((std::uint64_t{1} << count * element_bytes) - 1, from));
#else
    for (std::int64_t at = 0; at < count * element_bytes; at += element_bytes) {
      store(padded + at, load<typename Format::Stored>(from + at));
    }
#endif
    return Format::read(padded);
  }

  static void pack_rows(std::byte* words, std::int64_t words_pitch, std::int32_t* corrections,
                        const std::byte* source, std::int64_t source_pitch, std::int64_t rows,
                        std::int64_t count) {
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::byte* from = source + row * source_pitch;
      std::byte* to = words + row * words_pitch;
      Words excess{};
      const auto put = [&](Words next) __attribute__((always_inline)) {
        store(to, next);
        to += vector_bytes;
        if (Math::b_offset != 0)
          excess = Math::multiply_add(excess, next, Math::prepare_b(Words{}));
      };
      std::int64_t left = count;
      for (; left >= read_elements; left -= read_elements, from += read_bytes) {
        put(Format::read(from));
      }
      if (left != 0) put(read_part(from, left));
      if constexpr (Math::b_offset != 0) {
        const auto halves = fold_to<2>(excess);
        corrections[row] = static_cast<std::int32_t>(-(halves[0] + halves[1]));
      }
    }
  }

  template <int Rows>
  static void dots(const DotTile& tile) {
    const std::int64_t count = tile.count, columns = tile.columns;
    const std::byte* b[dot_columns];
    OARLOCK_UNROLLED for (int j = 0; j < dot_columns; ++j) {
      b[j] = tile.b + (j < columns ? j : 0) * tile.b_pitch;
    }
    Words sums[Rows][dot_columns] = {};
    const std::byte* a = tile.a;
    const std::int64_t a_pitch = tile.a_pitch;
    // Registers hold the sums and the shorter side of the tile.
    const auto add = [&](auto read_column) __attribute__((always_inline)) {
      Words left[Rows], right[dot_columns];
      if constexpr (Rows < dot_columns) {
        OARLOCK_UNROLLED for (int i = 0; i < Rows; ++i) left[i] = load<Words>(a + i * a_pitch);
        OARLOCK_UNROLLED for (int j = 0; j < dot_columns; ++j) {
          right[j] = Math::prepare_b(read_column(j));
          OARLOCK_UNROLLED for (int i = 0; i < Rows; ++i) {
            sums[i][j] = Math::multiply_add(sums[i][j], left[i], right[j]);
          }
        }
      } else {
        OARLOCK_UNROLLED for (int j = 0; j < dot_columns; ++j) {
          right[j] = Math::prepare_b(read_column(j));
        }
        OARLOCK_UNROLLED for (int i = 0; i < Rows; ++i) {
          left[i] = load<Words>(a + i * a_pitch);
          OARLOCK_UNROLLED for (int j = 0; j < dot_columns; ++j) {
            sums[i][j] = Math::multiply_add(sums[i][j], left[i], right[j]);
          }
        }
      }
    };
    const std::int64_t steps = count / read_elements, end = steps * read_bytes;
    const std::int64_t lead = tile.lead;
    const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(tile.b);
    const std::byte* const ahead[] = {reinterpret_cast<std::byte*>(start + tile.ahead[0]),
                                      reinterpret_cast<std::byte*>(start + tile.ahead[1])};
    for (std::int64_t at = 0; at != end; at += read_bytes, a += vector_bytes) {
      if (lead == 0) {
        OARLOCK_UNROLLED for (const std::byte* column : ahead) prefetch(column, at);
      } else if (at % 64 == 0) {
        OARLOCK_UNROLLED for (const std::byte* column : b) prefetch(column + at, lead);
      }
      add([&](int j) __attribute__((always_inline)) { return Format::read(b[j] + at); });
    }
    if (const std::int64_t left = count % read_elements; left != 0) {
      add([&](int j) __attribute__((always_inline)) { return read_part(b[j] + end, left); });
    }

    std::byte* const out = tile.out;
    const std::int64_t out_pitch = tile.out_pitch, out_step = tile.out_step;
    const bool adds = tile.adds, side_by_side = out_step == sizeof(Sum) && columns == dot_columns;
    OARLOCK_UNROLLED for (int i = 0; i < Rows; ++i) {
      auto sum = sum_each(sums[i]);
      if (adds) {
        OARLOCK_UNROLLED for (int j = 0; j < dot_columns; ++j) {
          if (j < columns) sum[j] += load<Sum>(out + i * out_pitch + j * out_step);
        }
      } else if (Math::b_offset != 0) {
        sum += static_cast<Sum>(tile.corrections[i]);
      }
      if (side_by_side) {
        store(out + i * out_pitch, sum);
        continue;
      }
      OARLOCK_UNROLLED for (int j = 0; j < dot_columns; ++j) {
        if (j < columns) store<Sum>(out + i * out_pitch + j * out_step, sum[j]);
      }
    }
  }

  static void pack_columns(std::byte* panel, const std::byte* b, std::int64_t pitch,
                           std::int64_t count, std::int64_t columns) {
    constexpr std::int64_t panel_pitch = panel_vectors * vector_bytes;
    for (int first = 0; first < panel_vectors * lanes; first += lanes) {
      std::byte* to = panel + first * sizeof(Sum);
      for (std::int64_t inner = 0; inner < count; inner += read_elements) {
        const std::int64_t left = count - inner;
        const std::byte* from = b + inner * element_bytes;
        Words block[lanes];
        if (left >= read_elements && first + lanes <= columns) {
          from += first * pitch;
          OARLOCK_UNROLLED for (int j = 0; j < lanes; ++j) {
            block[j] = Format::read(from + j * pitch);
          }
        } else {
          Words ragged[lanes];
          for (int j = 0; j < lanes; ++j) {
            ragged[j] = first + j >= columns    ? Words{}
                        : left >= read_elements ? Format::read(from + (first + j) * pitch)
                                                : read_part(from + (first + j) * pitch, left);
          }
          OARLOCK_UNROLLED for (int j = 0; j < lanes; ++j) block[j] = ragged[j];
        }
        transpose(block);
        OARLOCK_UNROLLED for (const Words& row : block) {
          store(to, Math::prepare_b(row));
          to += panel_pitch;
        }
      }
    }
  }

  template <int Rows, bool Packing>
  OARLOCK_INLINE static void multiply_in_place(const Tile& tile) {
    const std::byte* b = tile.b;
    const std::int64_t pitch = tile.b_pitch, lead = tile.lead;
    std::byte* panel = tile.panel;
    multiply_panel<Math, Rows>(
        tile, [&](Words(&words)[tile_vectors<Rows>]) __attribute__((always_inline)) {
          OARLOCK_UNROLLED for (int j = 0; j < tile_vectors<Rows>; j += group) {
            Words rows[group];
            OARLOCK_UNROLLED for (int p = 0; p < group; ++p) {
              const std::int64_t at = j / group * read_bytes;
              if (at % 64 == 0 && lead != 0) prefetch(b + p * pitch + at, lead);
              rows[p] = Math::prepare_b(Format::read(b + p * pitch + at));
            }
            if constexpr (group > 1) interleave(rows);
            OARLOCK_UNROLLED for (int p = 0; p < group; ++p) {
              words[j + p] = rows[p];
              if (Packing) store(panel + (j + p) * vector_bytes, rows[p]);
            }
          }
          b += group * pitch;
          if (Packing) panel += panel_vectors * vector_bytes;
        });
  }

  template <int Rows>
  static void in_place(const Tile& first, std::int64_t panels, std::int64_t sums_step) {
    constexpr int passes = panel_vectors / tile_vectors<Rows>;
    constexpr std::int64_t pass_bytes = tile_vectors<Rows> * vector_bytes;
    Tile tile = first;
    for (std::int64_t pass = 0; pass < panels * passes; ++pass) {
      const std::int64_t at = pass / passes * sums_step + pass % passes * pass_bytes;
      tile.out = first.out + at;
      if (tile.in != nullptr) tile.in = first.in + at;
      multiply_in_place<Rows, false>(tile);
      tile.b += tile_vectors<Rows> * lanes * element_bytes;
    }
  }

  static void in_place_packing(const Tile& tile) { multiply_in_place<most_tile_rows, true>(tile); }

  static constexpr int in_place_or_most(int rows) {
    return rows < in_place_rows ? rows : in_place_rows;
  }

  template <int... Less>
  static constexpr Kernels table(std::integer_sequence<int, Less...>) {
    return {.group = group,
            .word_bytes = sizeof(Sum),
            .panel_columns = panel_vectors * lanes,
            .in_place_rows = in_place_rows,
            .dot_rows = dot_rows,
            .dot_columns = dot_columns,
            .stored_as_words = read_bytes == vector_bytes && Math::b_offset == 0,
            .pack_rows = pack_rows,
            .dots = {dots<(Less < dot_rows ? Less + 1 : dot_rows)>...},
            .pack_columns = pack_columns,
            .in_place = {in_place<Less + 1>...,
                         in_place<in_place_or_most(most_tile_rows + Less + 1)>...},
            .in_place_packing = in_place_packing,
            .from_panel = {from_panel<Math, Less + 1>...}};
  }

 public:
  static constexpr Kernels table() {
    return table(std::make_integer_sequence<int, most_tile_rows>());
  }
};

}  // namespace
}  // namespace oarlock::backend::cpu
