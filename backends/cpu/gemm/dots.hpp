#pragma once

#include <array>

#include "common/host_product.hpp"
#include "cpu/gemm/processor.hpp"
#include "cpu/gemm/scratch.hpp"

namespace oarlock::backend::cpu {

/// A product of few rows with a b whose columns are contiguous, as in a model's decode step. Each
/// element is one dot product, whose order of terms depends on k alone. So a row of c is the same
/// whatever rows it is multiplied with, and however many threads share the work.
///
/// The work is a run of *tiles*, each a few columns of c, which any threads may do at once.
class Dots {
 public:
  /// Up to this many rows, dot products beat transposing b into panels.
  static constexpr std::int64_t most_rows = 18;

  static bool suit(const HostProduct& product) {
    return !product.b.rows_are_contiguous() && product.m <= most_rows;
  }
  /// The most that k may be, so that the rows of a fit in the scratch memory.
  static std::int64_t most_terms(const HostProduct& product);

  /// May pack a into `scratch`. All three must outlast it.
  Dots(const ChosenKernels& kernels, const HostProduct& product, const Scratch& scratch);

  [[nodiscard]] std::int64_t tiles() const { return tiles_; }
  /// Fewer than these at a time would add to the cost of each.
  [[nodiscard]] std::int64_t least_run() const;
  void multiply(std::int64_t first, std::int64_t count) const;

 private:
  static constexpr std::int64_t run_to_finish = 32;

  void multiply_tile(DotTile& tile, const std::byte* a, std::byte* out) const;

  const ChosenKernels& chosen_;
  const HostProduct& product_;
  const std::int64_t width_;
  /// Tile t has the columns t * advance + j * apart, for j below the width, that are below n.
  const bool spread_;
  const std::int64_t tiles_, advance_, apart_;
  const bool direct_;  // the sums go straight into c
  const std::byte* a_;
  std::int64_t a_pitch_;
  std::array<std::int32_t, most_rows> corrections_{};
  /// A tile takes one pass over its columns for each few rows.
  struct Pass {
    std::int64_t rows, ahead[2];
  };
  std::array<Pass, most_rows> passes_;
  std::int64_t lead_ = 0;
};

}  // namespace oarlock::backend::cpu
