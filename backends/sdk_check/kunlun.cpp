#include "kunlun/abi.hpp"
#include "sdk_check/compare.hpp"

#include <xpu/runtime.h>
#ifdef OARLOCK_SDK_HAS_XPUML
#include <xpu/xpuml.h>
#endif

OARLOCK_XRE_FUNCTIONS(OARLOCK_FUNCTION_MAY_BE_ABSENT)
OARLOCK_XPUML_FUNCTIONS(OARLOCK_FUNCTION_MAY_BE_ABSENT)
OARLOCK_MAY_LACK(XPU_MEM_MAIN_KL2_HUGE)

namespace oarlock::backend::kunlun {

OARLOCK_XRE_FUNCTIONS(OARLOCK_COMPARE_FUNCTION)
OARLOCK_COMPARE_VALUE(no_memory, XPUERR_NOMEM);
OARLOCK_COMPARE_VALUE(not_supported, XPUERR_NOSUPPORT);
OARLOCK_COMPARE_VALUE(unknown_request, XPUERR_NOIOC);
OARLOCK_COMPARE_VALUE(device_to_host, XPU_DEVICE_TO_HOST);
OARLOCK_COMPARE_VALUE(host_to_device, XPU_HOST_TO_DEVICE);
OARLOCK_COMPARE_VALUE(device_to_device, XPU_DEVICE_TO_DEVICE);
OARLOCK_COMPARE_VALUE(main_memory, XPU_MEM_MAIN);
OARLOCK_COMPARE_IF_PRESENT(huge_memory, XPU_MEM_MAIN_KL2_HUGE);
OARLOCK_COMPARE_VALUE(attribute::pci_address, XPUATTR_PCI_ADDRESS);
OARLOCK_COMPARE_VALUE(attribute::physical_id, XPUATTR_DEVID);
OARLOCK_COMPARE_VALUE(attribute::model, XPUATTR_MODEL);
OARLOCK_COMPARE_VALUE(attribute::memory_bytes, XPUATTR_MEM_MAIN_CAPACITY);
OARLOCK_COMPARE_VALUE(attribute::clusters, XPUATTR_NUM_CLUSTER);

#ifdef OARLOCK_SDK_HAS_XPUML
OARLOCK_XPUML_FUNCTIONS(OARLOCK_COMPARE_FUNCTION)
static_assert(sizeof(MemoryRecord) >= sizeof(xpumlMemory_t));
OARLOCK_COMPARE_FIELD(MemoryRecord, total_bytes, xpumlMemory_t, totalGlobalMemory);
OARLOCK_COMPARE_FIELD(MemoryRecord, free_bytes, xpumlMemory_t, freeGlobalMemory);
#endif

}  // namespace oarlock::backend::kunlun
