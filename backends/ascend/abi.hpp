#pragma once

#include <cstddef>
#include <cstdint>

// The part of AscendCL and aclnn that we call. Every enum is an int, and every handle a void*.
namespace oarlock::backend::ascend {

inline constexpr int already_initialized = 100002, no_context = 107002;
inline constexpr int no_such_device = 107001, not_supported = 207000;
inline constexpr int bad_argument = 100000, bad_runtime_argument = 107000;
inline constexpr int no_timestamp = 107006, timestamps_reversed = 107007;

inline constexpr int host_to_device = 1, device_to_host = 2, device_to_device = 3;
inline constexpr int huge_pages_first = 0;
inline constexpr int hbm_memory = 1, hbm_huge_pages = 4;
inline constexpr int device_location = 1, read_and_write = 3, minimum_granularity = 0;
inline constexpr std::uint32_t event_waitable = 0x1, event_timed = 0x8;
inline constexpr int event_complete = 1, not_capturing = 0, relaxed_capture = 2;
inline constexpr int core_count_capability = 0, core_count_attribute = 101, memory_attribute = 301;
inline constexpr int warp_attribute = 202, shared_memory_attribute = 204;
inline constexpr int cann_package = 0, driver_package = 7;
inline constexpr int float32_type = 0, float16_type = 1, uint8_type = 4, bfloat16_type = 27;
inline constexpr int host_location = 0, mapped_host_memory = 0;
inline constexpr std::uint32_t pin_mapped = 0x2, pin_read_only = 0x8, pin_locked = 0x1000'0000;
inline constexpr std::uint64_t pin_alignment = 4096;
inline constexpr int plain_format = 2;
inline constexpr int failure_mode_attribute = 1;
inline constexpr std::uint64_t stop_on_failure = 1;

struct Location {
  std::uint32_t id;
  int type;
};

struct PhysicalProperties {
  int handle_type, allocation_type, memory_attribute;
  Location location;
  std::uint64_t reserved;
};

struct AccessDescription {
  int flags;
  Location location;
  std::uint8_t reserved[12];
};

struct BatchAttribute {
  Location destination, source;
  std::uint8_t reserved[16];
};

struct StreamAttribute {
  std::uint64_t failure_mode;
  std::uint8_t others[8];
};

struct PackageVersion {
  char text[128];
  char parts[384];
};

struct Uuid {
  unsigned char bytes[16];
};

}  // namespace oarlock::backend::ascend

