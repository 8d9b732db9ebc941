#pragma once

#include <cstddef>
#include <cstdint>

// The part of bmlib and bmcv that we call. Every enum is an int, and every handle a void*.
namespace oarlock::backend::sophgo {

inline constexpr int failure = 2, not_supported = 9;
inline constexpr std::uint32_t bm1682 = 0x1682, bm1684 = 0x1684, bm1684x = 0x1686,
                               bm1688 = 0x1686a200;
inline constexpr std::uint32_t memory_type_bits = 0x7, device_memory = 0;
inline constexpr int float16_type = 5;

/// A range of device memory, passed by value. The file descriptor owns it: freeing closes that.
template <class Size>
struct DescriptorOf {
  std::uint64_t address;
  std::uint32_t reserved;
  int file;
  std::uint32_t flags;
  Size bytes;
};

using Descriptor = DescriptorOf<std::uint32_t>;
using WideDescriptor = DescriptorOf<std::uint64_t>;

struct HeapRecord {
  std::uint32_t id;
  std::uint64_t total_bytes, free_bytes, used_bytes, start;
};

/// With room for a release that has grown it.
struct alignas(8) MiscRecord {
  std::int32_t soc_mode;
  char unused[56];
  std::uint32_t pci_address;
  char rest[192];
};

}  // namespace oarlock::backend::sophgo

// clang-format off
#define OARLOCK_BMLIB_FUNCTIONS(X) \
  X(bm_dev_getcount, required, int(int*)) \
  X(bm_dev_request, required, int(void**, int)) \
  X(bm_dev_free, required, void(void*)) \
  X(bm_get_chipid, required, int(void*, unsigned*)) \
  X(bm_get_board_name, optional, int(void*, char*)) \
  X(bm_get_driver_version, optional, int(void*, int*)) \
  X(bm_get_tpu_scalar_num, optional, int(void*, unsigned*)) \
  X(bm_get_misc_info, optional, int(void*, void*)) \
  X(bm_get_gmem_total_heap_num, required, int(void*, unsigned*)) \
  X(bm_get_gmem_heap_stat_byte_by_id, required, int(void*, HeapRecord*, unsigned)) \
  X(bm_malloc_device_byte, required, int(void*, Descriptor*, unsigned)) \
  X(bm_malloc_device_byte_u64, optional, int(void*, WideDescriptor*, uint64_t)) \
  X(bm_free_device, required, void(void*, Descriptor)) \
  X(bm_free_device_u64, optional, void(void*, WideDescriptor)) \
  X(bm_memcpy_s2d, required, int(void*, Descriptor, const void*)) \
  X(bm_memcpy_d2s, required, int(void*, void*, Descriptor)) \
  X(bm_memcpy_d2d_byte, required, int(void*, Descriptor, size_t, Descriptor, size_t, size_t)) \
  X(bm_memcpy_c2c, optional, int(void*, void*, Descriptor, Descriptor, bool)) \
  X(bm_memset_device_ext, optional, int(void*, const void*, int, Descriptor)) \
  X(bm_handle_sync, required, int(void*)) \
  X(tpu_kernel_load_module, optional, void*(void*, const char*, size_t)) \
  X(tpu_kernel_unload_module, optional, int(void*, void*)) \
  X(tpu_kernel_get_function, optional, int(void*, void*, const char*)) \
  X(tpu_kernel_launch, optional, int(void*, int, void*, size_t))

#define OARLOCK_BMCV_FUNCTIONS(X) \
  X(bmcv_gemm, required, \
    int(void*, bool, bool, int, int, int, float, Descriptor, int, Descriptor, int, float, \
        Descriptor, int)) \
  X(bmcv_gemm_ext, optional, \
    int(void*, bool, bool, int, int, int, float, Descriptor, Descriptor, float, Descriptor, \
        Descriptor, int, int))
// clang-format on
