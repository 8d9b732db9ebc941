#include <algorithm>
#include <climits>

#include "base/format.hpp"
#include "base/sizes.hpp"
#include "common/entry.hpp"
#include "common/vendor_support.hpp"
#include "cuda/device.hpp"
#include "cuda/entries.hpp"
#include "cuda/libraries.hpp"
#include "cuda/memory.hpp"
#include "cuda/transfers.hpp"

namespace oarlock::backend::cuda {
namespace {

struct GemmTypes {
  OarlockDataType input, output;
  int vendor_input, vendor_output, compute;
};

constexpr GemmTypes gemm_types[] = {
    {OARLOCK_F32, OARLOCK_F32, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F},
    {OARLOCK_F64, OARLOCK_F64, CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F},
    {OARLOCK_F16, OARLOCK_F16, CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_32F},
    {OARLOCK_F16, OARLOCK_F32, CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F},
    {OARLOCK_BF16, OARLOCK_BF16, CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F},
    {OARLOCK_BF16, OARLOCK_F32, CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F},
    {OARLOCK_I8, OARLOCK_I32, CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I},
};

const GemmTypes* find_types(OarlockDataType c, OarlockDataType a) {
  for (const GemmTypes& types : gemm_types) {
    if (types.input == a && types.output == c) return &types;
  }
  return nullptr;
}

bool describe_gemm(std::int32_t index, OarlockDataType c, OarlockDataType a, OarlockDataType b,
                   OarlockBackendGemmInfo* info) {
  if (a != b || find_types(c, a) == nullptr) return false;
  info->provider = "cuBLAS";
  return computes_in(a, architecture_of(device_at(index)));
}

bool fits_32_bits(const OarlockBackendGemm& gemm) {
  constexpr std::int64_t room_to_align = 16;
  return std::max({gemm.m, gemm.n, gemm.k, gemm.a->row_stride, gemm.b->row_stride,
                   gemm.c->row_stride}) <= INT_MAX - room_to_align;
}

void check_gemm(Device* device, const OarlockBackendGemm* request) {
  const StoredGemm gemm(*request);
  if (find_types(gemm.c.type, gemm.a.type) == nullptr) {
    base::fail(ErrorCode::unsupported,
               "cuBLAS has no gemm from {} to {}; it has f32, f64, f16 and bf16 to themselves, f16 "
               "and bf16 to f32, and i8 to i32",
               name_of(gemm.a.type), name_of(gemm.c.type));
  }
  if (!computes_in(gemm.a.type, device->architecture)) {
    base::fail(ErrorCode::unsupported, "an sm_{} GPU has no {} arithmetic; use f32",
               device->architecture, name_of(gemm.a.type));
  }
  if (!cublas().cublasGemmEx_64 && !fits_32_bits(*request)) {
    base::fail(ErrorCode::unsupported, "a gemm with sizes beyond 2^31 needs cuBLAS 12 or later");
  }
}

/// Alpha or beta, in the type that cuBLAS computes in.
union Scalar {
  Scalar(double value, int compute) : f64(value) {
    if (compute == CUBLAS_COMPUTE_32F) f32 = static_cast<float>(value);
    if (compute == CUBLAS_COMPUTE_32I) i32 = static_cast<std::int32_t>(value);
  }
  double f64;
  float f32;
  std::int32_t i32;
};

/// Sets one mode of a handle, which tasks share and may have changed, and puts it back.
class HandleMode {
 public:
  using Get = decltype(Cublas::cublasGetMathMode);
  using Set = decltype(Cublas::cublasSetMathMode);

  HandleMode(void* handle, const Get& get, const Set& set, int mode) : handle_(handle) {
    get(handle, &previous_);
    if (previous_ == mode) return;
    set(handle, mode);
    restore_ = &set;
  }
  HandleMode(const HandleMode&) = delete;
  HandleMode& operator=(const HandleMode&) = delete;
  ~HandleMode() {
    if (restore_ != nullptr) restore_->unchecked(handle_, previous_);
  }

