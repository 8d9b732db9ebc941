#pragma once

#include "common/host_product.hpp"
#include "cpu/gemm/processor.hpp"
#include "cpu/gemm/scratch.hpp"

namespace oarlock::backend::cpu {

/// A product of up to longest_sum terms, through oarlock's own kernels, on the calling thread. Of
/// the scratch memory it uses `panel`, `rows` and `sums`.
void multiply_in_blocks(const ChosenKernels& kernels, const HostProduct& product,
                        const Scratch& scratch);

/// A running sum in f32 loses more of each term the longer it gets. So a product with more terms
/// than this goes in stages, whose sums are then added up.
inline constexpr std::int64_t usual_longest_sum = 4096;
/// The same, for multiply_in_blocks on this product.
std::int64_t longest_sum(const HostProduct& product);

/// A part of the product wastes no work if its columns are a multiple of this.
std::int64_t strip_columns(const ChosenKernels& kernels, const HostProduct& product);

}  // namespace oarlock::backend::cpu
