// Macros that let one source of kernels compile as CUDA C++ and as OpenCL C. A group of threads, or
// lanes, works on each row, or on each head of a row.
#pragma once

#include <oarlock/device.hpp>
#include <string>

namespace examples {

inline constexpr const char* cuda_dialect = R"(
#define KERNEL extern "C" __global__ void
#define FUNCTION __device__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define LANE ((int)threadIdx.x)
#define LANES ((int)blockDim.x)
#define ROW ((int)blockIdx.x)
#define HEAD ((int)blockIdx.y)
#define BARRIER __syncthreads()
#define FLOAT_OF_BITS __uint_as_float
#define BITS_OF_FLOAT __float_as_uint
__device__ inline float LOAD_F16(const unsigned short* from) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(*from));
  return value;
}
__device__ inline void STORE_F16(unsigned short* to, float value) {
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(*to) : "f"(value));
}
)";

inline constexpr const char* opencl_dialect = R"(
#define KERNEL kernel void
#define FUNCTION
#define GLOBAL global
#define LOCAL local
#define SHARED local
#define LANE ((int)get_local_id(0))
#define LANES ((int)get_local_size(0))
#define ROW ((int)get_group_id(0))
#define HEAD ((int)get_group_id(1))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define FLOAT_OF_BITS as_float
#define BITS_OF_FLOAT as_uint
#define LOAD_F16(from) vload_half(0, (global const half*)(from))
#define STORE_F16(to, value) vstore_half_rte(value, 0, (global half*)(to))
)";

inline constexpr const char* lane_helpers = R"(
#define EACH(i, count) for (int i = LANE; i < (count); i += LANES)

FUNCTION float across_lanes(LOCAL float* parts, float mine, int greatest) {
  parts[LANE] = mine;
  BARRIER;
  float all = parts[0];
  for (int i = 1; i < LANES; ++i) all = greatest ? fmax(all, parts[i]) : all + parts[i];
  BARRIER;
  return all;
}
)";

inline std::string dialect_of(oarlock::Device device) {
  return std::string(device.backend() == "cuda" ? cuda_dialect : opencl_dialect) + lane_helpers;
}

}  // namespace examples
