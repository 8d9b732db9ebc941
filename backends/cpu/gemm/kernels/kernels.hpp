// oarlock's own gemm kernels, as tables that are the same for every instruction set.
//
// A *word* is what one lane of a multiply-add takes from an operand: one f32 or f64, or a *group*
// of narrower elements that are neighbours along k, such as two bf16 or four i8. A sum is as wide
// as a word. A *panel* is a strip of b a few vectors wide, stored as one row of words after
// another. Every pitch is in bytes, and every depth in words.
#pragma once

#include <cstddef>
#include <cstdint>

namespace oarlock::backend::cpu {

/// The most rows that a kernel takes at once.
inline constexpr int most_tile_rows = 6;
/// With half a panel at a time, twice as many fit in the registers. Their addresses would not, so
/// such a *tall* tile has its rows of a at a fixed pitch.
inline constexpr int most_tall_rows = 2 * most_tile_rows;
inline constexpr std::int64_t tall_a_pitch = 16384 + 64;

/// Cache lines that a kernel for panels asks for at each step along k. They need not exist.
struct Lookahead {
  std::uintptr_t base = 0;
  const std::int64_t* offsets = nullptr;
  int per_step = 0;  ///< 0, 1 or 2.
};

/// out = in + a few rows of a, times a few columns of b.
struct Tile {
  const std::byte* a;  ///< Rows of words.
  std::int64_t a_pitch;
  const std::byte* b;  ///< As stored, with contiguous rows.
  std::int64_t b_pitch;
  std::byte* panel;
  std::int64_t depth;
  const std::byte* in;  ///< Null for zeros.
  std::int64_t in_pitch;
  std::byte* out;
  std::int64_t out_pitch;
  const std::int32_t* corrections;  ///< To add to each row; null for none.
  Lookahead lookahead;
  /// Unless 0, a kernel that reads b in place asks for the bytes this far after each that it reads.
  std::int64_t lead;
};

inline constexpr int most_dot_columns = 4;

/// out = a few rows of a, times a few contiguous columns of b.
struct DotTile {
  const std::byte* a;  ///< Rows of words, padded with zeros to whole vectors.
  std::int64_t a_pitch;
  const std::byte* b;  ///< As stored. The pitch is between the columns.
  std::int64_t b_pitch;
  std::int64_t count, columns;  ///< Elements in a column, and columns.
  std::byte* out;
  std::int64_t out_pitch, out_step;  ///< To the next row, and to the next column.
  bool adds;                         ///< To what `out` holds.
  const std::int32_t* corrections;   ///< To add to each row otherwise.
  /// Unless 0, the kernel asks for the bytes this far after all that it reads of b.
  std::int64_t lead;
  /// Otherwise it asks for a column's worth of bytes from each of these offsets from b.
  std::int64_t ahead[2];
};

using TileKernel = void (*)(const Tile& tile);

/// Turns `rows` rows of `count` elements into words, padded with zeros to whole vectors. For
/// arithmetic that needs corrections, it sets one for each row.
using PackRows = void (*)(std::byte* words, std::int64_t words_pitch, std::int32_t* corrections,
                          const std::byte* source, std::int64_t source_pitch, std::int64_t rows,
                          std::int64_t count);

/// c = alpha * sums + beta * c, in c's type. `c` is not read if beta is 0.
using Finish = void (*)(std::byte* c, std::int64_t c_pitch, const std::byte* sums,
                        std::int64_t sums_pitch, std::int64_t rows, std::int64_t columns,
                        double alpha, double beta);

/// For one stored type and one kind of arithmetic. Arrays are indexed by the rows, less one.
struct Kernels {
  int group, word_bytes;
  int panel_columns, in_place_rows, dot_rows, dot_columns;
  bool stored_as_words;  ///< Whole groups of a need no packing.

  PackRows pack_rows;

  /// b's columns are contiguous: reads them in place.
  void (*dots[most_tile_rows])(const DotTile& tile);
  /// The same columns, to a panel. It may write a whole vector's worth of rows past the last.
  void (*pack_columns)(std::byte* panel, const std::byte* b, std::int64_t pitch, std::int64_t count,
                       std::int64_t columns);

  /// b's rows are contiguous: reads whole groups of them in place, for `panels` panels side by
  /// side. The sums of each lie `sums_step` after those of the one before.
  void (*in_place[most_tall_rows])(const Tile& tile, std::int64_t panels, std::int64_t sums_step);
  /// As in_place with the most rows, and leaves the panel behind.
  TileKernel in_place_packing;

  TileKernel from_panel[most_tile_rows];
};

/// All that was compiled for one instruction set.
struct KernelSet {
  const char* name;  ///< For people: "oarlock's AVX2 kernels".
  Kernels f64, f32, f16_as_f32, bf16_as_f32, i8_widened;
  Finish finish_f64, finish_f32, finish_f16, finish_bf16, finish_i32;
};

extern const KernelSet baseline_kernels;
#if defined(__x86_64__)
extern const KernelSet avx2_kernels, avx512_kernels;
extern const Kernels avx512_bf16_pairs, avx512_i8_quads;
/// To bf16. As the multiply-add of pairs does, it may take a subnormal for zero.
extern const Finish avx512_finish_pairs;
#elif defined(__aarch64__)
extern const Kernels neon_i8_quads;
#endif

}  // namespace oarlock::backend::cpu
