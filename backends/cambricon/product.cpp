#include "cambricon/product.hpp"

#include <algorithm>

#include "base/format.hpp"
#include "cambricon/libraries.hpp"

namespace oarlock::backend::cambricon {

MatMul::MatMul() {
  const base::DynamicLibrary& file = handle_library("cnnl").file;
  bind(file);
  const auto either = [&](auto& older, const auto& newer) {
    older.prefer(newer);
    if (!older) older.bind(file, Need::required);
  };
  either(cnnlMatMulDescCreate, cnnlCreateMatMulDescriptor);
  either(cnnlMatMulDescDestroy, cnnlDestroyMatMulDescriptor);
  either(cnnlMatMulAlgoCreate, cnnlCreateMatMulAlgo);
  either(cnnlMatMulAlgoDestroy, cnnlDestroyMatMulAlgo);
  either(cnnlGetBatchMatMulAlgoHeuristic, cnnlGetBatchMatMulExAlgoHeuristic);
  either(cnnlGetBatchMatMulHeuristicResult, cnnlGetBatchMatMulExHeuristicResult);
  either(cnnlBatchMatMulBCast_v2, cnnlBatchMatMulEx);
  if (!cnnlSetTensorDescriptorEx_v2) cnnlSetTensorDescriptorEx.bind(file, Need::required);
}

const MatMul& cnnl() {
  static const MatMul functions;
  return functions;
}

Owned make_owned(const Symbol<int(void**)>& create, const Symbol<int(void*)>& destroy) {
  void* made = nullptr;
  library_must(create, &made);
  return {made, destroy.function};
}

Product::Product(void* handle, const StoredGemm& gemm)
    : handle_(handle),
      gemm_(gemm),
      strided_(!gemm.dense()),
      batched_(strided_ || gemm.c.count > 1),
      a_(make_tensor(gemm.a)),
      b_(make_tensor(gemm.b)),
      c_(make_tensor(gemm.c)),
      operation_(make_owned(cnnl().cnnlMatMulDescCreate, cnnl().cnnlMatMulDescDestroy)),
      algorithm_(make_owned(cnnl().cnnlMatMulAlgoCreate, cnnl().cnnlMatMulAlgoDestroy)) {
  set(matmul::compute_type, float_type);
  // The compute type alone is not known to widen the sums.
  if (gemm.c.type != OARLOCK_F32 && cnnl().cnnlSetTensorDescriptorOnchipDataType) {
    library_must(cnnl().cnnlSetTensorDescriptorOnchipDataType, c_.get(), float_type);
  }
  set(matmul::allow_tf32, gemm.allow_reduced_precision);  // which is on by default
  set(matmul::use_beta, static_cast<float>(gemm.beta) != 0);
  if (strided_) {
    set(matmul::use_strides, 1);
  } else {
    set(matmul::transpose_a, gemm.a.transpose);
    set(matmul::transpose_b, gemm.b.transpose);
  }
  choose_algorithm();
}

// With strides on, CNNL ignores the transpose attributes, so a transpose is a swap of strides.
Owned Product::make_tensor(const StoredMatrix& matrix) const {
  Owned tensor = make_owned(cnnl().cnnlCreateTensorDescriptor, cnnl().cnnlDestroyTensorDescriptor);
  const StoredMatrix::Tensor axes = matrix.as_tensor(strided_ && matrix.transpose);
  const int element = matrix.type == OARLOCK_F32   ? float_type
                      : matrix.type == OARLOCK_F16 ? half_type
                                                   : bfloat16_type;
  const auto describe =
      [&]<class Size>(const Symbol<int(void*, int, int, int, const Size*, const Size*)>& call) {
        Size shape[3], strides[3];
        std::ranges::copy(axes.shape, shape);
        std::ranges::copy(axes.strides, strides);
        const int skipped = batched_ ? 0 : 1;
        library_must(call, tensor.get(), array_layout, element, 3 - skipped, shape + skipped,
                     strides + skipped);
      };
  if (cnnl().cnnlSetTensorDescriptorEx_v2) {
    describe(cnnl().cnnlSetTensorDescriptorEx_v2);
  } else {
    describe(cnnl().cnnlSetTensorDescriptorEx);
  }
  return tensor;
}

void Product::set(int attribute, std::int32_t value) const {
  library_must(cnnl().cnnlSetMatMulDescAttr, operation_.get(), attribute, &value, sizeof(value));
}

void Product::choose_algorithm() {
  const Owned result =
      make_owned(cnnl().cnnlCreateMatMulHeuristicResult, cnnl().cnnlDestroyMatMulHeuristicResult);
  void* results[] = {result.get()};
  int found = 0;
  if (batched_) {
    library_must(cnnl().cnnlGetBatchMatMulAlgoHeuristic, handle_, operation_.get(), a_.get(),
                 b_.get(), c_.get(), nullptr, 1, results, &found);
  } else {
    library_must(cnnl().cnnlGetMatMulAlgoHeuristic, handle_, operation_.get(), a_.get(), b_.get(),
                 c_.get(), c_.get(), nullptr, 1, results, &found);
  }
  if (found == 0) base::fail(ErrorCode::unsupported, "CNNL has no algorithm for this product");
  library_must(
      batched_ ? cnnl().cnnlGetBatchMatMulHeuristicResult : cnnl().cnnlGetMatMulHeuristicResult,
      result.get(), algorithm_.get(), &workspace_bytes_);
}

void Product::launch(void* workspace) const {
  const auto alpha = static_cast<float>(gemm_.alpha), beta = static_cast<float>(gemm_.beta);
  void *a = pointer_to(gemm_.a.memory), *b = pointer_to(gemm_.b.memory),
       *c = pointer_to(gemm_.c.memory);
  if (batched_) {
    library_must(cnnl().cnnlBatchMatMulBCast_v2, handle_, operation_.get(), algorithm_.get(),
                 &alpha, a_.get(), a, b_.get(), b, &beta, c_.get(), c, workspace, workspace_bytes_);
  } else {
    library_must(cnnl().cnnlMatMul_v2, handle_, operation_.get(), algorithm_.get(), &alpha,
                 a_.get(), a, b_.get(), b, &beta, c_.get(), c, workspace, workspace_bytes_,
                 c_.get(), c);
  }
}

}  // namespace oarlock::backend::cambricon
