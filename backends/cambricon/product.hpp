#pragma once

#include <cstddef>
#include <memory>

#include "cambricon/abi.hpp"
#include "common/symbols.hpp"
#include "common/vendor_support.hpp"

namespace oarlock::backend::cambricon {

/// Under CNNL 1's names, whichever release is loaded.
struct MatMul {
  OARLOCK_SYMBOLS(OARLOCK_CNNL_MATMUL_FUNCTIONS)

  MatMul();
};

/// Loads CNNL on first use, or throws with the remedy.
const MatMul& cnnl();

using Owned = std::unique_ptr<void, int (*)(void*)>;

Owned make_owned(const Symbol<int(void**)>& create, const Symbol<int(void*)>& destroy);

/// One call of CNNL, for a product or a batch. Unless all three sides are dense, beta must be 0.
class Product {
 public:
  Product(void* handle, const StoredGemm& gemm);

  [[nodiscard]] std::size_t workspace_bytes() const { return workspace_bytes_; }
  void launch(void* workspace) const;

 private:
  [[nodiscard]] Owned make_tensor(const StoredMatrix& matrix) const;
  void set(int attribute, std::int32_t value) const;
  void choose_algorithm();

  void* handle_;
  StoredGemm gemm_;
  bool strided_;
  bool batched_;  // only the batched call is known to follow strides
  Owned a_, b_, c_, operation_, algorithm_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace oarlock::backend::cambricon
