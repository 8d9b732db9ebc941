#include <map>
#include <mutex>

#include "base/format.hpp"
#include "base/process.hpp"
#include "capi/handles.hpp"

struct OarlockTopology : oarlock::capi::Boxed<oarlock::cpu::Topology> {};

namespace oarlock::capi {
namespace {

struct LastingLists {
  std::mutex mutex;
  std::map<std::vector<std::string>, std::vector<const char*>> lists;
};
constinit base::PerProcess<LastingLists> lasting_lists;

const char* const* lasting_list(const std::vector<std::string>& texts) {
  const std::lock_guard lock(lasting_lists->mutex);
  auto& [kept, pointers] = *lasting_lists->lists.try_emplace(texts).first;
  if (pointers.empty()) {
    for (const std::string& text : kept) pointers.push_back(text.c_str());
    pointers.push_back(nullptr);
  }
  return pointers.data();
}

OarlockCaches caches_to_c(const cpu::Caches& caches) {
  return {caches.l1d, caches.l1i, caches.l2, caches.l3};
}

OarlockCpuKind kind_to_c(const cpu::Kind& kind) {
  return {0,
          kind.cpus.data(),
          kind.cpus.size(),
          kind.uarch.c_str(),
          lasting_list(kind.features),
          kind.min_khz.value_or(0),
          kind.max_khz.value_or(0),
          caches_to_c(kind.caches)};
}

cpu::PowerMode mode_from(OarlockPowerMode mode) {
  return enum_from(mode, cpu::PowerMode::no_bind, cpu::PowerMode::rotate_low, "OarlockPowerMode");
}

template <class List>
auto& item_of(List& list, std::size_t index, const char* what) {
  if (index < list.size()) return list[index];
  base::fail(ErrorCode::invalid_argument, "there is no {} at index {}; there are {}", what, index,
             list.size());
}

struct OwnedPlacement : OarlockPlacement {
  explicit OwnedPlacement(cpu::Placement from) : OarlockPlacement(), own(std::move(from)) {
    static_cast<OarlockPlacement&>(*this) = {sizeof(OarlockPlacement),
                                             static_cast<OarlockPowerMode>(own.mode),
                                             own.threads,
                                             own.cpus.data(),
                                             own.cpus.size(),
                                             own.note.c_str(),
                                             caches_to_c(own.caches)};
  }

  const cpu::Placement own;
};

}  // namespace
}  // namespace oarlock::capi

using namespace oarlock;
using namespace oarlock::capi;

const char* oarlock_power_mode_name(OarlockPowerMode mode) {
  return to_string(static_cast<cpu::PowerMode>(mode)).data();
}

OarlockStatus oarlock_parse_power_mode(const char* text, OarlockPowerMode* mode) {
  return guarded([&] {
    *OARLOCK_NEED(mode) = static_cast<OarlockPowerMode>(cpu::parse_power_mode(OARLOCK_NEED(text)));
  });
}

OarlockStatus oarlock_topology_host(OarlockTopology** topology) {
  return guarded([&] { OARLOCK_GIVE(topology, cpu::Topology::host()); });
}

OarlockStatus oarlock_topology_read(const char* root, OarlockTopology** topology) {
  return guarded([&] { OARLOCK_GIVE(topology, cpu::Topology::read(OARLOCK_NEED(root))); });
}

OarlockStatus oarlock_topology_with_kind(OarlockTopology* topology, size_t index, const char* uarch,
                                         OarlockCaches caches, OarlockTopology** changed) {
  return guarded([&] {
    cpu::Topology copy = OARLOCK_OF(topology);
    cpu::Kind& kind = item_of(copy.kinds, index, "kind");
    kind.uarch = OARLOCK_NEED(uarch);
    kind.caches = {.l1d = caches.l1d, .l2 = caches.l2, .l3 = caches.l3, .l1i = caches.l1i};
    OARLOCK_GIVE(changed, std::move(copy));
  });
}

void oarlock_topology_destroy(OarlockTopology* topology) { delete topology; }

OarlockStatus oarlock_topology_info(OarlockTopology* topology, OarlockTopologyInfo* info) {
  return guarded([&] {
    const cpu::Topology& own = OARLOCK_OF(topology);
    write(OARLOCK_NEED(info),
          {0, own.name.c_str(), own.architecture.c_str(), lasting_list(own.features),
           lasting_list(own.quirks), own.cpus.size(), own.kinds.size(),
           static_cast<size_t>(own.core_count()), static_cast<size_t>(own.package_count()),
           static_cast<size_t>(own.numa_node_count()), own.quota.value_or(0), own.memory_bytes});
  });
}

