#include <map>
#include <mutex>
#include <string_view>

#include "base/format.hpp"
#include "base/text.hpp"
#include "common/entry.hpp"
#include "sophgo/device.hpp"
#include "sophgo/gemm.hpp"
#include "sophgo/program.hpp"
#include "sophgo/runtime.hpp"

namespace oarlock::backend::sophgo {
namespace {

struct Facts {
  OarlockBackendDeviceInfo info;
  std::uint32_t chip;
};

/// bmlib answers only through a handle, so one is held for a moment. It takes no device memory.
const Facts& facts_of(std::int32_t index) {
  static std::mutex mutex;
  static auto& known = *new std::map<std::int32_t, Facts>;
  const std::lock_guard lock(mutex);
  if (const auto found = known.find(index); found != known.end()) return found->second;
  const Tpu tpu(index);
  Facts facts{{}, tpu.chip()};
  facts.info.struct_size = sizeof(facts.info);
  facts.info.compute_capability = facts.info.driver_version =
      facts.info.runtime_version = {-1, 0, 0};
  tpu.describe(&facts.info);
  return known.emplace(index, facts).first->second;
}

void count_devices(std::int32_t, std::int32_t* count) {
  if (const int status = bmlib().bm_dev_getcount(count); status != 0) {
    throw Error(ErrorCode::not_found,
                base::format("bm_dev_getcount failed with {}, so {} found no driver; load it, and "
                             "check access to /dev/bmdev-ctl",
                             status, bmlib().path),
                status);
  }
  // The simulator claims two chips, and crashes if both are used.
  if (bmlib().simulator_build && *count > 1) *count = 1;
}

void describe_device(std::int32_t index, OarlockBackendDeviceInfo* info) {
  *info = facts_of(index).info;
}

bool has_feature(std::int32_t index, OarlockFeature feature) {
  const std::uint32_t chip = facts_of(index).chip;
  const bool recent = chip == bm1684x || chip == bm1688;
  switch (feature) {
    case OARLOCK_FEATURE_FP16:
    case OARLOCK_FEATURE_BF16:
    case OARLOCK_FEATURE_MATRIX_FP16:
      return recent;
    case OARLOCK_FEATURE_INT8:
    case OARLOCK_FEATURE_MATRIX_INT8:
      return chip != bm1682;
    case OARLOCK_FEATURE_FILL:
      return chip != bm1682 && bmlib().bm_memset_device_ext;
    case OARLOCK_FEATURE_PROGRAMS:
      if (recent && !bmlib().has_modules()) {
        base::fail(ErrorCode::unsupported,
                   "{} cannot load kernel modules; install a newer libsophon", bmlib().path);
      }
      return recent;
    case OARLOCK_FEATURE_GEMM:
      require_gemm(chip);
      return true;
    default:
      return false;
  }
}

bool describe_gemm(std::int32_t index, OarlockDataType c, OarlockDataType a, OarlockDataType b,
                   OarlockBackendGemmInfo* info) {
  return gemm_types(facts_of(index).chip).describe(c, a, b, info);
}

void open_device(std::int32_t index, void** device) { *device = new Tpu(index); }
void close_device(Tpu* tpu) { delete tpu; }

void write(Tpu* tpu, Block* block, std::uint64_t offset, const void* source, std::uint64_t bytes) {
  tpu->send(block->descriptor.address + offset, source, bytes);
}

void read(Tpu* tpu, Block* block, std::uint64_t offset, void* destination, std::uint64_t bytes) {
  tpu->fetch(destination, block->descriptor.address + offset, bytes);
}

bool fill(Tpu* tpu, const OarlockWork*, const OarlockMemory* destination, std::uint64_t bytes,
          const void* pattern, std::uint32_t pattern_bytes) {
  return tpu->set(address_of(destination), bytes, pattern, pattern_bytes);
}

/// A handle of the stream's own, so that a task's bm_handle_sync waits for its commands alone.
void create_handle(Tpu* tpu, void*, const char* library, void** handle) {
  const auto turn = take_turn();
  if (std::string_view(library) != "bmlib") {
    base::fail(ErrorCode::not_found, "there is no library {}; sophgo has bmlib",
               base::quoted(library));
  }
  must(bmlib().bm_dev_request, handle, tpu->index());
}

void destroy_handle(Tpu*, const char*, void* handle) {
  const auto turn = take_turn();
  bmlib().bm_dev_free(handle);
}

}  // namespace

const OarlockBackend* table() {
  static const char* const aliases[] = {"bm", nullptr};
  static const OarlockBackend backend = [] {
    OarlockBackend table{};
    table.struct_size = sizeof(table);
    table.name = "sophgo";
    table.aliases = aliases;
    table.start = entry<&start>;
    table.count_devices = entry<&count_devices>;
    table.describe_device = entry<&describe_device>;
    table.has_feature = entry<&has_feature>;
    table.open_device = entry<&open_device>;
    table.close_device = entry<&close_device>;
    table.native_context = entry<&Tpu::handle>;
    table.query_memory = entry<&Tpu::query_memory>;
    table.allocate = entry<&Tpu::allocate>;
    table.deallocate = entry<&Tpu::deallocate>;
    table.write = entry<&write>;
    table.read = entry<&read>;
    table.adopt_memory = entry<&Tpu::adopt_memory>;
    table.forget_memory = entry<&Tpu::forget_memory>;
    table.locate_memory = entry<&Tpu::locate_memory>;
    table.copy = entry<&Tpu::copy>;
    table.fill = entry<&fill>;
    table.describe_gemm = entry<&describe_gemm>;
    table.check_gemm = entry<&check_gemm>;
    table.gemm = entry<&run_gemm>;
    table.check_launch = entry<&check_launch>;
    table.launch = entry<&run_launch>;
    table.create_handle = entry<&create_handle>;
    table.destroy_handle = entry<&destroy_handle>;
    table.load_program = entry<&load_program>;
    table.destroy_program = entry<&destroy_program>;
    table.program_binary = entry<&program_binary>;
    table.find_kernel = entry<&find_kernel>;
    table.max_group_size = entry<&max_group_size>;
    return table;
  }();
  return &backend;
}

}  // namespace oarlock::backend::sophgo