 private:
  void* handle_;
  const Set* restore_ = nullptr;
  int previous_ = 0;
};

struct Operand {
  const void* data;
  std::int64_t stride;
  int operation;
};

/// cuBLAS needs rows of i8 to start at multiples of four bytes.
bool has_aligned_rows(const StoredMatrix& matrix) {
  return matrix.element_bytes > 1 || (address_of(*matrix.memory) % 4 == 0 &&
                                      matrix.row_stride % 4 == 0 && matrix.batch_stride % 4 == 0);
}

/// A single matrix whose rows are not aligned is first copied to the workspace.
Operand prepare_operand(const Device& device, const OarlockWork* work, CUstream stream,
                        const StoredMatrix& matrix) {
  const int operation = matrix.transpose ? CUBLAS_OP_T : CUBLAS_OP_N;
  if (has_aligned_rows(matrix)) {
    return {to_pointer(address_of(*matrix.memory)), matrix.row_stride, operation};
  }
  const std::uint64_t rows = matrix.rows, columns = matrix.columns, stride = matrix.row_stride;
  const std::uint64_t pitch = base::round_up(columns, 16);
  const OarlockMemory aligned = workspace_of(work, rows * pitch);
  add_copy(device, stream,
           {sizeof(OarlockCopy), &aligned, matrix.memory, columns, rows, pitch, stride});
  return {to_pointer(address_of(aligned)), static_cast<std::int64_t>(pitch), operation};
}

void multiply(const Device& device, const OarlockWork* work, const StoredGemm& gemm, bool wide) {
  const Cublas& api = cublas();
  const GemmTypes& types = *find_types(gemm.c.type, gemm.a.type);
  const bool reduced = gemm.allow_reduced_precision;
  const int compute =
      reduced && types.input == OARLOCK_F32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : types.compute;
  const Scalar alpha(gemm.alpha, types.compute), beta(gemm.beta, types.compute);

  issue(device, work->queue, [&](CUstream stream) {
    void* handle = handle_of(work, "cublas");
    const Operand a = prepare_operand(device, work, stream, gemm.a);
    const Operand b = prepare_operand(device, work, stream, gemm.b);
    void* c = to_pointer(address_of(*gemm.c.memory));
    const HandleMode scalars(handle, api.cublasGetPointerMode_v2, api.cublasSetPointerMode_v2,
                             CUBLAS_POINTER_MODE_HOST);
    const HandleMode math(
        handle, api.cublasGetMathMode, api.cublasSetMathMode,
        reduced ? CUBLAS_DEFAULT_MATH : CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    // cuBLAS is column-major, so it computes the transpose of c from the operands in reverse.
    const auto one = [&](const auto& function) {
      function(handle, b.operation, a.operation, gemm.n, gemm.m, gemm.k, &alpha, b.data,
               types.vendor_input, b.stride, a.data, types.vendor_input, a.stride, &beta, c,
               types.vendor_output, gemm.c.row_stride, compute, CUBLAS_GEMM_DEFAULT);
    };
    const auto all = [&](const auto& function) {
      function(handle, b.operation, a.operation, gemm.n, gemm.m, gemm.k, &alpha, b.data,
               types.vendor_input, b.stride, gemm.b.batch_stride, a.data, types.vendor_input,
               a.stride, gemm.a.batch_stride, &beta, c, types.vendor_output, gemm.c.row_stride,
               gemm.c.batch_stride, gemm.c.count, compute, CUBLAS_GEMM_DEFAULT);
    };
    if (gemm.c.count == 1) {
      wide ? one(api.cublasGemmEx_64) : one(api.cublasGemmEx);
    } else {
      wide ? all(api.cublasGemmStridedBatchedEx_64) : all(api.cublasGemmStridedBatchedEx);
    }
  });
}

void run_gemm(Device* device, const OarlockWork* work, const OarlockBackendGemm* gemm) {
  multiply(*device, work, StoredGemm(*gemm), !fits_32_bits(*gemm));
}

bool run_gemm_batch(Device* device, const OarlockWork* work, const OarlockBackendGemmBatch* batch) {
  const StoredGemm gemm(*batch);
  const bool wide = !fits_32_bits(*batch->first) || batch->count > INT_MAX;
  const bool has_call = wide ? bool(cublas().cublasGemmStridedBatchedEx_64)
                             : bool(cublas().cublasGemmStridedBatchedEx);
  // A shared input would be a batch stride of 0, which the manual forbids.
  if (!has_call || gemm.shares_an_input() || !has_aligned_rows(gemm.a) ||
      !has_aligned_rows(gemm.b)) {
    return false;
  }
  multiply(*device, work, gemm, wide);
  return true;
}

}  // namespace

void add_gemm(OarlockBackend& table) {
  table.describe_gemm = entry<&describe_gemm>;
  table.check_gemm = entry<&check_gemm>;
  table.gemm = entry<&run_gemm>;
  table.gemm_batch = entry<&run_gemm_batch>;
}

}  // namespace oarlock::backend::cuda
