#include "sdk_check/compare.hpp"
#include "sophgo/abi.hpp"

#include <bmlib_runtime.h>
#ifdef OARLOCK_SDK_HAS_BMCV
#include <bmcv_api.h>
#include <bmcv_api_ext.h>
#endif

OARLOCK_BMLIB_FUNCTIONS(OARLOCK_FUNCTION_MAY_BE_ABSENT)
OARLOCK_BMCV_FUNCTIONS(OARLOCK_FUNCTION_MAY_BE_ABSENT)

namespace oarlock::backend::sophgo {

OARLOCK_BMLIB_FUNCTIONS(OARLOCK_COMPARE_FUNCTION)
OARLOCK_COMPARE_VALUE(failure, BM_ERR_FAILURE);
OARLOCK_COMPARE_VALUE(not_supported, BM_NOT_SUPPORTED);
OARLOCK_COMPARE_VALUE(device_memory, BM_MEM_TYPE_DEVICE);
OARLOCK_COMPARE_FIELD(Descriptor, address, bm_device_mem_t, u.device.device_addr);
OARLOCK_COMPARE_FIELD(Descriptor, file, bm_device_mem_t, u.device.dmabuf_fd);
OARLOCK_COMPARE_FIELD(Descriptor, flags, bm_device_mem_t, flags);
OARLOCK_COMPARE_FIELD(Descriptor, bytes, bm_device_mem_t, size);
static_assert(sizeof(MiscRecord) >= sizeof(bm_misc_info));
OARLOCK_COMPARE_FIELD(MiscRecord, soc_mode, bm_misc_info, pcie_soc_mode);
OARLOCK_COMPARE_FIELD(MiscRecord, pci_address, bm_misc_info, domain_bdf);
OARLOCK_COMPARE_FIELD(HeapRecord, total_bytes, bm_heap_stat_byte_t, mem_total);
OARLOCK_COMPARE_FIELD(HeapRecord, free_bytes, bm_heap_stat_byte_t, mem_avail);

#ifdef OARLOCK_SDK_HAS_BMCV
OARLOCK_BMCV_FUNCTIONS(OARLOCK_COMPARE_FUNCTION)
OARLOCK_COMPARE_VALUE(float16_type, DATA_TYPE_EXT_FP16);
#endif

}  // namespace oarlock::backend::sophgo