// What is required is in CANN 7.0.
// clang-format off
#define OARLOCK_ACL_FUNCTIONS(X) \
  X(aclInit, required, int(const char*)) \
  X(aclrtGetVersion, required, int(int32_t*, int32_t*, int32_t*)) \
  X(aclsysGetCANNVersion, optional, int(int, PackageVersion*)) \
  X(aclsysGetVersionStr, optional, int(char*, char*)) \
  X(aclGetRecentErrMsg, required, const char*()) \
  X(aclrtGetDeviceCount, required, int(uint32_t*)) \
  X(aclrtGetSocName, required, const char*()) \
  X(aclGetDeviceCapability, optional, int(uint32_t, int, int64_t*)) \
  X(aclrtGetDeviceInfo, optional, int(uint32_t, int, int64_t*)) \
  X(aclrtDeviceGetUuid, optional, int(int32_t, Uuid*)) \
  X(aclrtGetLogicDevIdByUserDevId, optional, int(int32_t, int32_t*)) \
  X(aclrtDeviceGetPCIBusId, optional, int(int32_t, char*, int32_t)) \
  X(aclrtSetDevice, required, int(int32_t)) \
  X(aclrtResetDevice, required, int(int32_t)) \
  X(aclrtGetCurrentContext, required, int(void**)) \
  X(aclrtSetCurrentContext, required, int(void*)) \
  X(aclrtDeviceCanAccessPeer, required, int(int32_t*, int32_t, int32_t)) \
  X(aclrtDeviceEnablePeerAccess, required, int(int32_t, uint32_t)) \
  X(aclrtGetMemInfo, required, int(int, size_t*, size_t*)) \
  X(aclrtMallocAlign32, required, int(void**, size_t, int)) \
  X(aclrtFree, required, int(void*)) \
  X(aclrtMallocHost, required, int(void**, size_t)) \
  X(aclrtFreeHost, required, int(void*)) \
  X(aclrtHostRegister, optional, int(void*, uint64_t, int, void**)) \
  X(aclrtHostRegisterV2, optional, int(void*, uint64_t, uint32_t)) \
  X(aclrtHostUnregister, optional, int(void*)) \
  X(aclrtMemcpy, required, int(void*, size_t, const void*, size_t, int)) \
  X(aclrtMemcpyAsync, required, int(void*, size_t, const void*, size_t, int, void*)) \
  X(aclrtMemcpy2d, required, int(void*, size_t, const void*, size_t, size_t, size_t, int)) \
  X(aclrtMemcpy2dAsync, required, \
    int(void*, size_t, const void*, size_t, size_t, size_t, int, void*)) \
  X(aclrtMemcpyBatchAsync, optional, \
    int(void**, size_t*, void**, size_t*, size_t, BatchAttribute*, size_t*, size_t, size_t*, \
        void*)) \
  X(aclrtMemset, required, int(void*, size_t, int32_t, size_t)) \
  X(aclrtMemsetAsync, required, int(void*, size_t, int32_t, size_t, void*)) \
  X(aclrtMemGetAllocationGranularity, optional, int(PhysicalProperties*, int, size_t*)) \
  X(aclrtReserveMemAddress, optional, int(void**, size_t, size_t, void*, uint64_t)) \
  X(aclrtReleaseMemAddress, optional, int(void*)) \
  X(aclrtMallocPhysical, optional, int(void**, size_t, const PhysicalProperties*, uint64_t)) \
  X(aclrtFreePhysical, optional, int(void*)) \
  X(aclrtMapMem, optional, int(void*, size_t, size_t, void*, uint64_t)) \
  X(aclrtUnmapMem, optional, int(void*)) \
  X(aclrtMemSetAccess, optional, int(void*, size_t, AccessDescription*, size_t)) \
  X(aclrtCreateStreamWithConfig, required, int(void**, uint32_t, uint32_t)) \
  X(aclrtDestroyStream, required, int(void*)) \
  X(aclrtGetStreamAttribute, optional, int(void*, int, StreamAttribute*)) \
  X(aclrtStreamQuery, required, int(void*, int*)) \
  X(aclrtSynchronizeStream, required, int(void*)) \
  X(aclmdlRICaptureGetInfo, optional, int(void*, int*, void**)) \
  X(aclmdlRICaptureBegin, optional, int(void*, int)) \
  X(aclmdlRICaptureEnd, optional, int(void*, void**)) \
  X(aclmdlRIExecuteAsync, optional, int(void*, void*)) \
  X(aclmdlRIDestroy, optional, int(void*)) \
  X(aclrtCreateEvent, required, int(void**)) \
  X(aclrtCreateEventExWithFlag, optional, int(void**, uint32_t)) \
  X(aclrtDestroyEvent, required, int(void*)) \
  X(aclrtRecordEvent, required, int(void*, void*)) \
  X(aclrtStreamWaitEvent, required, int(void*, void*)) \
  X(aclrtQueryEventStatus, required, int(void*, int*)) \
  X(aclrtSynchronizeEvent, required, int(void*)) \
  X(aclrtEventElapsedTime, required, int(float*, void*, void*))

#define OARLOCK_ACLNN_BASE_FUNCTIONS(X) \
  X(aclCreateTensor, required, \
    void*(const int64_t*, uint64_t, int, const int64_t*, int64_t, int, const int64_t*, uint64_t, \
          void*)) \
  X(aclDestroyTensor, required, int(const void*)) \
  X(aclCreateScalar, required, void*(void*, int)) \
  X(aclDestroyScalar, required, int(const void*)) \
  X(aclSetAclOpExecutorRepeatable, optional, int(void*)) \
  X(aclDestroyAclOpExecutor, optional, int(void*))

#define OARLOCK_ACLNN_OPERATOR_FUNCTIONS(X) \
  X(aclnnInplaceAddmmGetWorkspaceSize, required, \
    int(const void*, const void*, const void*, const void*, const void*, int8_t, uint64_t*, \
        void**)) \
  X(aclnnInplaceAddmm, required, int(void*, uint64_t, void*, void*)) \
  X(aclnnInplaceBaddbmmGetWorkspaceSize, optional, \
    int(const void*, const void*, const void*, const void*, const void*, int8_t, uint64_t*, \
        void**)) \
  X(aclnnInplaceBaddbmm, optional, int(void*, uint64_t, void*, void*))

#define OARLOCK_ACLNN_ZERO_FUNCTIONS(X) \
  X(aclnnInplaceZeroGetWorkspaceSize, required, int(void*, uint64_t*, void**)) \
  X(aclnnInplaceZero, required, int(void*, uint64_t, void*, void*))
// clang-format on
