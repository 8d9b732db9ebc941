#include <CL/cl_half.h>

#include <climits>
#include <optional>

#include "base/format.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "common/entry.hpp"
#include "common/vendor_support.hpp"
#include "opencl/clblast.hpp"
#include "opencl/device.hpp"
#include "opencl/entries.hpp"
#include "opencl/memory.hpp"

namespace oarlock::backend::opencl {
namespace {

bool is_clblast_type(const Listed& device, OarlockDataType c, OarlockDataType a,
                     OarlockDataType b) {
  return a == c && b == c && (c == OARLOCK_F32 || c == OARLOCK_F64) && device.computes_in(c);
}

bool describe_gemm(std::int32_t index, OarlockDataType c, OarlockDataType a, OarlockDataType b,
                   OarlockBackendGemmInfo* info) {
  if (is_clblast_type(listed_device(index), c, a, b)) {
    info->provider = "CLBlast";
    return true;
  }
  info->provider = "oarlock's OpenCL kernels";
  info->emulated = 1;
  return WideningGemm::takes(c, a, b);
}

bool fits_32_bits(const Device& device, const StoredMatrix& matrix) {
  return static_cast<std::uint64_t>(matrix.span_elements()) <= INT_MAX - device.alignment;
}

void check_matrix(const Device& device, char name, const StoredMatrix& matrix) {
  if (matrix.memory->host != nullptr || matrix.memory->device != &device) {
    base::fail(ErrorCode::invalid_argument,
               "matrix {} is not in this device's memory; copy it there", name);
  }
  if (matrix.memory->offset % matrix.element_bytes != 0) {
    base::fail(ErrorCode::invalid_argument, "matrix {} must start at a multiple of {} bytes", name,
               matrix.element_bytes);
  }
  if (!fits_32_bits(device, matrix)) {
    base::fail(ErrorCode::unsupported,
               "matrix {} spans {} elements, and the kernels count them in 32 bits; split the gemm",
               name, matrix.span_elements());
  }
}

void check_gemm(Device* device, const OarlockBackendGemm* request) {
  const StoredGemm gemm(*request);
  if (!is_clblast_type(device->listed, gemm.c.type, gemm.a.type, gemm.b.type) &&
      !WideningGemm::takes(gemm.c.type, gemm.a.type, gemm.b.type)) {
    base::fail(ErrorCode::unsupported,
               "this device has no gemm from {} to {}; it has any mix of f32, f16 and bf16{}",
               name_of(gemm.a.type), name_of(gemm.c.type),
               device->listed.computes_in(OARLOCK_F64) ? ", and f64 to itself" : "");
  }
  check_matrix(*device, 'a', gemm.a);
  check_matrix(*device, 'b', gemm.b);
  check_matrix(*device, 'c', gemm.c);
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
                     const StoredGemm& gemm, Scalar alpha, Scalar beta) {
  const bool is_row = gemm.m == 1;
  const StoredMatrix& matrix = is_row ? gemm.b : gemm.a;
  const StoredMatrix& vector = is_row ? gemm.a : gemm.b;
  const Operand a(matrix), x(vector), y(gemm.c);
  if (gemm.beta == 0) {  // gemv reads y even then
    const Scalar zero = 0;
    cl.clEnqueueFillBuffer(queue, y.window.get(), &zero, sizeof zero, y.window.offset,
                           gemm.c.span_bytes(), 0, nullptr, nullptr);
  }
  const std::lock_guard lock(call_mutex);
  routine.gemv(clblast_row_major, matrix.transpose == is_row ? clblast_plain : clblast_transposed,
               matrix.rows, matrix.columns, alpha, a.window.get(), a.offset, a.stride,
               x.window.get(), x.offset, vector.rows == 1 ? 1 : x.stride, beta, y.window.get(),
               y.offset, 1, &queue, nullptr);
}

// CLBlast's batch is sound only while it is small enough for its direct kernel. Its other way
// allocates outside the pool, and ignores the offset and batch stride of a matrix that needs no
// padding. A single product makes the same choice, and at an offset only the direct kernel needs no
// scratch memory.
template <class Scalar>
bool multiply_batch(const ClblastRoutine<Scalar>& routine, cl_command_queue queue,
                    const StoredGemm& gemm, Scalar alpha, Scalar beta) {
  if (!routine.gemm_batch) return false;
  const Operand a(gemm.a), b(gemm.b), c(gemm.c);
  std::size_t scratch_bytes = 0;
  const std::lock_guard lock(call_mutex);
  routine.scratch_bytes(clblast_row_major, a.operation, b.operation, gemm.m, gemm.n, gemm.k, 1,
                        a.stride, 1, b.stride, 1, c.stride, &queue, &scratch_bytes);
  if (scratch_bytes != 0) return false;
  routine.gemm_batch(clblast_row_major, a.operation, b.operation, gemm.m, gemm.n, gemm.k, alpha,
                     a.window.get(), a.offset, a.stride, gemm.a.batch_stride, b.window.get(),
                     b.offset, b.stride, gemm.b.batch_stride, beta, c.window.get(), c.offset,
                     c.stride, gemm.c.batch_stride, gemm.c.count, &queue, nullptr);
  return true;
}

template <class Scalar>
void multiply_matrices(const ClblastRoutine<Scalar>& routine, cl_command_queue queue,
                       const OarlockWork* work, const StoredGemm& gemm, Scalar alpha, Scalar beta) {
  const Operand a(gemm.a), b(gemm.b), c(gemm.c);
  std::size_t scratch_bytes = 0;
  {
    const std::lock_guard lock(call_mutex);
    routine.scratch_bytes(clblast_row_major, a.operation, b.operation, gemm.m, gemm.n, gemm.k,
                          a.offset, a.stride, b.offset, b.stride, c.offset, c.stride, &queue,
                          &scratch_bytes);
  }
  Window scratch;
  if (scratch_bytes != 0) scratch = window_on(workspace_of(work, scratch_bytes), scratch_bytes);
  const std::lock_guard lock(call_mutex);
  routine.gemm(clblast_row_major, a.operation, b.operation, gemm.m, gemm.n, gemm.k, alpha,
               a.window.get(), a.offset, a.stride, b.window.get(), b.offset, b.stride, beta,
               c.window.get(), c.offset, c.stride, &queue, nullptr, scratch.get());
}

/// Declines some batches.
template <class Scalar>
bool call_clblast(Device& device, const ClblastRoutine<Scalar>& routine, const OarlockWork* work,
                  const StoredGemm& gemm, Scalar alpha, Scalar beta) {
  device.used_clblast = true;
  bool taken = true;
  issue(device, work->queue, [&](cl_command_queue queue) {
    if (gemm.c.count > 1) {
      taken = multiply_batch(routine, queue, gemm, alpha, beta);
    } else if (gemm.m == 1 || (gemm.n == 1 && gemm.c.dense())) {
      multiply_vector(routine, queue, gemm, alpha, beta);
    } else {
      multiply_matrices(routine, queue, work, gemm, alpha, beta);
    }
  });
  return taken;
}

/// As call_clblast, or nullopt for what our own kernels should multiply.
std::optional<bool> offer_to_clblast(Device& device, const OarlockWork* work,
                                     const StoredGemm& gemm) {
  const Clblast& api = clblast();
  if (gemm.c.type == OARLOCK_F64) {
    return call_clblast<double>(device, api.f64, work, gemm, gemm.alpha, gemm.beta);
  }
  if (device.too_small_for_clblast) return std::nullopt;
  const auto all_are = [&](OarlockDataType type) {
    return gemm.c.type == type && gemm.a.type == type && gemm.b.type == type;
  };
  if (all_are(OARLOCK_F32)) {
    return call_clblast<float>(device, api.f32, work, gemm, gemm.alpha, gemm.beta);
  }
  // CLBlast is tuned for the device, but sums f16 in f16, and takes its factors in f16 too.
  if (gemm.allow_reduced_precision && all_are(OARLOCK_F16) &&
      device.listed.computes_in(OARLOCK_F16)) {
    const cl_half alpha = cl_half_from_double(gemm.alpha, CL_HALF_RTE),
                  beta = cl_half_from_double(gemm.beta, CL_HALF_RTE);
    if (cl_half_to_float(alpha) == gemm.alpha && cl_half_to_float(beta) == gemm.beta) {
      return call_clblast(device, api.f16, work, gemm, alpha, beta);
    }
  }
  return std::nullopt;
}

bool multiply(Device& device, const OarlockWork* work, const StoredGemm& gemm) {
  try {
    if (const auto taken = offer_to_clblast(device, work, gemm)) return *taken;
  } catch (const Error& error) {
    // Only CLBlast's last kernel writes c, so a refused launch leaves the product to be done.
    const bool group_too_large = error.vendor_code() == CL_INVALID_WORK_GROUP_SIZE ||
                                 error.vendor_code() == CL_INVALID_WORK_ITEM_SIZE;
    if (!group_too_large || gemm.c.type == OARLOCK_F64) throw;
    if (!device.too_small_for_clblast.exchange(true)) {
      base::log(LogLevel::warning,
                "opencl: CLBlast needs larger groups than {} takes, so oarlock's own kernels "
                "multiply instead; CLBlast's tuners can fit it to the device",
                base::quoted(device.listed.get<std::string>(CL_DEVICE_NAME)));
    }
  }
  issue(device, work->queue,
        [&](cl_command_queue queue) { device.widening_gemm.enqueue(queue, gemm); });
  return true;
}

void run_gemm(Device* device, const OarlockWork* work, const OarlockBackendGemm* gemm) {
  multiply(*device, work, StoredGemm(*gemm));
}

bool run_gemm_batch(Device* device, const OarlockWork* work, const OarlockBackendGemmBatch* batch) {
  const StoredGemm gemm(*batch);
  return fits_32_bits(*device, gemm.c) && fits_32_bits(*device, gemm.a) &&
         fits_32_bits(*device, gemm.b) && multiply(*device, work, gemm);
}

}  // namespace

void add_gemm(OarlockBackend& table) {
  table.describe_gemm = entry<&describe_gemm>;
  table.check_gemm = entry<&check_gemm>;
  table.gemm = entry<&run_gemm>;
  table.gemm_batch = entry<&run_gemm_batch>;
}

}  // namespace oarlock::backend::opencl
