#pragma once

#include "common/host_product.hpp"
#include "cpu/gemm/processor.hpp"
#include "cpu/gemm/scratch.hpp"

namespace oarlock::backend::cpu {

/// A product of any size, through oarlock's own kernels, on the calling thread. Of the scratch
/// memory it uses `panel`, `rows` and `sums`.
void multiply_in_blocks(const ChosenKernels& kernels, const HostProduct& product,
                        const Scratch& scratch);

/// A part of the product wastes no work if its columns are a multiple of this.
std::int64_t strip_columns(const ChosenKernels& kernels, const HostProduct& product);

}  // namespace oarlock::backend::cpu
