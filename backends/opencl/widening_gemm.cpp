#include "opencl/widening_gemm.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "base/format.hpp"
#include "opencl/memory.hpp"

namespace oarlock::backend::opencl {
namespace {

// A matrix is its memory, its type, and a place: the offset, and the steps to the next row, column
// and matrix, all in elements. Types are arguments, so that one compilation serves them all.
// The threads of a group stand SIDE by SIDE.
constexpr const char* widening_source = R"(
#define THREADS (SIDE * SIDE)
#define TILE (8 * SIDE)

float load(global const void* data, int type, uint at) {
  if (type == F16) return vload_half(at, (global const half*)data);
  if (type == BF16) return as_float((uint)((global const ushort*)data)[at] << 16);
  return ((global const float*)data)[at];
}

// Eight elements that are `step` apart, with zeros in place of all but the first `count`.
float8 load8(global const void* data, int type, uint at, uint step, uint count) {
  if (step != 1 || count < 8) {
    float each[8];
    for (uint i = 0; i < 8; ++i) each[i] = i < count ? load(data, type, at + i * step) : 0;
    return vload8(0, each);
  }
  if (type == F16) return vload_half8(0, (global const half*)data + at);
  if (type != BF16) return vload8(0, (global const float*)data + at);
  return as_float8(convert_uint8(vload8(0, (global const ushort*)data + at)) << 16);
}

void finish(global void* c, int type, uint at, float product, float beta) {
  const float value = beta == 0 ? product : product + beta * load(c, type, at);
  if (type == F16) {
    vstore_half_rte(value, at, (global half*)c);
  } else if (type == BF16) {
    const uint bits = as_uint(value);
    ((global ushort*)c)[at] = isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  } else {
    ((global float*)c)[at] = value;
  }
}

uint index_of(uint4 place, uint matrix, uint row, uint column) {
  return place.x + row * place.y + column * place.z + matrix * place.w;
}

// The hint stops a CPU's driver from vectorising across threads, which turns loads into gathers.
#define KERNEL \
  kernel __attribute__((reqd_work_group_size(THREADS, 1, 1), vec_type_hint(float8))) void
#define PRODUCT                                                                               \
  global void* c, int c_type, uint4 c_place, global const void* a, int a_type, uint4 a_place, \
  global const void* b, int b_type, uint4 b_place, uint m, uint n, uint k, float alpha, float beta

// Fills `panel`, which is DEPTH by TILE, from a matrix that is k by `columns`, with zeros beyond
// its edges. Neighbouring threads read neighbouring elements.
void stage(local float* panel, global const void* data, int type, uint4 place, uint matrix,
           uint first_row, uint k, uint first_column, uint columns) {
  for (uint i = get_local_id(0); i < DEPTH * TILE; i += THREADS) {
    const uint row = place.z == 1 ? i / TILE : i % DEPTH;
    const uint column = place.z == 1 ? i % TILE : i / DEPTH;
    const bool inside = first_row + row < k && first_column + column < columns;
    const uint at = index_of(place, matrix, first_row + row, first_column + column);
    panel[row * TILE + column] = inside ? load(data, type, at) : 0;
  }
}

// A group makes a tile of c, and each thread 8 by 8 of that.
KERNEL tiles(PRODUCT) {
  local float left[DEPTH * TILE], right[DEPTH * TILE];
  const uint across = (n + TILE - 1) / TILE, down = (m + TILE - 1) / TILE, group = get_group_id(0);
  const uint matrix = group / across / down;
  const uint top = group / across % down * TILE, first = group % across * TILE;
  const uint y = get_local_id(0) / SIDE * 8, x = get_local_id(0) % SIDE * 8;
  float8 sums[8];
  for (uint i = 0; i < 8; ++i) sums[i] = 0;
  for (uint step = 0; step < k; step += DEPTH) {
    stage(left, a, a_type, a_place.xzyw, matrix, step, k, top, m);
    stage(right, b, b_type, b_place, matrix, step, k, first, n);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint d = 0; d < DEPTH; ++d) {
      const float8 row = vload8(0, right + d * TILE + x);
#pragma unroll
      for (uint i = 0; i < 8; ++i) sums[i] += left[d * TILE + y + i] * row;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
#pragma unroll
  for (uint i = 0; i < 8; ++i) {
    float row[8];
    vstore8(alpha * sums[i], 0, row);
    for (uint j = 0; j < 8 && top + y + i < m && first + x + j < n; ++j) {
      finish(c, c_type, index_of(c_place, matrix, top + y + i, first + x + j), row[j], beta);
    }
  }
}

// For few rows, where a tile would be mostly empty. A group makes part of one row of c, and each
// thread loads 8 neighbouring elements of b at a time.
#define PLACE_IN_ROW(width)                                             \
  const uint across = (n + width - 1) / width, group = get_group_id(0); \
  const uint matrix = group / m / across, row = group % m;              \
  const uint first = group / m % across * width;                        \
  const uint own = get_local_id(0), x = own % SIDE, y = own / SIDE

// Where b's columns are contiguous: SIDE elements of c.
KERNEL along_columns(PRODUCT) {
  local float parts[THREADS];
  PLACE_IN_ROW(SIDE);
  float8 sums = 0;
  for (uint step = 8 * x; step < (first + y < n ? k : 0); step += TILE) {
    sums += load8(a, a_type, index_of(a_place, matrix, row, step), a_place.z, k - step) *
            load8(b, b_type, index_of(b_place, matrix, step, first + y), 1, k - step);
  }
  parts[own] = dot(sums.lo + sums.hi, (float4)1);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (x == 0 && first + y < n) {
    float sum = 0;
    for (uint i = 0; i < SIDE; ++i) sum += parts[own + i];
    finish(c, c_type, index_of(c_place, matrix, row, first + y), alpha * sum, beta);
  }
}

// Where b's rows are contiguous: TILE elements of c.
KERNEL along_rows(PRODUCT) {
  local float parts[8 * THREADS];
  PLACE_IN_ROW(TILE);
  const uint column = first + 8 * x;
  float8 sums = 0;
  for (uint step = y; step < (column < n ? k : 0); step += SIDE) {
    sums += load(a, a_type, index_of(a_place, matrix, row, step)) *
            load8(b, b_type, index_of(b_place, matrix, step, column), 1, n - column);
  }
  vstore8(sums, own, parts);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint at = own; at < TILE && first + at < n; at += THREADS) {
    float sum = 0;
    for (uint i = 0; i < SIDE; ++i) sum += parts[TILE * i + at];
    finish(c, c_type, index_of(c_place, matrix, row, first + at), alpha * sum, beta);
  }
}
)";

constexpr std::size_t widest_side = 8, panel_depth = 16;
constexpr std::int64_t few_rows = 4;

/// A matrix as the kernels take it, with any transpose applied.
struct KernelMatrix {
  KernelMatrix(const StoredMatrix& matrix, bool turned)
      : window(window_on(*matrix.memory, matrix.span_bytes())), type(matrix.type) {
    const auto strides = matrix.as_tensor(matrix.transpose != turned).strides;
    place.s[0] = window.offset / matrix.element_bytes;
    place.s[1] = strides[1];
    place.s[2] = strides[2];
    place.s[3] = matrix.batch_stride;
  }

