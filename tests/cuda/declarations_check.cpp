// Compiles only if everything in backends/cuda/declarations.hpp agrees with the toolkit's headers.

#include "cuda/declarations.hpp"  // first, since the toolkit defines some of its names as macros

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cudaTypedefs.h>
#include <nvrtc.h>
#if __has_include(<cudnn.h>)
#include <cudnn.h>
#endif

#include <string_view>

#include "support/same_abi.hpp"

#if CUDNN_MAJOR < 9  // these two are then taken on trust
enum {
  CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED = 4003,
  CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED = 4004
};
#endif

namespace ours = oarlock::backend::cuda;

#define CHECK_CONSTANT(name, value) static_assert((name) == (value), #name);
OARLOCK_CUDA_CONSTANTS(CHECK_CONSTANT)

// NOLINTBEGIN(bugprone-macro-parentheses)
#define COUNTERPART(vendors, our)              \
  template <>                                  \
  struct oarlock::test::Counterpart<vendors> { \
    using type = our;                          \
  };
COUNTERPART(CUuuid, ours::Uuid)
COUNTERPART(CUmemLocation, ours::Location)
COUNTERPART(CUmemAccessDesc, ours::Grant)
COUNTERPART(CUmemAllocationProp, ours::PhysicalMemory)
COUNTERPART(CUDA_MEMCPY2D, ours::StridedCopy)
COUNTERPART(CUmemcpyAttributes, ours::CopyAttributes)
COUNTERPART(cublasHandle_t, void*)
COUNTERPART(cublasLtHandle_t, void*)
COUNTERPART(nvrtcProgram, void*)
#ifdef CUDNN_MAJOR
COUNTERPART(cudnnHandle_t, void*)
#endif

#define SAME_SIZE(Vendors, Ours) \
  static_assert(sizeof(Vendors) == sizeof(ours::Ours) && alignof(Vendors) == alignof(ours::Ours))
#define SAME_FIELD(Vendors, theirs, Ours, mine)                            \
  static_assert(offsetof(Vendors, theirs) == offsetof(ours::Ours, mine) && \
                sizeof(Vendors{}.theirs) == sizeof(ours::Ours{}.mine))
// NOLINTEND(bugprone-macro-parentheses)

// NOLINTBEGIN(bugprone-sizeof-expression,bugprone-macro-parentheses)
SAME_SIZE(CUuuid, Uuid);
SAME_SIZE(CUmemAccessDesc, Grant);
SAME_FIELD(CUmemAccessDesc, location.type, Grant, location.type);
SAME_FIELD(CUmemAccessDesc, location.id, Grant, location.id);
SAME_FIELD(CUmemAccessDesc, flags, Grant, access);
SAME_SIZE(CUmemAllocationProp, PhysicalMemory);
SAME_FIELD(CUmemAllocationProp, type, PhysicalMemory, type);
SAME_FIELD(CUmemAllocationProp, requestedHandleTypes, PhysicalMemory, shareable_as);
SAME_FIELD(CUmemAllocationProp, location, PhysicalMemory, location);
SAME_FIELD(CUmemAllocationProp, win32HandleMetaData, PhysicalMemory, windows_only);
SAME_FIELD(CUmemAllocationProp, allocFlags.gpuDirectRDMACapable, PhysicalMemory, fit_for_rdma);
SAME_SIZE(CUmemcpyAttributes, CopyAttributes);
SAME_FIELD(CUmemcpyAttributes, srcAccessOrder, CopyAttributes, source_order);
SAME_FIELD(CUmemcpyAttributes, srcLocHint, CopyAttributes, source_hint);
SAME_FIELD(CUmemcpyAttributes, dstLocHint, CopyAttributes, destination_hint);
SAME_FIELD(CUmemcpyAttributes, flags, CopyAttributes, flags);
SAME_SIZE(CUDA_MEMCPY2D, StridedCopy);
#define SAME_SIDE(theirs, mine)                                                 \
  SAME_FIELD(CUDA_MEMCPY2D, theirs##XInBytes, StridedCopy, mine.x_bytes);       \
  SAME_FIELD(CUDA_MEMCPY2D, theirs##Y, StridedCopy, mine.y);                    \
  SAME_FIELD(CUDA_MEMCPY2D, theirs##MemoryType, StridedCopy, mine.memory_type); \
  SAME_FIELD(CUDA_MEMCPY2D, theirs##Host, StridedCopy, mine.host);              \
  SAME_FIELD(CUDA_MEMCPY2D, theirs##Device, StridedCopy, mine.device);          \
  SAME_FIELD(CUDA_MEMCPY2D, theirs##Array, StridedCopy, mine.array);            \
  SAME_FIELD(CUDA_MEMCPY2D, theirs##Pitch, StridedCopy, mine.pitch)
SAME_SIDE(src, source);
SAME_SIDE(dst, destination);
SAME_FIELD(CUDA_MEMCPY2D, WidthInBytes, StridedCopy, row_bytes);
SAME_FIELD(CUDA_MEMCPY2D, Height, StridedCopy, rows);
// NOLINTEND(bugprone-sizeof-expression,bugprone-macro-parentheses)

namespace oarlock::backend::cuda {

using test::same_abi;

template <class Pointer>
Pointer c_function(Pointer);
/// The header overloads these two for C++.
using GemmEx = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                  int, const void*, const void*, cudaDataType, int, const void*,
                                  cudaDataType, int, const void*, void*, cudaDataType, int,
                                  cublasComputeType_t, cublasGemmAlgo_t);
GemmEx c_function(GemmEx);
using GemmBatchEx = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int,
                                       int, int, const void*, const void*, cudaDataType, int,
                                       long long, const void*, cudaDataType, int, long long,
                                       const void*, void*, cudaDataType, int, long long, int,
                                       cublasComputeType_t, cublasGemmAlgo_t);
GemmBatchEx c_function(GemmBatchEx);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CHECK_VERSIONED(name, version, parameters) \
  static_assert(same_abi<PFN_##name##_v##version, int(*) parameters>, #name);
#define CHECK_EXPORTED(symbol, parameters) \
  static_assert(same_abi<decltype(c_function(&::symbol)), int(*) parameters>, #symbol);
// NOLINTEND(bugprone-macro-parentheses)

OARLOCK_CUDA_DRIVER(CHECK_VERSIONED)
OARLOCK_CUDA_BASELINES(CHECK_VERSIONED)
OARLOCK_CUBLAS(CHECK_EXPORTED)
OARLOCK_CUBLAS_OPTIONAL(CHECK_EXPORTED)
OARLOCK_CUBLASLT(CHECK_EXPORTED)
OARLOCK_NVRTC(CHECK_EXPORTED)
static_assert(same_abi<PFN_cuGetProcAddress_v12000, GetProcAddress>);
static_assert(same_abi<decltype(&cublasGetStatusName), GetStatusText>);
static_assert(same_abi<decltype(&nvrtcGetErrorString), GetStatusText>);
#ifdef CUDNN_MAJOR
OARLOCK_CUDNN(CHECK_EXPORTED)
static_assert(same_abi<decltype(&cudnnGetErrorString), GetStatusText>);
#endif

// The macro is a cast, which no constant expression may hold, so its text is compared.
#define TEXT_OF(macro) QUOTED(macro)
#define QUOTED(text) #text
static_assert(std::string_view(TEXT_OF(CU_STREAM_PER_THREAD)).ends_with(")0x2)") &&
              per_thread_stream == 2);
static_assert(std::string_view(TEXT_OF(CU_STREAM_LEGACY)).ends_with(")0x1)") && legacy_stream == 1);

}  // namespace oarlock::backend::cuda
