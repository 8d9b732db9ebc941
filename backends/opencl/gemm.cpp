#include <CL/cl_half.h>

#include <climits>
#include <vector>

#include "base/format.hpp"
#include "common/entry.hpp"
#include "common/vendor_support.hpp"
#include "opencl/clblast.hpp"
#include "opencl/device.hpp"
#include "opencl/entries.hpp"
#include "opencl/memory.hpp"

namespace oarlock::backend::opencl {
namespace {

void check_matrix(const Device& device, char name, const StoredMatrix& matrix) {
  if (matrix.memory->host != nullptr || matrix.memory->device != &device) {
    base::fail(ErrorCode::invalid_argument,
               "matrix {} is not in this device's memory; copy it there", name);
  }
  const std::size_t element = matrix.element_bytes;
  if (matrix.memory->offset % element != 0) {
    base::fail(ErrorCode::invalid_argument, "matrix {} must start at a multiple of {} bytes", name,
               element);
  }
  const std::uint64_t elements = matrix.span_elements();
  if (elements > INT_MAX - device.alignment) {
    base::fail(ErrorCode::unsupported,
               "matrix {} spans {} elements, and CLBlast counts them in 32 bits; split the gemm",
               name, elements);
  }
}

void check_gemm(Device* device, const OarlockBackendGemm* gemm) {
  std::vector<OarlockDataType> types{OARLOCK_F32, OARLOCK_F64, OARLOCK_F16};
  std::erase_if(types, [&](OarlockDataType type) { return !device->listed.computes_in(type); });
  require_gemm_type(*gemm, types, "CLBlast");
  const StoredGemm stored(*gemm);
  check_matrix(*device, 'a', stored.a);
  check_matrix(*device, 'b', stored.b);
  check_matrix(*device, 'c', stored.c);
}

struct Operand {
  explicit Operand(const StoredMatrix& matrix)
      : window(window_on(*matrix.memory, matrix.span_bytes())),
        offset(window.offset / matrix.element_bytes),
        stride(matrix.row_stride),
        operation(matrix.transpose ? clblast_transposed : clblast_plain) {}

  Window window;
  std::size_t offset, stride;  // in elements
  int operation;
};

// A result that is one dense vector, as in decoding a token. CLBlast's gemm would first copy the
// whole matrix into padded tiles.
template <class Scalar>
void multiply_vector(const ClblastRoutine<Scalar>& routine, cl_command_queue queue,
                     const OarlockBackendGemm& gemm, Scalar alpha, Scalar beta) {
  const StoredGemm stored(gemm);
  const bool is_row = gemm.m == 1;
  const StoredMatrix& matrix = is_row ? stored.b : stored.a;
  const StoredMatrix& vector = is_row ? stored.a : stored.b;
  const Operand a(matrix), x(vector), y(stored.c);
  if (gemm.beta == 0) {  // gemv reads y even then
    const Scalar zero = 0;
    cl.clEnqueueFillBuffer(queue, y.window.get(), &zero, sizeof zero, y.window.offset,
                           stored.c.span_bytes(), 0, nullptr, nullptr);
  }
  const std::lock_guard lock(clblast().mutex);
  routine.gemv(clblast_row_major, matrix.transpose == is_row ? clblast_plain : clblast_transposed,
               matrix.rows, matrix.columns, alpha, a.window.get(), a.offset, a.stride,
               x.window.get(), x.offset, vector.rows == 1 ? 1 : x.stride, beta, y.window.get(),
               y.offset, 1, &queue, nullptr);
}

template <class Scalar>
void multiply(const ClblastRoutine<Scalar>& routine, cl_command_queue queue,
              const OarlockWork* work, const OarlockBackendGemm& gemm, Scalar alpha, Scalar beta) {
  const StoredGemm stored(gemm);
  if (gemm.m == 1 || (gemm.n == 1 && stored.c.dense())) {
    return multiply_vector(routine, queue, gemm, alpha, beta);
  }
  const Operand a(stored.a), b(stored.b), c(stored.c);
  std::size_t scratch_bytes = 0;
  {
    const std::lock_guard lock(clblast().mutex);
    routine.scratch_bytes(clblast_row_major, a.operation, b.operation, gemm.m, gemm.n, gemm.k,
                          a.offset, a.stride, b.offset, b.stride, c.offset, c.stride, &queue,
                          &scratch_bytes);
  }
  Window scratch;
  if (scratch_bytes != 0) scratch = window_on(workspace_of(work, scratch_bytes), scratch_bytes);
  const std::lock_guard lock(clblast().mutex);
  routine.gemm(clblast_row_major, a.operation, b.operation, gemm.m, gemm.n, gemm.k, alpha,
               a.window.get(), a.offset, a.stride, b.window.get(), b.offset, b.stride, beta,
               c.window.get(), c.offset, c.stride, &queue, nullptr, scratch.get());
}

void run_gemm(Device* device, const OarlockWork* work, const OarlockBackendGemm* gemm) {
  const Clblast& api = clblast();
  device->used_clblast = true;
  issue(*device, work->queue, [&](cl_command_queue queue) {
    if (gemm->a->type == OARLOCK_F64) {
      multiply<double>(api.f64, queue, work, *gemm, gemm->alpha, gemm->beta);
    } else if (gemm->a->type == OARLOCK_F32) {
      multiply<float>(api.f32, queue, work, *gemm, gemm->alpha, gemm->beta);
    } else {
      multiply<std::uint16_t>(api.f16, queue, work, *gemm,
                              cl_half_from_double(gemm->alpha, CL_HALF_RTE),
                              cl_half_from_double(gemm->beta, CL_HALF_RTE));
    }
  });
}

}  // namespace

void add_gemm(OarlockBackend& table) {
  table.check_gemm = entry<&check_gemm>;
  table.gemm = entry<&run_gemm>;
}

}  // namespace oarlock::backend::opencl
