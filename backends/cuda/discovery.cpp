#include <algorithm>
#include <string_view>

#include "base/format.hpp"
#include "common/entry.hpp"
#include "common/uuid.hpp"
#include "common/vendor_support.hpp"
#include "cuda/device.hpp"
#include "cuda/entries.hpp"
#include "cuda/libraries.hpp"

namespace oarlock::backend::cuda {
namespace {

void count_devices(std::int32_t /*named*/, std::int32_t* count) {
  driver.cuDeviceGetCount(count);
  if (*count == 0) base::fail(ErrorCode::not_found, "the CUDA driver shows no GPU");
}

void describe_device(std::int32_t index, OarlockBackendDeviceInfo* info) {
  const CUdevice device = device_at(index);
  driver.cuDeviceGetName(info->name, sizeof info->name - 1, device);
  Uuid uuid{};
  driver.cuDeviceGetUuid(&uuid, device);
  std::size_t memory_bytes = 0;
  driver.cuDeviceTotalMem(&memory_bytes, device);
  const int architecture = architecture_of(device);

  put_text(info->vendor, "NVIDIA");
  put_text(info->architecture, base::format("sm_{}", architecture));
  put_text(info->uuid, "GPU-" + uuid_text(uuid.bytes));
  info->memory_bytes = memory_bytes;
  info->compute_units = attribute_of(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  info->compute_capability = {architecture / 10, architecture % 10, 0};
  info->driver_version = {driver.version / 1000, driver.version % 1000 / 10, 0};
  info->warp_size = attribute_of(device, CU_DEVICE_ATTRIBUTE_WARP_SIZE);
  info->shared_bytes_per_group =
      std::max(attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
               attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
  driver.cuDeviceGetPCIBusId(info->pci_address, sizeof info->pci_address, device);
  info->rank = OARLOCK_RANK_ACCELERATOR;
}

bool has_feature(std::int32_t index, OarlockFeature feature) {
  const CUdevice device = device_at(index);
  switch (feature) {
    case OARLOCK_FEATURE_FP16:
      return computes_in(OARLOCK_F16, architecture_of(device));
    case OARLOCK_FEATURE_BF16:
      return computes_in(OARLOCK_BF16, architecture_of(device));
    case OARLOCK_FEATURE_INT8:
      return computes_in(OARLOCK_I8, architecture_of(device));
    case OARLOCK_FEATURE_MATRIX_FP16:
      return architecture_of(device) >= 70;
    case OARLOCK_FEATURE_MATRIX_INT8:
      return architecture_of(device) >= 72;
    case OARLOCK_FEATURE_STREAM_PRIORITY:
      return attribute_of(device, CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED) != 0;
    case OARLOCK_FEATURE_VIRTUAL_MEMORY:
      return attribute_of(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) != 0;
    case OARLOCK_FEATURE_SHAREABLE_MEMORY:
      return has_feature(index, OARLOCK_FEATURE_VIRTUAL_MEMORY) &&
             attribute_of(device,
                          CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) != 0;
    case OARLOCK_FEATURE_COLLECTIVES:
      nccl_version();
      return true;
    case OARLOCK_FEATURE_GEMM:
      cublas();
      return true;
    case OARLOCK_FEATURE_FP64:
    case OARLOCK_FEATURE_GRAPHS:
    case OARLOCK_FEATURE_POINTERS:
    case OARLOCK_FEATURE_STREAMS:
    case OARLOCK_FEATURE_ASYNC_COPY:
    case OARLOCK_FEATURE_FILL:
    case OARLOCK_FEATURE_EVENT_TIMING:
    case OARLOCK_FEATURE_PINNED_MEMORY:
    case OARLOCK_FEATURE_PROGRAMS:  // the driver loads binaries without NVRTC
      return true;
    default:
      return false;
  }
}

template <class GetProperty>
OarlockVersion version_from(const GetProperty& get) {
  OarlockVersion version{};
  get(MAJOR_VERSION, &version.major);
  get(MINOR_VERSION, &version.minor);
  get(PATCH_LEVEL, &version.patch);
  return version;
}

constexpr const char* library_names[] = {"cublas", "cublaslt", "cudnn", "nccl", "nvrtc", nullptr};

bool library_version(std::int32_t /*index*/, std::string_view library, OarlockVersion* version) {
  try {
    if (library == "cublas") {
      *version = version_from(cublas().cublasGetProperty);
    } else if (library == "cublaslt") {
      *version = version_from(cublaslt().cublasLtGetProperty);
    } else if (library == "cudnn") {
      *version = version_from(cudnn().cudnnGetProperty);
    } else if (library == "nccl") {
      *version = nccl_version();
    } else if (library == "nvrtc") {
      nvrtc().nvrtcVersion(&version->major, &version->minor);
      version->patch = 0;
    } else {
      return false;
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::not_found) throw;
    return false;
  }
  return true;
}

bool can_access_peer(std::int32_t index, std::int32_t peer_index) {
  int can = 0;
  driver.cuDeviceCanAccessPeer(&can, device_at(index), device_at(peer_index));
  return can != 0;
}

}  // namespace

void add_discovery(OarlockBackend& table) {
  table.start = entry<&start_driver>;
  table.count_devices = entry<&count_devices>;
  table.describe_device = entry<&describe_device>;
  table.has_feature = entry<&has_feature>;
  table.library_version = entry<&library_version>;
  table.libraries = library_names;
  table.can_access_peer = entry<&can_access_peer>;
}

}  // namespace oarlock::backend::cuda
