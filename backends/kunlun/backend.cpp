#include "base/format.hpp"
#include "common/pci.hpp"
#include "common/vendor_support.hpp"
#include "kunlun/collectives.hpp"
#include "kunlun/device.hpp"
#include "kunlun/runtime.hpp"
#include "kunlun/xdnn.hpp"

namespace oarlock::backend::kunlun {
namespace {

void count_devices(std::int32_t, std::int32_t* count) { must(xre().xpu_device_count, count); }

OarlockVersion version_from(const Symbol<int(std::uint32_t*, std::uint32_t*)>& query) {
  std::uint32_t major = 0, minor = 0;
  if (query(&major, &minor) != 0) return {-1, 0, 0};
  return {static_cast<std::int32_t>(major), static_cast<std::int32_t>(minor), 0};
}

void describe_device(std::int32_t index, OarlockBackendDeviceInfo* info) {
  const Model model = model_of(index);
  put_text(info->name, model.name);
  put_text(info->vendor, "Kunlunxin");
  if (model.generation != 0) put_text(info->architecture, base::format("xpu{}", model.generation));
  info->memory_bytes = attribute_of(index, attribute::memory_bytes).value_or(0);
  if (const auto clusters = attribute_of(index, attribute::clusters)) {
    info->compute_units = static_cast<std::int32_t>(*clusters);
  }
  if (const auto bits = attribute_of(index, attribute::pci_address); bits && !is_simulated(index)) {
    put_pci_address(info, *bits >> 16 & 0xffff, *bits >> 8 & 0xff, *bits >> 3 & 0x1f, *bits & 7);
  }
  info->driver_version = version_from(xre().xpu_get_driver_version);
  info->runtime_version = version_from(xre().xpu_get_runtime_version);
  info->rank = OARLOCK_RANK_ACCELERATOR;
  if (is_simulated(index)) info->flags |= OARLOCK_DEVICE_SIMULATED;
}

bool has_feature(std::int32_t index, OarlockFeature feature) {
  const int generation = model_of(index).generation;
  switch (feature) {
    case OARLOCK_FEATURE_FP16:
    case OARLOCK_FEATURE_MATRIX_FP16:
      return generation >= 2;
    case OARLOCK_FEATURE_BF16:
      return generation >= 3;
    case OARLOCK_FEATURE_ASYNC_COPY:
      return bool(xre().xpu_memcpy_async);
    case OARLOCK_FEATURE_PINNED_MEMORY:
      return has_pinned_memory(generation);
    case OARLOCK_FEATURE_COLLECTIVES:
      require_collectives();
      return true;
    case OARLOCK_FEATURE_GEMM:
      require_gemm();
      return true;
    default:
      return feature == OARLOCK_FEATURE_INT8 || feature == OARLOCK_FEATURE_MATRIX_INT8 ||
             feature == OARLOCK_FEATURE_POINTERS || feature == OARLOCK_FEATURE_STREAMS;
  }
}

}  // namespace

const OarlockBackend* table() {
  static const char* const aliases[] = {"xpu", nullptr};
  static const OarlockBackend backend = [] {
    OarlockBackend table = PointerEntries<Xpu>::table();
    table.name = "kunlun";
    table.aliases = aliases;
    table.selection_variable = "FLAGS_selected_xpus";
    table.start = entry<&start>;
    table.count_devices = entry<&count_devices>;
    table.describe_device = entry<&describe_device>;
    table.has_feature = entry<&has_feature>;
    table.pin_host = entry<&Xpu::pin_host>;
    table.unpin_host = entry<&Xpu::unpin_host>;
    table.describe_gemm = entry<&describe_gemm>;
    table.check_gemm = entry<&check_gemm>;
    table.gemm = entry<&run_gemm>;
    table.create_handle = entry<&create_handle>;
    table.destroy_handle = entry<&destroy_handle>;
    table.prepare_handle = entry<&prepare_handle>;
    add_collectives(table);
    return table;
  }();
  return &backend;
}

}  // namespace oarlock::backend::kunlun
