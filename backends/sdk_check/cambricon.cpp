#include "cambricon/abi.hpp"
#include "cambricon/cncl_abi.hpp"
#include "common/collectives.hpp"
#include "sdk_check/compare.hpp"

#include <cnrt.h>
#ifdef OARLOCK_SDK_HAS_CNDRV
#include <cn_api.h>
#endif
#ifdef OARLOCK_SDK_HAS_CNNL
#include <cnnl.h>
#endif
#ifdef OARLOCK_SDK_HAS_MLUOP
#include <mlu_op.h>
#endif
#ifdef OARLOCK_SDK_HAS_CNCL
#include <cncl.h>
#endif
#undef cnrtGetDeviceProperties  // which renames it to its newest form

OARLOCK_CNRT_FUNCTIONS(OARLOCK_FUNCTION_MAY_BE_ABSENT)
OARLOCK_CNDRV_FUNCTIONS(OARLOCK_FUNCTION_MAY_BE_ABSENT)
OARLOCK_CNNL_FUNCTIONS(OARLOCK_FUNCTION_MAY_BE_ABSENT)
OARLOCK_CNNL_MATMUL_FUNCTIONS(OARLOCK_FUNCTION_MAY_BE_ABSENT)
OARLOCK_MLUOP_FUNCTIONS(OARLOCK_FUNCTION_MAY_BE_ABSENT)
OARLOCK_CNCL_FUNCTIONS(OARLOCK_FUNCTION_MAY_BE_ABSENT)
OARLOCK_MAY_LACK(CNRT_NOTIFIER_DISABLE_TIMING_ALL)
OARLOCK_MAY_LACK(cnrtQueueCaptureModeRelaxed)
OARLOCK_MAY_LACK(CNNL_DTYPE_BFLOAT16)

