#pragma once

#include "common/host_product.hpp"
#include "cpu/gemm/library.hpp"
#include "cpu/gemm/processor.hpp"
#include "cpu/gemm/scratch.hpp"

namespace oarlock::backend::cpu {

/// How products of one shape and set of types are multiplied: by a library if they are large and it
/// has the kernels, and otherwise by oarlock's own.
class Method {
 public:
  /// `library` may be null. `side` is the lesser of the product's rows and columns.
  Method(const Processor& processor, const GemmLibrary* library, ProductTypes types,
         std::int64_t side, bool rounds_to_nearest);

  /// The whole or a part, on the calling thread. Throws std::bad_alloc.
  void multiply(const HostBatch& batch) const;

  [[nodiscard]] const ChosenKernels& kernels() const { return kernels_; }
  /// Null if the kernels do it all.
  [[nodiscard]] const GemmLibrary* library() const { return library_; }

 private:
  [[nodiscard]] std::int64_t stage_terms(const HostProduct& product) const;
  void multiply_in_stages(const HostProduct& product, const Scratch& scratch) const;
  void multiply_stage(const ChosenKernels& kernels, const HostProduct& stage,
                      const Scratch& scratch) const;
  void multiply_dense_copies(const ChosenKernels& kernels, const HostProduct& stage,
                             const Scratch& scratch) const;

  ChosenKernels kernels_, into_totals_;
  const GemmLibrary* library_ = nullptr;
};

}  // namespace oarlock::backend::cpu
