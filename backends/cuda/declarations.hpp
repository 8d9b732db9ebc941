#pragma once

#include <cstddef>
#include <cstdint>

// What the backend uses of NVIDIA's libraries, so that building needs no toolkit. They are lists so
// that tests/cuda/declarations_check.cpp can compare every item with the toolkit's headers.

struct CUarray_st;
struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUmod_st;
struct CUstream_st;

// X(name, value)
// clang-format off
#define OARLOCK_CUDA_CONSTANTS(X) \
  X(CUDA_SUCCESS, 0) \
  X(CUDA_ERROR_INVALID_VALUE, 1) \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
  X(CUDA_ERROR_NOT_INITIALIZED, 3) \
  X(CUDA_ERROR_STUB_LIBRARY, 34) \
  X(CUDA_ERROR_NO_DEVICE, 100) \
  X(CUDA_ERROR_INVALID_IMAGE, 200) \
  X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209) \
  X(CUDA_ERROR_ECC_UNCORRECTABLE, 214) \
  X(CUDA_ERROR_INVALID_PTX, 218) \
  X(CUDA_ERROR_NVLINK_UNCORRECTABLE, 220) \
  X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222) \
  X(CUDA_ERROR_CONTAINED, 226) \
  X(CUDA_ERROR_INVALID_SOURCE, 300) \
  X(CUDA_ERROR_OPERATING_SYSTEM, 304) \
  X(CUDA_ERROR_NOT_FOUND, 500) \
  X(CUDA_ERROR_NOT_READY, 600) \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700) \
  X(CUDA_ERROR_LAUNCH_TIMEOUT, 702) \
  X(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, 704) \
  X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709) \
  X(CUDA_ERROR_ASSERT, 710) \
  X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712) \
  X(CUDA_ERROR_HARDWARE_STACK_ERROR, 714) \
  X(CUDA_ERROR_ILLEGAL_INSTRUCTION, 715) \
  X(CUDA_ERROR_MISALIGNED_ADDRESS, 716) \
  X(CUDA_ERROR_INVALID_ADDRESS_SPACE, 717) \
  X(CUDA_ERROR_INVALID_PC, 718) \
  X(CUDA_ERROR_LAUNCH_FAILED, 719) \
  X(CUDA_ERROR_TENSOR_MEMORY_LEAK, 721) \
  X(CUDA_ERROR_NOT_PERMITTED, 800) \
  X(CUDA_ERROR_NOT_SUPPORTED, 801) \
  X(CUDA_ERROR_SYSTEM_NOT_READY, 802) \
  X(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803) \
  X(CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, 804) \
  X(CUDA_ERROR_MPS_CLIENT_TERMINATED, 810) \
  X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900) \
  X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906) \
  X(CUDA_ERROR_EXTERNAL_DEVICE, 911) \
  X(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 2) \
  X(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 3) \
  X(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 4) \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5) \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 6) \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 7) \
  X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8) \
  X(CU_DEVICE_ATTRIBUTE_WARP_SIZE, 10) \
  X(CU_DEVICE_ATTRIBUTE_MAX_PITCH, 11) \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X(CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED, 78) \
  X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
  X(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 102) \
  X(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 103) \
  X(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 110) \
  X(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, 113) \
  X(CU_EVENT_BLOCKING_SYNC, 1) \
  X(CU_EVENT_DEFAULT, 0) \
  X(CU_EVENT_DISABLE_TIMING, 2) \
  X(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0) \
  X(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1) \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(CU_GET_PROC_ADDRESS_LEGACY_STREAM, 1) \
  X(CU_JIT_ERROR_LOG_BUFFER, 5) \
  X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6) \
  X(CU_MEMHOSTALLOC_PORTABLE, 1) \
  X(CU_MEMHOSTALLOC_DEVICEMAP, 2) \
  X(CU_MEMHOSTREGISTER_PORTABLE, 1) \
  X(CU_MEMHOSTREGISTER_DEVICEMAP, 2) \
  X(CU_MEMHOSTREGISTER_READ_ONLY, 8) \
  X(CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, 1) \
  X(CU_MEMORYTYPE_HOST, 1) \
  X(CU_MEMORYTYPE_DEVICE, 2) \
  X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3) \
  X(CU_MEM_ALLOCATION_TYPE_PINNED, 1) \
  X(CU_MEM_ALLOC_GRANULARITY_MINIMUM, 0) \
  X(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 1) \
  X(CU_MEM_LOCATION_TYPE_DEVICE, 1) \
  X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
  X(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3) \
  X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8) \
  X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
  X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11) \
  X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12) \
  X(CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
  X(CU_STREAM_CAPTURE_STATUS_NONE, 0) \
  X(CU_STREAM_NON_BLOCKING, 1) \
  X(CUBLAS_ATOMICS_NOT_ALLOWED, 0) \
  X(CUBLAS_COMPUTE_32F, 68) \
  X(CUBLAS_COMPUTE_64F, 70) \
  X(CUBLAS_COMPUTE_32I, 72) \
  X(CUBLAS_COMPUTE_32F_FAST_TF32, 77) \
  X(CUBLAS_DEFAULT_MATH, 0) \
  X(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16) \
  X(CUBLAS_GEMM_DEFAULT, -1) \
  X(CUBLAS_OP_N, 0) \
  X(CUBLAS_OP_T, 1) \
  X(CUBLAS_POINTER_MODE_HOST, 0) \
  X(CUBLAS_STATUS_ALLOC_FAILED, 3) \
  X(CUBLAS_STATUS_ARCH_MISMATCH, 8) \
  X(CUBLAS_STATUS_NOT_SUPPORTED, 15) \
  X(CUDA_R_32F, 0) \
  X(CUDA_R_64F, 1) \
  X(CUDA_R_16F, 2) \
  X(CUDA_R_8I, 3) \
  X(CUDA_R_32I, 10) \
  X(CUDA_R_16BF, 14) \
  X(CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED, 4003) \
  X(CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, 4004) \
  X(MAJOR_VERSION, 0) \
  X(MINOR_VERSION, 1) \
  X(PATCH_LEVEL, 2) \
  X(NVRTC_ERROR_OUT_OF_MEMORY, 1) \
  X(NVRTC_ERROR_INVALID_OPTION, 5) \
  X(NVRTC_ERROR_COMPILATION, 6)

// X(name, version, parameters). The version selects the signature from cuGetProcAddress_v2. Every
// function returns a status, and every enumeration is an int.
#define OARLOCK_CUDA_DRIVER(X) \
  X(cuInit, 2000, (unsigned flags)) \
  X(cuDriverGetVersion, 2020, (int* version)) \
  X(cuGetErrorName, 6000, (int status, const char** name)) \
  X(cuGetErrorString, 6000, (int status, const char** text)) \
  X(cuDeviceGetCount, 2000, (int* count)) \
  X(cuDeviceGet, 2000, (CUdevice*, int ordinal)) \
  X(cuDeviceGetName, 2000, (char* name, int capacity, CUdevice)) \
  X(cuDeviceGetUuid, 11040, (Uuid*, CUdevice)) \
  X(cuDeviceGetPCIBusId, 4010, (char* text, int capacity, CUdevice)) \
  X(cuDeviceTotalMem, 3020, (std::size_t* bytes, CUdevice)) \
  X(cuDeviceGetAttribute, 2000, (int* value, int attribute, CUdevice)) \
  X(cuDeviceCanAccessPeer, 4000, (int* can, CUdevice, CUdevice peer)) \
  X(cuDevicePrimaryCtxRetain, 7000, (CUcontext*, CUdevice)) \
  X(cuDevicePrimaryCtxRelease, 11000, (CUdevice)) \
  X(cuCtxGetCurrent, 4000, (CUcontext*)) \
  X(cuCtxSetCurrent, 4000, (CUcontext)) \
  X(cuCtxEnablePeerAccess, 4000, (CUcontext peer, unsigned flags)) \
  X(cuCtxGetStreamPriorityRange, 5050, (int* least, int* greatest)) \
  X(cuThreadExchangeStreamCaptureMode, 10010, (int* mode)) \
  X(cuMemGetInfo, 3020, (std::size_t* free, std::size_t* total)) \
  X(cuMemAlloc, 3020, (CUdeviceptr*, std::size_t bytes)) \
  X(cuMemFree, 3020, (CUdeviceptr)) \
  X(cuMemGetAddressRange, 3020, (CUdeviceptr* start, std::size_t* bytes, CUdeviceptr)) \
  X(cuMemHostAlloc, 2020, (void**, std::size_t bytes, unsigned flags)) \
  X(cuMemFreeHost, 2000, (void*)) \
  X(cuMemHostRegister, 6050, (void*, std::size_t bytes, unsigned flags)) \
  X(cuMemHostUnregister, 4000, (void*)) \
  X(cuPointerGetAttributes, 7000, (unsigned count, int* attributes, void** values, CUdeviceptr)) \
  X(cuMemGetAllocationGranularity, 10020, (std::size_t* bytes, const PhysicalMemory*, int kind)) \
  X(cuMemAddressReserve, 10020, (CUdeviceptr*, std::size_t bytes, std::size_t alignment, \
    CUdeviceptr hint, Flags)) \
  X(cuMemAddressFree, 10020, (CUdeviceptr, std::size_t bytes)) \
  X(cuMemCreate, 10020, (PhysicalHandle*, std::size_t bytes, const PhysicalMemory*, Flags)) \
  X(cuMemRelease, 10020, (PhysicalHandle)) \
  X(cuMemMap, 10020, (CUdeviceptr, std::size_t bytes, std::size_t offset, PhysicalHandle, Flags)) \
  X(cuMemUnmap, 10020, (CUdeviceptr, std::size_t bytes)) \
  X(cuMemSetAccess, 10020, (CUdeviceptr, std::size_t bytes, const Grant*, std::size_t count)) \
  X(cuMemExportToShareableHandle, 10020, (void* descriptor, PhysicalHandle, int type, Flags)) \
  X(cuMemImportFromShareableHandle, 10020, (PhysicalHandle*, void* descriptor, int type)) \
  X(cuMemcpyHtoDAsync, 3020, (CUdeviceptr to, const void* from, std::size_t bytes, CUstream)) \
  X(cuMemcpyDtoHAsync, 3020, (void* to, CUdeviceptr from, std::size_t bytes, CUstream)) \
  X(cuMemcpyDtoDAsync, 3020, (CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream)) \
  X(cuMemcpyPeerAsync, 4000, (CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, \
    std::size_t bytes, CUstream)) \
  X(cuMemcpy2DAsync, 3020, (const StridedCopy*, CUstream)) \
  X(cuMemcpyBatchAsync, 12080, (CUdeviceptr* to, CUdeviceptr* from, std::size_t* bytes, \
    std::size_t count, CopyAttributes*, std::size_t* first_copies, std::size_t attribute_count, \
    std::size_t* failed_copy, CUstream)) \
  X(cuMemsetD8Async, 3020, (CUdeviceptr, unsigned char, std::size_t count, CUstream)) \
  X(cuMemsetD16Async, 3020, (CUdeviceptr, unsigned short, std::size_t count, CUstream)) \
  X(cuMemsetD32Async, 3020, (CUdeviceptr, unsigned, std::size_t count, CUstream)) \
  X(cuMemsetD2D8Async, 3020, (CUdeviceptr, std::size_t pitch, unsigned char, std::size_t width, \
    std::size_t rows, CUstream)) \
  X(cuMemsetD2D32Async, 3020, (CUdeviceptr, std::size_t pitch, unsigned, std::size_t width, \
    std::size_t rows, CUstream)) \
  X(cuStreamCreateWithPriority, 5050, (CUstream*, unsigned flags, int priority)) \
  X(cuStreamDestroy, 4000, (CUstream)) \
  X(cuStreamGetCtx, 9020, (CUstream, CUcontext*)) \
  X(cuStreamIsCapturing, 10000, (CUstream, int* status)) \
  X(cuStreamSynchronize, 2000, (CUstream)) \
  X(cuStreamWaitEvent, 3020, (CUstream, CUevent, unsigned flags)) \
  X(cuStreamBeginCapture, 10010, (CUstream, int mode)) \
  X(cuStreamEndCapture, 10000, (CUstream, CUgraph*)) \
  X(cuGraphInstantiateWithFlags, 11040, (CUgraphExec*, CUgraph, Flags)) \
  X(cuGraphUpload, 11010, (CUgraphExec, CUstream)) \
  X(cuGraphLaunch, 10000, (CUgraphExec, CUstream)) \
  X(cuGraphDestroy, 10000, (CUgraph)) \
  X(cuGraphExecDestroy, 10000, (CUgraphExec)) \
  X(cuEventCreate, 2000, (CUevent*, unsigned flags)) \
  X(cuEventDestroy, 4000, (CUevent)) \
  X(cuEventRecord, 2000, (CUevent, CUstream)) \
  X(cuEventQuery, 2000, (CUevent)) \
  X(cuEventSynchronize, 2000, (CUevent)) \
  X(cuEventElapsedTime, 2000, (float* milliseconds, CUevent start, CUevent end)) \
  X(cuModuleLoadDataEx, 2010, (CUmodule*, const void* image, unsigned count, int* options, \
    void** values)) \
  X(cuModuleUnload, 2000, (CUmodule)) \
  X(cuModuleGetFunction, 2000, (CUfunction*, CUmodule, const char* name)) \
  X(cuFuncGetAttribute, 2020, (int* value, int attribute, CUfunction)) \
  X(cuFuncSetAttribute, 9000, (CUfunction, int attribute, int value)) \
  X(cuFuncGetParamInfo, 12040, (CUfunction, std::size_t index, std::size_t* offset, \
    std::size_t* bytes)) \
  X(cuLaunchKernel, 4000, (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, unsigned shared_bytes, CUstream, void** arguments, void** extra))

// Used only by the benchmarks, as what oarlock is measured against.
#define OARLOCK_CUDA_BASELINES(X) \
  X(cuMemAllocAsync, 11020, (CUdeviceptr*, std::size_t bytes, CUstream)) \
  X(cuMemFreeAsync, 11020, (CUdeviceptr, CUstream)) \
  X(cuMemcpyHtoD, 3020, (CUdeviceptr to, const void* from, std::size_t bytes))

#define OARLOCK_CUBLAS_GEMM(Size) \
  (void* handle, int transpose_a, int transpose_b, Size m, Size n, Size k, const void* alpha, \
   const void* a, int a_type, Size a_stride, const void* b, int b_type, Size b_stride, \
   const void* beta, void* c, int c_type, Size c_stride, int compute_type, int algorithm)

#define OARLOCK_CUBLAS_GEMM_BATCH(Size) \
  (void* handle, int transpose_a, int transpose_b, Size m, Size n, Size k, const void* alpha, \
   const void* a, int a_type, Size a_stride, long long a_batch_stride, \
   const void* b, int b_type, Size b_stride, long long b_batch_stride, const void* beta, \
   void* c, int c_type, Size c_stride, long long c_batch_stride, Size count, int compute_type, \
   int algorithm)

// X(symbol, parameters), for this list and the rest.
#define OARLOCK_CUBLAS(X) \
  X(cublasGetProperty, (int property, int* value)) \
  X(cublasCreate_v2, (void** handle)) \
  X(cublasDestroy_v2, (void* handle)) \
  X(cublasGetStream_v2, (void* handle, CUstream*)) \
  X(cublasSetStream_v2, (void* handle, CUstream)) \
  X(cublasSetWorkspace_v2, (void* handle, void* workspace, std::size_t bytes)) \
  X(cublasGetMathMode, (void* handle, int* mode)) \
  X(cublasSetMathMode, (void* handle, int mode)) \
  X(cublasGetPointerMode_v2, (void* handle, int* mode)) \
  X(cublasSetPointerMode_v2, (void* handle, int mode)) \
  X(cublasGemmEx, OARLOCK_CUBLAS_GEMM(int))

// The _64 forms came with cuBLAS 12.
#define OARLOCK_CUBLAS_OPTIONAL(X) \
  X(cublasSetAtomicsMode, (void* handle, int mode)) \
  X(cublasSetSmCountTarget, (void* handle, int count)) \
  X(cublasGemmEx_64, OARLOCK_CUBLAS_GEMM(std::int64_t)) \
  X(cublasGemmStridedBatchedEx, OARLOCK_CUBLAS_GEMM_BATCH(int)) \
  X(cublasGemmStridedBatchedEx_64, OARLOCK_CUBLAS_GEMM_BATCH(std::int64_t))

#define OARLOCK_CUBLASLT(X) \
  X(cublasLtGetProperty, (int property, int* value)) \
  X(cublasLtCreate, (void** handle)) \
  X(cublasLtDestroy, (void* handle))

#define OARLOCK_CUDNN(X) \
  X(cudnnGetProperty, (int property, int* value)) \
  X(cudnnCreate, (void** handle)) \
  X(cudnnDestroy, (void* handle)) \
  X(cudnnSetStream, (void* handle, CUstream))

#define OARLOCK_NVRTC(X) \
  X(nvrtcVersion, (int* major, int* minor)) \
  X(nvrtcGetNumSupportedArchs, (int* count)) \
  X(nvrtcGetSupportedArchs, (int* architectures)) \
  X(nvrtcCreateProgram, (void** program, const char* source, const char* name, int header_count, \
    const char* const* headers, const char* const* header_names)) \
  X(nvrtcDestroyProgram, (void** program)) \
  X(nvrtcCompileProgram, (void* program, int flag_count, const char* const* flags)) \
  X(nvrtcGetProgramLogSize, (void* program, std::size_t* bytes)) \
  X(nvrtcGetProgramLog, (void* program, char* log)) \
  X(nvrtcGetCUBINSize, (void* program, std::size_t* bytes)) \
  X(nvrtcGetCUBIN, (void* program, char* cubin)) \
  X(nvrtcGetPTXSize, (void* program, std::size_t* bytes)) \
  X(nvrtcGetPTX, (void* program, char* ptx))

// clang-format on

namespace oarlock::backend::cuda {

#define OARLOCK_CUDA_DEFINE_CONSTANT(name, value) inline constexpr int name = (value);
OARLOCK_CUDA_CONSTANTS(OARLOCK_CUDA_DEFINE_CONSTANT)

using CUcontext = CUctx_st*;
using CUevent = CUevent_st*;
using CUfunction = CUfunc_st*;
using CUgraph = CUgraph_st*;
using CUgraphExec = CUgraphExec_st*;
using CUmodule = CUmod_st*;
using CUstream = CUstream_st*;
using CUdevice = int;
using CUdeviceptr = unsigned long long;
using PhysicalHandle = unsigned long long;
using Flags = unsigned long long;

/// The legacy stream's other handle, beside null.
inline constexpr std::uintptr_t legacy_stream = 1;
/// The handle that names a different stream on each thread.
inline constexpr std::uintptr_t per_thread_stream = 2;

struct Uuid {
  unsigned char bytes[16];
};

struct Location {
  int type, id;
};

struct Grant {
  Location location;
  int access;
};

struct PhysicalMemory {
  int type, shareable_as;
  Location location;
  void* windows_only;
  unsigned char compression, fit_for_rdma, other_flags[6];
};

struct CopyAttributes {
  int source_order;
  Location source_hint, destination_hint;
  unsigned flags;
};

struct StridedSide {
  std::size_t x_bytes, y;
  int memory_type;
  void* host;
  CUdeviceptr device;
  CUarray_st* array;
  std::size_t pitch;
};

struct StridedCopy {
  StridedSide source, destination;
  std::size_t row_bytes, rows;
};

using GetProcAddress = int (*)(const char* name, void** function, int version, std::uint64_t flags,
                               int* found);
/// The one that returns no status: cublasGetStatusName, cudnnGetErrorString, nvrtcGetErrorString.
using GetStatusText = const char* (*)(int status);

}  // namespace oarlock::backend::cuda
