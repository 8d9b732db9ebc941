#pragma once

#include <cstddef>
#include <cstdint>

#include "opencl/loader.hpp"

// What the backend uses of CLBlast, so that building does not need it. tests/opencl checks these
// against its header.
namespace oarlock::backend::opencl {

inline constexpr int clblast_row_major = 101, clblast_plain = 111, clblast_transposed = 112;

template <class Scalar>
using ClblastGemm = int(int layout, int transpose_a, int transpose_b, std::size_t m, std::size_t n,
                        std::size_t k, Scalar alpha, cl_mem a, std::size_t a_offset,
                        std::size_t a_stride, cl_mem b, std::size_t b_offset, std::size_t b_stride,
                        Scalar beta, cl_mem c, std::size_t c_offset, std::size_t c_stride,
                        cl_command_queue* queue, cl_event* event, cl_mem scratch);
template <class Scalar>
using ClblastGemmBatch = int(int layout, int transpose_a, int transpose_b, std::size_t m,
                             std::size_t n, std::size_t k, Scalar alpha, cl_mem a,
                             std::size_t a_offset, std::size_t a_stride, std::size_t a_batch_stride,
                             cl_mem b, std::size_t b_offset, std::size_t b_stride,
                             std::size_t b_batch_stride, Scalar beta, cl_mem c,
                             std::size_t c_offset, std::size_t c_stride, std::size_t c_batch_stride,
                             std::size_t count, cl_command_queue* queue, cl_event* event);
template <class Scalar>
using ClblastGemv = int(int layout, int transpose_a, std::size_t rows, std::size_t columns,
                        Scalar alpha, cl_mem a, std::size_t a_offset, std::size_t a_stride,
                        cl_mem x, std::size_t x_offset, std::size_t x_step, Scalar beta, cl_mem y,
                        std::size_t y_offset, std::size_t y_step, cl_command_queue* queue,
                        cl_event* event);
using ClblastScratchBytes = int(int layout, int transpose_a, int transpose_b, std::size_t m,
                                std::size_t n, std::size_t k, std::size_t a_offset,
                                std::size_t a_stride, std::size_t b_offset, std::size_t b_stride,
                                std::size_t c_offset, std::size_t c_stride, cl_command_queue* queue,
                                std::size_t* bytes);

template <class Scalar>
struct ClblastRoutine {
  CheckedSymbol<&fail_in_opencl, ClblastGemm<Scalar>> gemm;
  CheckedSymbol<&fail_in_opencl, ClblastScratchBytes> scratch_bytes;
  CheckedSymbol<&fail_in_opencl, ClblastGemv<Scalar>> gemv;
  CheckedSymbol<&fail_in_opencl, ClblastGemmBatch<Scalar>> gemm_batch;  ///< May be absent.
};

struct Clblast {
  ClblastRoutine<std::uint16_t> f16{{"CLBlastHgemmWithTempBuffer"},
                                    {"CLBlastHGemmTempBufferSize"},
                                    {"CLBlastHgemv"},
                                    {"CLBlastHgemmStridedBatched"}};
  ClblastRoutine<float> f32{{"CLBlastSgemmWithTempBuffer"},
                            {"CLBlastSGemmTempBufferSize"},
                            {"CLBlastSgemv"},
                            {"CLBlastSgemmStridedBatched"}};
  ClblastRoutine<double> f64{{"CLBlastDgemmWithTempBuffer"},
                             {"CLBlastDGemmTempBufferSize"},
                             {"CLBlastDgemv"},
                             {"CLBlastDgemmStridedBatched"}};
  CheckedSymbol<&fail_in_opencl, int()> CLBlastClearCache{"CLBlastClearCache"};
};

/// Loads it on first use, or throws ErrorCode::not_found. Hold call_mutex around each call.
const Clblast& clblast();

}  // namespace oarlock::backend::opencl
