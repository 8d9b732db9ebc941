#pragma once

#include <cstddef>
#include <cstdint>

// The part of CNRT 6, CNDrv 2, CNNL and mluOp that we call. Every enum is an int, and every handle
// a void*, except that CNDrv's addresses and physical memory are 64-bit numbers.
namespace oarlock::backend::cambricon {

inline constexpr int not_ready = 1, busy = 632014, no_memory = 100100, driver_failed = 632015;
inline constexpr int invalid_value = 100006;

inline constexpr int host_to_device = 0, device_to_device = 1, device_to_host = 2;
inline constexpr unsigned untimed_notifier = 4;
inline constexpr int not_capturing = 0, relaxed_capture = 2;

namespace attribute {
inline constexpr int capability_major = 0x01, capability_minor = 0x02;
inline constexpr int fp16 = 0x04, bf16 = 0x07;
inline constexpr int priorities = 0x103;
inline constexpr int clusters = 0x205, cores_per_cluster = 0x206, isa = 0x20a;
inline constexpr int descriptors = 0x30c;
inline constexpr int memory_megabytes = 0x405;
}  // namespace attribute

/// Larger than any release's; all start with the name.
struct alignas(8) DeviceProperties {
  char name[256];
  char rest[3840];
};

inline constexpr int default_allocation = 1, device_location = 1, read_and_write = 0;
inline constexpr int minimum_granularity = 0, cache_reads_and_writes = 3;
inline constexpr int posix_descriptor = 1;

struct Location {
  int type;
  std::uint32_t id;
};

struct PhysicalProperties {
  int type, export_type;
  Location location;
  std::uint8_t compression, security;
};

struct AccessDescription {
  Location location;
  int access, cache_type, cache_pinned;
};

inline constexpr int array_layout = 4, half_type = 1, float_type = 2, bfloat16_type = 17;

namespace matmul {
inline constexpr int compute_type = 0, transpose_a = 3, transpose_b = 4;
inline constexpr int allow_tf32 = 10, use_beta = 11, use_strides = 13;
}  // namespace matmul

}  // namespace oarlock::backend::cambricon

// clang-format off
#define OARLOCK_CNRT_FUNCTIONS(X) \
  X(cnrtGetLibVersion, required, int(int*, int*, int*)) \
  X(cnrtDriverGetVersion, optional, int(int*, int*, int*)) \
  X(cnrtGetErrorName, optional, const char*(int)) \
  X(cnrtGetErrorStr, required, const char*(int)) \
  X(cnrtGetLastError, required, int()) \
  X(cnrtGetDeviceCount, required, int(unsigned*)) \
  X(cnrtGetDevice, required, int(int*)) \
  X(cnrtSetDevice, required, int(int)) \
  X(cnrtDeviceGetAttribute, required, int(int*, int, int)) \
  X(cnrtGetDeviceProperties, optional, int(void*, int)) \
  X(cnrtGetDeviceProperties_V2, optional, int(void*, int)) \
  X(cnrtGetDeviceProperties_V3, optional, int(void*, int)) \
  X(cnrtDeviceGetPCIBusId, optional, int(char*, int, int)) \
  X(cnrtMemGetInfo, required, int(size_t*, size_t*)) \
  X(cnrtMalloc, required, int(void**, size_t)) \
  X(cnrtFree, required, int(void*)) \
  X(cnrtHostMalloc, required, int(void**, size_t)) \
  X(cnrtFreeHost, required, int(void*)) \
  X(cnrtMemcpy, required, int(void*, const void*, size_t, int)) \
  X(cnrtMemcpyAsync, optional, int(void*, const void*, size_t, void*, int)) \
  X(cnrtMemcpyAsync_V2, optional, int(void*, const void*, size_t, void*, int)) \
  X(cnrtMemcpyAsync_V3, optional, int(void*, const void*, size_t, void*, int)) \
  X(cnrtMemcpy2DAsync, optional, \
    int(void*, size_t, const void*, size_t, size_t, size_t, int, void*)) \
  X(cnrtMemset, required, int(void*, int, size_t)) \
  X(cnrtMemsetAsync, optional, int(void*, int, size_t, void*)) \
  X(cnrtGetPeerAccessibility, optional, int(unsigned*, int, int)) \
  X(cnrtMemcpyPeer, optional, int(void*, int, const void*, int, size_t)) \
  X(cnrtMemcpyPeerAsync, optional, int(void*, int, const void*, int, size_t, void*)) \
  X(cnrtQueueCreate, required, int(void**)) \
  X(cnrtQueueCreateWithPriority, optional, int(void**, unsigned, int)) \
  X(cnrtDeviceGetQueuePriorityRange, optional, int(int*, int*)) \
  X(cnrtQueueDestroy, required, int(void*)) \
  X(cnrtQueueSync, required, int(void*)) \
  X(cnrtQueueIsCapturing, optional, int(void*, int*)) \
  X(cnrtQueueBeginCapture, optional, int(void*, int)) \
  X(cnrtQueueEndCapture, optional, int(void*, void**)) \
  X(cnrtTaskTopoInstantiate, optional, int(void**, void*, void**, char*, size_t)) \
  X(cnrtTaskTopoDestroy, optional, int(void*)) \
  X(cnrtTaskTopoEntityInvoke, optional, int(void*, void*)) \
  X(cnrtTaskTopoEntityDestroy, optional, int(void*)) \
  X(cnrtQueueWaitNotifier, required, int(void*, void*, unsigned)) \
  X(cnrtNotifierCreate, required, int(void**)) \
  X(cnrtNotifierCreateWithFlags, optional, int(void**, unsigned)) \
  X(cnrtNotifierDestroy, required, int(void*)) \
  X(cnrtPlaceNotifier, required, int(void*, void*)) \
  X(cnrtQueryNotifier, required, int(void*)) \
  X(cnrtWaitNotifier, required, int(void*)) \
  X(cnrtNotifierElapsedTime, optional, int(void*, void*, float*))

