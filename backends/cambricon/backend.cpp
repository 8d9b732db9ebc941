#include <string_view>

#include "base/format.hpp"
#include "base/sizes.hpp"
#include "cambricon/collectives.hpp"
#include "cambricon/device.hpp"
#include "cambricon/gemm.hpp"
#include "cambricon/graphs.hpp"
#include "cambricon/libraries.hpp"
#include "cambricon/runtime.hpp"
#include "cambricon/sharing.hpp"
#include "common/vendor_support.hpp"

namespace oarlock::backend::cambricon {
namespace {

void count_devices(std::int32_t, std::int32_t* count) {
  unsigned found = 0;
  must(cnrt().cnrtGetDeviceCount, &found);
  *count = static_cast<std::int32_t>(found);
}

void describe_device(std::int32_t index, OarlockBackendDeviceInfo* info) {
  const Cnrt& api = cnrt();
  const auto ask = [&](int what) { return attribute_of(index, what); };
  DeviceProperties properties{};
  const bool named =
      api.cnrtGetDeviceProperties && succeeded(api.cnrtGetDeviceProperties(&properties, index));
  put_text(info->name, named ? text_in(properties.name) : "MLU");
  put_text(info->vendor, "Cambricon");
  info->rank = OARLOCK_RANK_ACCELERATOR;
  info->runtime_version = api.version;
  if (OarlockVersion driver{};
      api.cnrtDriverGetVersion &&
      succeeded(api.cnrtDriverGetVersion(&driver.major, &driver.minor, &driver.patch))) {
    info->driver_version = driver;
  }
  if (char address[32] = {}; api.cnrtDeviceGetPCIBusId &&
                             succeeded(api.cnrtDeviceGetPCIBusId(address, sizeof address, index))) {
    put_text(info->pci_address, text_in(address));
  }

  // An ISA number has three digits and starts with the capability: 592 on a 5.0. If these two
  // disagree, this release numbers its attributes otherwise.
  const int major = ask(attribute::capability_major), isa = ask(attribute::isa);
  if (!api.numbers_known() && (isa < 100 || isa / 100 != major)) return;
  if (isa != 0) put_text(info->architecture, base::format("mtp_{}", isa));
  if (major != 0) info->compute_capability = {major, ask(attribute::capability_minor), 0};
  info->memory_bytes = ask(attribute::memory_megabytes) * base::mib;
  const int cores = ask(attribute::clusters) * ask(attribute::cores_per_cluster);
  if (cores != 0) info->compute_units = cores;
}

bool has_feature(std::int32_t index, OarlockFeature feature) {
  switch (feature) {
    case OARLOCK_FEATURE_FP16:
    case OARLOCK_FEATURE_MATRIX_FP16:
      return attribute_of(index, attribute::fp16) != 0;
    case OARLOCK_FEATURE_BF16:
      return attribute_of(index, attribute::bf16) != 0;
    case OARLOCK_FEATURE_ASYNC_COPY:
      return bool(cnrt().cnrtMemcpyAsync);
    case OARLOCK_FEATURE_EVENT_TIMING:
      return bool(cnrt().cnrtNotifierElapsedTime);
    case OARLOCK_FEATURE_STREAM_PRIORITY:
      return has_priorities(index);
    case OARLOCK_FEATURE_VIRTUAL_MEMORY:
      return page_bytes(index) != 0;
    case OARLOCK_FEATURE_SHAREABLE_MEMORY:
      require_sharing(index);
      return true;
    case OARLOCK_FEATURE_COLLECTIVES:
      require_collectives();
      return true;
    case OARLOCK_FEATURE_GRAPHS:
      return has_graphs();
    case OARLOCK_FEATURE_GEMM:
      require_gemm();
      return true;
    case OARLOCK_FEATURE_INT8:  // every MLU multiplies 8-bit matrices
    case OARLOCK_FEATURE_MATRIX_INT8:
    case OARLOCK_FEATURE_POINTERS:
    case OARLOCK_FEATURE_STREAMS:
    case OARLOCK_FEATURE_FILL:
    case OARLOCK_FEATURE_PINNED_MEMORY:
      return true;
    default:
      return false;
  }
}

bool library_version(std::int32_t, const char* library, OarlockVersion* version) {
  const std::string_view name = library;
  try {
    *version = name == "cnrt"    ? cnrt().version
               : name == "cndrv" ? cndrv().version
               : name == "cncl"  ? cncl_version()
                                 : handle_library(name).version;
  } catch (const Error&) {
    return false;
  }
  return version->major >= 0;
}

/// Pools map their memory where they can, and CNDrv opens a mapping to its own device alone. Memory
/// from cnrtMalloc needs no enabling.
bool kernels_reach_peer(std::int32_t index, std::int32_t peer_index) {
  return page_bytes(peer_index) == 0 && can_access_peer(index, peer_index);
}

}  // namespace

const OarlockBackend* table() {
  static const char* const aliases[] = {"mlu", nullptr};
  static const char* const libraries[] = {"cnrt", "cndrv", "cnnl", "mluop", "cncl", nullptr};
  static const OarlockBackend backend = [] {
    OarlockBackend table = PointerEntries<Mlu>::full_table();
    table.name = "cambricon";
    table.aliases = aliases;
    table.selection_variable = "FLAGS_selected_mlus";
    table.start = entry<&start>;
    table.count_devices = entry<&count_devices>;
    table.describe_device = entry<&describe_device>;
    table.has_feature = entry<&has_feature>;
    table.library_version = entry<&library_version>;
    table.libraries = libraries;
    table.can_access_peer = entry<&kernels_reach_peer>;
    table.describe_gemm = entry<&describe_gemm>;
    table.check_gemm = entry<&check_gemm>;
    table.gemm = entry<&run_gemm>;
    table.gemm_batch = entry<&run_gemm_batch>;
    table.create_handle = entry<&create_handle>;
    table.destroy_handle = entry<&destroy_handle>;
    table.prepare_handle = entry<&prepare_handle>;
    add_collectives(table);
    add_graphs(table);
    add_sharing(table);
    return table;
  }();
  return &backend;
}

}  // namespace oarlock::backend::cambricon