  Window window;
  cl_int type;
  cl_uint4 place{};
};

std::size_t pieces(std::size_t size, std::size_t piece) { return (size + piece - 1) / piece; }

}  // namespace

bool WideningGemm::takes(OarlockDataType c, OarlockDataType a, OarlockDataType b) {
  const auto fits_f32 = [](OarlockDataType type) {
    return type == OARLOCK_F32 || type == OARLOCK_F16 || type == OARLOCK_BF16;
  };
  return fits_f32(c) && fits_f32(a) && fits_f32(b);
}

WideningGemm::Kernels WideningGemm::compile(std::size_t side) const {
  const char* source = widening_source;
  const Owned<cl_program> program(cl.clCreateProgramWithSource(context_, 1U, &source, nullptr));
  const std::string options = base::format("-w -DF16={} -DBF16={} -DSIDE={} -DDEPTH={}",
                                           int{OARLOCK_F16}, int{OARLOCK_BF16}, side, panel_depth);
  const cl_int status =
      cl.clBuildProgram.unchecked(program.get(), 1, &device_, options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    const auto log =
        info<std::string>(cl.clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG);
    throw Error(ErrorCode::vendor,
                base::format("the driver does not compile oarlock's gemm kernels; "
                             "report this:\n{}",
                             log),
                status);
  }
  cl.clBuildProgram.check(status);
  const auto kernel = [&](const char* name) {
    return Owned<cl_kernel>(cl.clCreateKernel(program.get(), name));
  };
  return {kernel("tiles"), kernel("along_columns"), kernel("along_rows"), side};
}

