#include <string>
#include <string_view>

#include "ascend/collectives.hpp"
#include "ascend/device.hpp"
#include "ascend/gemm.hpp"
#include "ascend/graphs.hpp"
#include "ascend/runtime.hpp"
#include "common/uuid.hpp"
#include "common/vendor_support.hpp"

namespace oarlock::backend::ascend {
namespace {

void count_devices(std::int32_t, std::int32_t* count) {
  std::uint32_t found = 0;
  must(acl().aclrtGetDeviceCount, &found);
  *count = static_cast<std::int32_t>(found);
}

/// 0 if the release lacks the call, or wants the device opened first.
std::int64_t ask(const Symbol<int(std::uint32_t, int, std::int64_t*)>& query, std::int32_t index,
                 int what) {
  std::int64_t value = 0;
  return query && succeeded(query(index, what, &value)) ? value : 0;
}

void describe_device(std::int32_t index, OarlockBackendDeviceInfo* info) {
  const Acl& api = acl();
  put_text(info->name, api.chip.name.empty() ? "Ascend NPU" : api.chip.name);
  put_text(info->vendor, "Huawei");
  put_text(info->architecture, api.chip.family);
  info->rank = OARLOCK_RANK_ACCELERATOR;
  info->memory_bytes = ask(api.aclrtGetDeviceInfo, index, memory_attribute);
  std::int64_t cores = ask(api.aclrtGetDeviceInfo, index, core_count_attribute);
  if (cores == 0) cores = ask(api.aclGetDeviceCapability, index, core_count_capability);
  if (cores != 0) info->compute_units = static_cast<std::int32_t>(cores);
  // Both are 0 on the chips that run no threads, which are all before the 950.
  info->warp_size = static_cast<std::int32_t>(ask(api.aclrtGetDeviceInfo, index, warp_attribute));
  info->shared_bytes_per_group = ask(api.aclrtGetDeviceInfo, index, shared_memory_attribute);
  if (char address[32] = {}; api.aclrtDeviceGetPCIBusId && succeeded(api.aclrtDeviceGetPCIBusId(
                                                               index, address, sizeof address))) {
    put_text(info->pci_address, text_in(address));
  }

  OarlockVersion version{};
  if (succeeded(api.aclrtGetVersion(&version.major, &version.minor, &version.patch))) {
    info->runtime_version = version;
  }
  info->driver_version = driver_version();

  if (Uuid uuid{}; api.aclrtDeviceGetUuid && succeeded(api.aclrtDeviceGetUuid(index, &uuid))) {
    put_text(info->uuid, uuid_text(uuid.bytes));
  }
}

bool has_feature(std::int32_t, OarlockFeature feature) {
  switch (feature) {
    case OARLOCK_FEATURE_BF16:
      return acl().chip.bf16;
    case OARLOCK_FEATURE_VIRTUAL_MEMORY:
      return acl().has_virtual_memory();
    case OARLOCK_FEATURE_SHAREABLE_MEMORY:
      base::fail(
          ErrorCode::unsupported,
          "AscendCL's handles are numbers, not descriptors, so holding a ticket could neither "
          "be the right to the memory nor keep it alive");
    case OARLOCK_FEATURE_COLLECTIVES:
      require_collectives();
      return true;
    case OARLOCK_FEATURE_GRAPHS:
      return has_graphs();
    case OARLOCK_FEATURE_GEMM:
      require_gemm();
      return true;
    case OARLOCK_FEATURE_FP16:
    case OARLOCK_FEATURE_INT8:
    case OARLOCK_FEATURE_MATRIX_FP16:
    case OARLOCK_FEATURE_MATRIX_INT8:
    case OARLOCK_FEATURE_POINTERS:
    case OARLOCK_FEATURE_STREAMS:
    case OARLOCK_FEATURE_ASYNC_COPY:
    case OARLOCK_FEATURE_FILL:
    case OARLOCK_FEATURE_EVENT_TIMING:
    case OARLOCK_FEATURE_STREAM_PRIORITY:
    case OARLOCK_FEATURE_PINNED_MEMORY:
      return true;
    default:
      return false;
  }
}

bool library_version(std::int32_t, const char* library, OarlockVersion* version) {
  if (std::string_view(library) != "cann") return false;
  *version = cann_version();
  return version->major >= 0;
}

/// Pools map their memory, and only CANN 8.5 can open a mapping to another device's kernels.
bool kernels_reach_peer(std::int32_t index, std::int32_t peer_index) {
  return (acl().aclrtMemSetAccess || !acl().has_virtual_memory()) &&
         can_access_peer(index, peer_index);
}

}  // namespace

const OarlockBackend* table() {
  static const char* const aliases[] = {"npu", nullptr};
  static const char* const libraries[] = {"cann", nullptr};
  static const OarlockBackend backend = [] {
    OarlockBackend table = PointerEntries<Npu>::full_table();
    table.name = "ascend";
    table.aliases = aliases;
    table.selection_variable = "FLAGS_selected_npus";
    table.start = entry<&start>;
    table.count_devices = entry<&count_devices>;
    table.describe_device = entry<&describe_device>;
    table.has_feature = entry<&has_feature>;
    table.library_version = entry<&library_version>;
    table.libraries = libraries;
    table.can_access_peer = entry<&kernels_reach_peer>;
    table.enable_peer = entry<&Npu::enable_peer>;
    table.native_context = entry<&Npu::context>;
    table.pin_host = entry<&Npu::pin_host>;
    table.unpin_host = entry<&Npu::unpin_host>;
    table.pin_alignment = pin_alignment;
    table.copy_pieces = entry<&Npu::copy_pieces>;
    table.check_queue = entry<&Npu::check_queue>;
    table.describe_gemm = entry<&describe_gemm>;
    table.check_gemm = entry<&check_gemm>;
    table.gemm = entry<&run_gemm>;
    table.gemm_batch = entry<&run_gemm_batch>;
    add_collectives(table);
    add_graphs(table);
    return table;
  }();
  return &backend;
}

}  // namespace oarlock::backend::ascend
