#pragma once

#include <oarlock/cpu.hpp>

#include "common/host_product.hpp"
#include "cpu/gemm/kernels/kernels.hpp"

namespace oarlock::backend::cpu {

/// The kernels for one product. `a` and `b` differ only in the stored type.
struct ChosenKernels {
  const Kernels *a, *b;
  Finish finish;
  bool widens;  ///< For lack of instructions for the stored type.
};

/// What a processor offers gemm.
struct Processor {
  static const Processor& host();
  explicit Processor(const oarlock::cpu::Topology& machine);

  /// The instructions for bf16 always round to nearest, so another mode does without them.
  [[nodiscard]] ChosenKernels kernels_for(ProductTypes types, bool rounds_to_nearest) const;

  const KernelSet* kernels = &baseline_kernels;
  const Kernels *bf16_pairs = nullptr, *i8_quads = nullptr;
  Finish finish_pairs = nullptr;
};

/// c = alpha * sums + beta * c. The rows of `sums` are contiguous, and those of c need not be.
void finish_product(Finish finish, const HostProduct& product, const std::byte* sums,
                    std::int64_t sums_pitch);

}  // namespace oarlock::backend::cpu