namespace oarlock::backend::cambricon {

OARLOCK_CNRT_FUNCTIONS(OARLOCK_COMPARE_FUNCTION)
OARLOCK_COMPARE_VALUE(not_ready, cnrtErrorNotReady);
OARLOCK_COMPARE_VALUE(busy, cnrtErrorBusy);
OARLOCK_COMPARE_VALUE(no_memory, cnrtErrorNoMem);
OARLOCK_COMPARE_VALUE(driver_failed, cnrtErrorCndrvFuncCall);
OARLOCK_COMPARE_VALUE(host_to_device, cnrtMemcpyHostToDev);
OARLOCK_COMPARE_VALUE(device_to_device, cnrtMemcpyDevToDev);
OARLOCK_COMPARE_VALUE(device_to_host, cnrtMemcpyDevToHost);
OARLOCK_COMPARE_IF_PRESENT(untimed_notifier, CNRT_NOTIFIER_DISABLE_TIMING_ALL);
OARLOCK_COMPARE_VALUE(not_capturing, cnrtQueueCaptureStatusNone);
OARLOCK_COMPARE_IF_PRESENT(relaxed_capture, cnrtQueueCaptureModeRelaxed);
OARLOCK_COMPARE_VALUE(attribute::capability_major, cnrtAttrComputeCapabilityMajor);
OARLOCK_COMPARE_VALUE(attribute::capability_minor, cnrtAttrComputeCapabilityMinor);
OARLOCK_COMPARE_VALUE(attribute::fp16, cnrtAttrFP16ComputingSupported);
OARLOCK_COMPARE_VALUE(attribute::bf16, cnrtAttrBF16ComputingSupported);
OARLOCK_COMPARE_VALUE(attribute::priorities, cnrtAttrSupportQueuePriorities);
OARLOCK_COMPARE_VALUE(attribute::clusters, cnrtAttrClusterCount);
OARLOCK_COMPARE_VALUE(attribute::cores_per_cluster, cnrtAttrMcorePerCluster);
OARLOCK_COMPARE_VALUE(attribute::isa, cnrtAttrISAVersion);
OARLOCK_COMPARE_VALUE(attribute::memory_megabytes, cnrtAttrTotalMemSize);

#ifdef OARLOCK_SDK_HAS_CNDRV
OARLOCK_CNDRV_FUNCTIONS(OARLOCK_COMPARE_FUNCTION)
OARLOCK_COMPARE_VALUE(default_allocation, CN_MEM_ALLOCATION_TYPE_DEFAULT);
OARLOCK_COMPARE_VALUE(device_location, CN_MEM_LOCATION_TYPE_DEVICE);
OARLOCK_COMPARE_VALUE(read_and_write, CN_MEM_ACCESS_FLAGS_PROT_READWRITE);
OARLOCK_COMPARE_VALUE(minimum_granularity, CN_MEM_ALLOC_GRANULARITY_MINIMUM);
OARLOCK_COMPARE_VALUE(cache_reads_and_writes, CN_MEM_CACHEABLE_READWRITE);
OARLOCK_COMPARE_FIELD(PhysicalProperties, location, CNmemAllocationProp, location);
OARLOCK_COMPARE_FIELD(AccessDescription, location, CNmemAccessDesc, location);
OARLOCK_COMPARE_FIELD(AccessDescription, access, CNmemAccessDesc, accessFlags);
OARLOCK_COMPARE_FIELD(AccessDescription, cache_type, CNmemAccessDesc, cacheType);
#endif

#ifdef OARLOCK_SDK_HAS_CNNL
OARLOCK_CNNL_FUNCTIONS(OARLOCK_COMPARE_FUNCTION)
OARLOCK_CNNL_MATMUL_FUNCTIONS(OARLOCK_COMPARE_FUNCTION)
OARLOCK_COMPARE_VALUE(array_layout, CNNL_LAYOUT_ARRAY);
OARLOCK_COMPARE_VALUE(half_type, CNNL_DTYPE_HALF);
OARLOCK_COMPARE_VALUE(float_type, CNNL_DTYPE_FLOAT);
OARLOCK_COMPARE_IF_PRESENT(bfloat16_type, CNNL_DTYPE_BFLOAT16);
OARLOCK_COMPARE_VALUE(matmul::compute_type, CNNL_MATMUL_DESC_COMPUTE_TYPE);
OARLOCK_COMPARE_VALUE(matmul::transpose_a, CNNL_MATMUL_DESC_TRANSA);
OARLOCK_COMPARE_VALUE(matmul::transpose_b, CNNL_MATMUL_DESC_TRANSB);
OARLOCK_COMPARE_VALUE(matmul::allow_tf32, CNNL_MATMUL_ALLOW_TF32);
OARLOCK_COMPARE_VALUE(matmul::use_beta, CNNL_MATMUL_USE_BETA);
OARLOCK_COMPARE_VALUE(matmul::use_strides, CNNL_MATMUL_USE_STRIDE);
#endif

#ifdef OARLOCK_SDK_HAS_MLUOP
OARLOCK_MLUOP_FUNCTIONS(OARLOCK_COMPARE_FUNCTION)
#endif

#ifdef OARLOCK_SDK_HAS_CNCL
namespace cncl {
OARLOCK_CNCL_FUNCTIONS(OARLOCK_COMPARE_FUNCTION)
OARLOCK_COMPARE_VALUE(in_progress, CNCL_RET_ASYNC_IN_PROGRESS);
OARLOCK_COMPARE_VALUE(int8_type, cnclInt8);
OARLOCK_COMPARE_VALUE(uint8_type, cnclUint8);
OARLOCK_COMPARE_VALUE(int32_type, cnclInt32);
OARLOCK_COMPARE_VALUE(int64_type, cnclInt64);
OARLOCK_COMPARE_VALUE(float16_type, cnclFloat16);
OARLOCK_COMPARE_VALUE(bfloat16_type, cnclBfloat16);
OARLOCK_COMPARE_VALUE(float32_type, cnclFloat32);
OARLOCK_COMPARE_VALUE(reduction_numbers[OARLOCK_SUM], cnclSum);
OARLOCK_COMPARE_VALUE(reduction_numbers[OARLOCK_PRODUCT], cnclProd);
OARLOCK_COMPARE_VALUE(reduction_numbers[OARLOCK_MIN], cnclMin);
OARLOCK_COMPARE_VALUE(reduction_numbers[OARLOCK_MAX], cnclMax);
}  // namespace cncl
#endif

}  // namespace oarlock::backend::cambricon