// A kernel may take fewer threads than its device, and says so only once it is compiled.
WideningGemm::Kernels WideningGemm::compile_widest() const {
  const auto& of_device = cl.clGetDeviceInfo;
  std::size_t most = std::min(
      info<std::size_t>(of_device, device_, CL_DEVICE_MAX_WORK_GROUP_SIZE),
      info<std::array<std::size_t, 16>>(of_device, device_, CL_DEVICE_MAX_WORK_ITEM_SIZES)[0]);
  for (std::size_t side = widest_side; side > 1; side /= 2) {
    if (side * side > most) continue;
    Kernels made = compile(side);
    for (const auto* kernel : {&made.tiles, &made.along_columns, &made.along_rows}) {
      most = std::min(most, info<std::size_t>(cl.clGetKernelWorkGroupInfo, kernel->get(), device_,
                                              CL_KERNEL_WORK_GROUP_SIZE));
    }
    if (side * side <= most) return made;
  }
  return compile(1);
}

void WideningGemm::enqueue(cl_command_queue queue, const StoredGemm& gemm) {
  // Few columns are few rows of the transpose, which is the transposes' product, reversed.
  const bool turned = gemm.n <= few_rows && gemm.n < gemm.m;
  const KernelMatrix c(gemm.c, turned), a(turned ? gemm.b : gemm.a, turned),
      b(turned ? gemm.a : gemm.b, turned);
  const cl_uint m = turned ? gemm.n : gemm.m, n = turned ? gemm.m : gemm.n, k = gemm.k;

  const std::lock_guard lock(mutex_);
  if (!kernels_.tiles) kernels_ = compile_widest();
  const std::size_t group_threads = kernels_.side * kernels_.side, tile_side = 8 * kernels_.side;
  cl_kernel kernel = kernels_.tiles.get();
  std::size_t groups = pieces(m, tile_side) * pieces(n, tile_side);
  if (m <= few_rows) {
    const bool columns_are_contiguous = b.place.s[1] == 1;
    kernel = columns_are_contiguous ? kernels_.along_columns.get() : kernels_.along_rows.get();
    groups = m * pieces(n, columns_are_contiguous ? kernels_.side : tile_side);
  }
  cl_uint next = 0;
  const auto pass = [&](const auto&... values) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a cl_mem is passed as a pointer
    (cl.clSetKernelArg(kernel, next++, sizeof values, &values), ...);
  };
  for (const KernelMatrix* side : {&c, &a, &b}) pass(side->window.get(), side->type, side->place);
  pass(m, n, k, static_cast<float>(gemm.alpha), static_cast<float>(gemm.beta));
  const std::size_t threads = gemm.c.count * groups * group_threads;
  cl.clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &threads, &group_threads, 0, nullptr,
                            nullptr);
}

}  // namespace oarlock::backend::opencl