#define OARLOCK_CNDRV_FUNCTIONS(X) \
  X(cnInit, required, int(unsigned)) \
  X(cnGetLibVersion, required, int(int*, int*, int*)) \
  X(cnMemGetAllocationGranularity, optional, int(uint64_t*, const PhysicalProperties*, int)) \
  X(cnMemAddressReserve, optional, int(uint64_t*, uint64_t, uint64_t, uint64_t, uint64_t)) \
  X(cnMemAddressFree, optional, int(uint64_t, uint64_t)) \
  X(cnMemCreate, optional, int(uint64_t*, uint64_t, const PhysicalProperties*, uint64_t)) \
  X(cnMemRelease, optional, int(uint64_t)) \
  X(cnMemMap, optional, int(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t)) \
  X(cnMemUnmap, optional, int(uint64_t, uint64_t)) \
  X(cnMemExportToShareableHandle, optional, int(void*, uint64_t, int, uint64_t)) \
  X(cnMemImportFromShareableHandle, optional, int(uint64_t*, void*, int)) \
  X(cnMemSetAccess, optional, int(uint64_t, uint64_t, const AccessDescription*, uint64_t))

#define OARLOCK_CNNL_FUNCTIONS(X) \
  X(cnnlCreate, required, int(void**)) \
  X(cnnlDestroy, required, int(void*)) \
  X(cnnlSetQueue, required, int(void*, void*)) \
  X(cnnlGetLibVersion, required, void(int*, int*, int*))

#define OARLOCK_MLUOP_FUNCTIONS(X) \
  X(mluOpCreate, required, int(void**)) \
  X(mluOpDestroy, required, int(void*)) \
  X(mluOpSetQueue, required, int(void*, void*)) \
  X(mluOpGetLibVersion, required, void(int*, int*, int*))

// Where there is a pair, CNNL 1's name comes before CNNL 2's.
#define OARLOCK_CNNL_MATMUL_FUNCTIONS(X) \
  X(cnnlCreateTensorDescriptor, required, int(void**)) \
  X(cnnlDestroyTensorDescriptor, required, int(void*)) \
  X(cnnlSetTensorDescriptorEx, optional, int(void*, int, int, int, const int*, const int*)) \
  X(cnnlSetTensorDescriptorEx_v2, optional, \
    int(void*, int, int, int, const int64_t*, const int64_t*)) \
  X(cnnlSetTensorDescriptorOnchipDataType, optional, int(void*, int)) \
  X(cnnlMatMulDescCreate, optional, int(void**)) \
  X(cnnlCreateMatMulDescriptor, optional, int(void**)) \
  X(cnnlMatMulDescDestroy, optional, int(void*)) \
  X(cnnlDestroyMatMulDescriptor, optional, int(void*)) \
  X(cnnlMatMulAlgoCreate, optional, int(void**)) \
  X(cnnlCreateMatMulAlgo, optional, int(void**)) \
  X(cnnlMatMulAlgoDestroy, optional, int(void*)) \
  X(cnnlDestroyMatMulAlgo, optional, int(void*)) \
  X(cnnlCreateMatMulHeuristicResult, required, int(void**)) \
  X(cnnlDestroyMatMulHeuristicResult, required, int(void*)) \
  X(cnnlSetMatMulDescAttr, required, int(void*, int, const void*, size_t)) \
  X(cnnlGetMatMulAlgoHeuristic, required, \
    int(void*, void*, void*, void*, void*, void*, void*, int, void**, int*)) \
  X(cnnlGetMatMulHeuristicResult, required, int(void*, void*, size_t*)) \
  X(cnnlMatMul_v2, required, \
    int(void*, void*, void*, const void*, void*, const void*, void*, const void*, const void*, \
        void*, void*, void*, size_t, void*, void*)) \
  X(cnnlGetBatchMatMulAlgoHeuristic, optional, \
    int(void*, void*, void*, void*, void*, void*, int, void**, int*)) \
  X(cnnlGetBatchMatMulExAlgoHeuristic, optional, \
    int(void*, void*, void*, void*, void*, void*, int, void**, int*)) \
  X(cnnlGetBatchMatMulHeuristicResult, optional, int(void*, void*, size_t*)) \
  X(cnnlGetBatchMatMulExHeuristicResult, optional, int(void*, void*, size_t*)) \
  X(cnnlBatchMatMulBCast_v2, optional, \
    int(void*, void*, void*, const void*, void*, const void*, void*, const void*, const void*, \
        void*, void*, void*, size_t)) \
  X(cnnlBatchMatMulEx, optional, \
    int(void*, void*, void*, const void*, void*, const void*, void*, const void*, const void*, \
        void*, void*, void*, size_t))
// clang-format on
