#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <oarlock/buffer.hpp>
#include <oarlock/feature.hpp>
#include <oarlock/stream.hpp>

namespace oarlock {

/// Row-major, as stored.
struct Matrix {
  View data{};
  std::int64_t rows = 0, columns = 0;
  DataType type = DataType::f32;
  std::int64_t row_stride = 0;  ///< In elements; 0 means dense.
  bool transpose = false;       ///< Use the transpose of what is stored.
  /// How many matrices `data` holds. For a and b it is c's count, or 1 for one that serves all.
  std::int64_t batch = 1;
  /// In elements; 0 means one after another. It may be less than a matrix, as for heads side by
  /// side in each row, so long as no two matrices of c share an element.
  std::int64_t batch_stride = 0;
};

struct GemmOptions {
  double alpha = 1, beta = 0;            ///< For integers, whole numbers that fit in i32.
  bool allow_reduced_precision = false;  ///< TF32, sums in f16, and their like.
  std::string_view label{};              ///< For traces and race reports.
};

/// c = alpha * a * b + beta * c, for each matrix of the batch, as one operation. `c` is not read
/// when beta is 0, nor are `a` and `b` when alpha is 0. `c` must not overlap `a` or `b`. Types that
/// the device lacks are ErrorCode::unsupported at the call. Where the host multiplies, every thread
/// rounds and flushes to zero as the caller did at the call.
OARLOCK_API void gemm(const Stream& stream, Matrix c, Matrix a, Matrix b, GemmOptions options = {},
                      SourceLine where = SourceLine::here());

/// Whether gemm takes these types here; emulated if it widens the inputs first. `a` and `b` may
/// differ, as with f32 activations and bf16 weights. Without allow_reduced_precision no input is
/// rounded, and sums are in f32 or wider (i32 for i8).
[[nodiscard]] OARLOCK_API Support gemm_support(Device device, DataType c, DataType a, DataType b);

/// What multiplies these types here, for people to read: "cuBLAS". Empty if nothing does.
[[nodiscard]] OARLOCK_API std::string gemm_provider(Device device, DataType c, DataType a,
                                                    DataType b);

}  // namespace oarlock