OarlockStatus oarlock_topology_cpu(OarlockTopology* topology, size_t index, OarlockCpu* cpu) {
  return guarded([&] {
    const auto& own = item_of(OARLOCK_OF(topology).cpus, index, "cpu");
    write(OARLOCK_NEED(cpu),
          {0, own.id, own.core.value_or(-1), own.cluster.value_or(-1), own.package.value_or(-1),
           own.numa_node.value_or(-1), own.l2_domain.value_or(-1), own.l3_domain.value_or(-1),
           own.online, own.allowed, own.max_khz.value_or(0), own.capacity.value_or(0)});
  });
}

OarlockStatus oarlock_topology_kind(OarlockTopology* topology, size_t index, OarlockCpuKind* kind) {
  return guarded([&] {
    write(OARLOCK_NEED(kind), kind_to_c(item_of(OARLOCK_OF(topology).kinds, index, "kind")));
  });
}

OarlockStatus oarlock_topology_has(OarlockTopology* topology, const char* feature, int32_t* has) {
  return guarded(
      [&] { *OARLOCK_NEED(has) = OARLOCK_OF(topology).has(OARLOCK_NEED(feature)) ? 1 : 0; });
}

OarlockStatus oarlock_place(OarlockTopology* topology, OarlockPowerMode mode, int32_t threads,
                            int32_t turn, OarlockPlacement** placement) {
  return guarded([&] {
    OarlockPlacement*& output = *OARLOCK_NEED(placement);
    output = new OwnedPlacement(cpu::place(OARLOCK_OF(topology), mode_from(mode), threads, turn));
  });
}

void oarlock_placement_destroy(OarlockPlacement* placement) {
  delete static_cast<OwnedPlacement*>(placement);
}

OarlockStatus oarlock_thread_pool_create(const OarlockThreadPoolOptions* options,
                                         OarlockThreadPool** pool) {
  return guarded([&] {
    const OarlockThreadPoolOptions given = read(options);
    cpu::ThreadPoolOptions own{
        .mode = mode_from(given.mode),
        .threads = given.threads,
        .scratch = enum_from(given.scratch, cpu::ScratchSize::last_level_cache,
                             cpu::ScratchSize::absolute, "OarlockScratchSize"),
        .scratch_bytes = given.scratch_bytes};
    if (given.spin_microseconds != 0)
      own.spin = std::chrono::microseconds(std::max(given.spin_microseconds, 0));
    if (given.topology != nullptr) own.topology = given.topology->value;
    OARLOCK_GIVE(pool, cpu::ThreadPool(std::move(own)));
  });
}

OarlockStatus oarlock_thread_pool_share(OarlockThreadPool* pool, OarlockThreadPool** same) {
  return guarded([&] { OARLOCK_GIVE(same, OARLOCK_OF(pool)); });
}

OarlockStatus oarlock_thread_pool_identity(OarlockThreadPool* pool, size_t* identity) {
  return guarded([&] { *OARLOCK_NEED(identity) = identity_of(OARLOCK_OF(pool)); });
}

void oarlock_thread_pool_destroy(OarlockThreadPool* pool) { delete pool; }

OarlockStatus oarlock_thread_pool_placement(OarlockThreadPool* pool, OarlockPlacement** placement) {
  return guarded([&] {
    OarlockPlacement*& output = *OARLOCK_NEED(placement);
    output = new OwnedPlacement(OARLOCK_OF(pool).placement());
  });
}

OarlockStatus oarlock_thread_pool_set_mode(OarlockThreadPool* pool, OarlockPowerMode mode,
                                           int32_t threads) {
  return guarded([&] { OARLOCK_OF(pool).set_mode(mode_from(mode), threads); });
}

OarlockStatus oarlock_thread_pool_parallel_for(OarlockThreadPool* pool, size_t count, size_t grain,
                                               OarlockLoopFunction body, void* data) {
  return guarded([&] {
    const auto part = [body = OARLOCK_NEED(body), data](size_t begin, size_t end) {
      const CallbackScope scope;
      scope.finish(body(begin, end, data));
    };
    OARLOCK_OF(pool).parallel_for(count, part, std::max<size_t>(grain, 1));
  });
}

OarlockStatus oarlock_thread_pool_worker_index(OarlockThreadPool* pool, int32_t* index) {
  return guarded([&] { *OARLOCK_NEED(index) = OARLOCK_OF(pool).worker_index(); });
}

OarlockStatus oarlock_thread_pool_current_kind(OarlockThreadPool* pool, OarlockCpuKind* kind) {
  return guarded([&] { write(OARLOCK_NEED(kind), kind_to_c(OARLOCK_OF(pool).current_kind())); });
}

OarlockStatus oarlock_thread_pool_scratch(OarlockThreadPool* pool, size_t at_least, void** memory,
                                          size_t* bytes) {
  return guarded([&] {
    const std::span<std::byte> scratch = OARLOCK_OF(pool).scratch(at_least);
    std::tie(*OARLOCK_NEED(memory), *OARLOCK_NEED(bytes)) =
        std::pair(scratch.data(), scratch.size());
  });
}
