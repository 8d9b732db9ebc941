// The host's processors. There are no queues: the runtime's workers are this device's streams.
#include <algorithm>
#include <cstdio>
#include <set>

#include <oarlock/cpu.hpp>

#include "common/entry.hpp"
#include "common/host_pages.hpp"
#include "gemm/entries.hpp"
#include "memory.hpp"

namespace oarlock::backend::cpu {
namespace {

using oarlock::cpu::Topology;

constinit Memory the_memory;

void count_devices(std::int32_t, std::int32_t* count) { *count = 1; }

/// -1 unless all the processors that the process may use are of one node.
int only_numa_node(const Topology& machine) {
  std::set<int> nodes;
  for (const auto& processor : machine.cpus) {
    if (processor.allowed) nodes.insert(processor.numa_node.value_or(-1));
  }
  return nodes.size() == 1 ? *nodes.begin() : -1;
}

void describe_device(std::int32_t, OarlockBackendDeviceInfo* info) {
  const Topology& machine = Topology::host();
  const std::string& design = machine.kinds.front().uarch;
  std::snprintf(info->name, sizeof info->name, "%s",
                machine.name.empty() ? "CPU" : machine.name.c_str());
  std::snprintf(info->architecture, sizeof info->architecture, "%s",
                (design.empty() ? machine.architecture : design).c_str());
  info->memory_bytes = machine.memory_bytes;
  info->compute_units = std::count_if(machine.cpus.begin(), machine.cpus.end(),
                                      [](const auto& processor) { return processor.allowed; });
  info->numa_node = only_numa_node(machine);
  info->rank = OARLOCK_RANK_CPU;
  info->flags = OARLOCK_DEVICE_HOST_MEMORY | OARLOCK_DEVICE_HOST_TASKS;
}

bool has_any(std::initializer_list<const char*> names) {
  return std::any_of(names.begin(), names.end(),
                     [](const char* name) { return Topology::host().has(name); });
}

bool has_feature(std::int32_t, OarlockFeature feature) {
  switch (feature) {
    case OARLOCK_FEATURE_FP16:
      return has_any({"fp16", "avx512_fp16"});
    case OARLOCK_FEATURE_BF16:
      return has_any({"bf16", "avx512_bf16"});
    case OARLOCK_FEATURE_INT8:
      return has_any({"avx512_vnni", "avx_vnni", "dotprod"});
    case OARLOCK_FEATURE_MATRIX_FP16:
      return has_any({"amx_fp16", "sme"});
    case OARLOCK_FEATURE_MATRIX_INT8:
      return has_any({"amx_int8", "i8mm"});
    case OARLOCK_FEATURE_GEMM:
      require_gemm();
      return true;
    case OARLOCK_FEATURE_FP64:
    case OARLOCK_FEATURE_POINTERS:
    case OARLOCK_FEATURE_SHAREABLE_MEMORY:
    case OARLOCK_FEATURE_VIRTUAL_MEMORY:
      return true;
    default:
      return false;
  }
}

constexpr const char* library_names[] = {"onednn", "openblas", "blis", nullptr};

bool library_version(std::int32_t, const char* library, OarlockVersion* version) {
  return gemm_library_version(library, version);
}

void open_device(std::int32_t, void** device) { *device = &the_memory; }

OarlockBackend make_table() {
  OarlockBackend table{};
  table.struct_size = sizeof table;
  table.name = "cpu";
  table.flags = OARLOCK_BACKEND_FORK_SAFE;
  table.count_devices = entry<&count_devices>;
  table.describe_device = entry<&describe_device>;
  table.has_feature = entry<&has_feature>;
  table.library_version = entry<&library_version>;
  table.libraries = library_names;
  table.open_device = entry<&open_device>;
  table.query_memory = entry<&Memory::query>;
  table.allocate = entry<&Memory::allocate>;
  table.deallocate = entry<&Memory::deallocate>;
  table.write = entry<&write>;
  table.read = entry<&read>;
  table.adopt_memory = entry<&adopt>;
  table.forget_memory = [](void*, void*) {};
  table.reserve = entry<&reserve>;
  table.unreserve = entry<&unreserve>;
  table.map = entry<&Memory::map>;
  table.unmap = entry<&Memory::unmap>;
  table.move = entry<&move_piece>;
  table.shared_granularity = entry<&page_granularity>;
  table.create_shared = entry<&Memory::create_shared>;
  table.open_shared = entry<&Memory::open_shared>;
  table.close_shared = entry<&Memory::deallocate>;
  add_gemm(table);
  return table;
}

}  // namespace

const OarlockBackend* table() {
  static const OarlockBackend entries = make_table();
  return &entries;
}

}  // namespace oarlock::backend::cpu
