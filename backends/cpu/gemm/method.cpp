#include "cpu/gemm/method.hpp"

#include "cpu/gemm/blocking.hpp"

namespace oarlock::backend::cpu {
namespace {

/// The same inputs, summed into `memory` and no more.
HostProduct summed_into(std::byte* memory, HostProduct product) {
  product.c = HostMatrix::row_major(memory, product.types().sum(), product.n);
  product.alpha = 1;
  product.beta = 0;
  return product;
}

/// The matrix itself if its lines follow one another without gaps, or else such a copy.
HostMatrix dense(const HostMatrix& matrix, std::int64_t rows, std::int64_t columns,
                 std::byte* memory) {
  if (!matrix.rows_are_contiguous()) {
    return dense(matrix.transposed(), columns, rows, memory).transposed();
  }
  if (matrix.row_step == columns * matrix.element_bytes) return matrix;
  const HostMatrix copy = HostMatrix::row_major(memory, matrix.type, columns);
  for (std::int64_t row = 0; row < rows; ++row) {
    std::memcpy(copy.at(row, 0), matrix.at(row, 0), copy.row_step);
  }
  return copy;
}

}  // namespace

Method::Method(const Processor& processor, const GemmLibrary* library, ProductTypes types,
               std::int64_t side, bool rounds_to_nearest)
    : kernels_(processor.kernels_for(types, rounds_to_nearest)),
      into_totals_(processor.kernels_for({types.sum(), types.a, types.b}, rounds_to_nearest)) {
  // A library's kernels for narrow types may round to nearest in every mode.
  if (library == nullptr || types.a != types.b || (!rounds_to_nearest && size_of(types.a) == 2)) {
    return;
  }
  const std::optional<std::int64_t> least_side = library->least_side(types.a);
  if (least_side && side >= *least_side) library_ = library;
}

void Method::multiply(const HostBatch& batch) const {
  const HostProduct& first = batch.first;
  const bool one_stage = first.k <= stage_terms(first);
  if (library_ != nullptr && batch.count > 1 && one_stage && first.is_plain() &&
      library_->multiply(batch)) {
    return;
  }
  const Scratch scratch;
  for (std::int64_t index = 0; index < batch.count; ++index) {
    const HostProduct product = batch.from(index, 1).first;
    one_stage ? multiply_stage(kernels_, product, scratch) : multiply_in_stages(product, scratch);
  }
}

std::int64_t Method::stage_terms(const HostProduct& product) const {
  return library_ != nullptr ? usual_longest_sum : longest_sum(product);
}

void Method::multiply_in_stages(const HostProduct& product, const Scratch& scratch) const {
  const std::int64_t rows = even_share(product.m, 1024);
  const auto sum_bytes = static_cast<std::int64_t>(size_of(product.types().sum()));
  const ProductShape most{rows, even_share(product.n, Scratch::large_bytes / sum_bytes / rows, 64),
                          product.k};
  const std::int64_t terms = even_share(product.k, stage_terms(product), 256);
  product.for_each_piece(most, [&](const HostProduct& block) {
    const HostProduct totals = summed_into(scratch.totals(), block);
    totals.for_each_piece({block.m, block.n, terms}, [&](const HostProduct& stage) {
      multiply_stage(into_totals_, stage, scratch);
    });
    finish_product(kernels_.finish, block, totals.c.data, totals.c.row_step);
  });
}

void Method::multiply_stage(const ChosenKernels& kernels, const HostProduct& stage,
                            const Scratch& scratch) const {
  if (library_ == nullptr) return multiply_in_blocks(kernels, stage, scratch);
  if (!stage.is_plain() || !library_->multiply({stage}))
    multiply_dense_copies(kernels, stage, scratch);
}

// Some libraries have their best kernels only for matrices without gaps.
void Method::multiply_dense_copies(const ChosenKernels& kernels, const HostProduct& stage,
                                   const Scratch& scratch) const {
  const std::int64_t lines = Scratch::large_bytes / (stage.k * stage.a.element_bytes);
  const ProductShape most{even_share(stage.m, std::min<std::int64_t>(lines, 1024)),
                          even_share(stage.n, std::min<std::int64_t>(lines, 256), 64), stage.k};
  for (std::int64_t row = 0; row < stage.m; row += most.m) {
    HostProduct strip = stage.piece({row, 0, 0}, {most.m, stage.n, stage.k});
    strip.a = dense(strip.a, strip.m, strip.k, scratch.copy_of_a());
    strip.for_each_piece(most, [&](const HostProduct& block) {
      HostProduct sums = summed_into(scratch.sums(), block);
      sums.b = dense(block.b, block.k, block.n, scratch.copy_of_b());
      if (!library_->multiply({sums})) return multiply_in_blocks(kernels, block, scratch);
      finish_product(kernels.finish, block, sums.c.data, sums.c.row_step);
    });
  }
}

}  // namespace oarlock::backend::cpu
