// Structures cross as tuples, in the order of the fields of oarlock.cpu's classes.
#include "declared.hpp"

namespace oarlock::python {
namespace {

nb::object fields_of(const cpu::Caches& caches) {
  return nb::make_tuple(caches.l1d, caches.l2, caches.l3, caches.l1i);
}

nb::object fields_of(const cpu::Placement& placement) {
  return nb::make_tuple(to_string(placement.mode), placement.threads, placement.cpus,
                        placement.note, fields_of(placement.caches));
}

nb::object fields_of(const cpu::Kind& kind) {
  return nb::make_tuple(kind.cpus, kind.uarch, kind.min_khz, kind.max_khz, kind.features,
                        fields_of(kind.caches));
}

nb::object fields_of(const cpu::Topology& topology) {
  nb::list cpus;
  for (const cpu::Cpu& one : topology.cpus) {
    cpus.append(nb::make_tuple(one.id, one.core, one.cluster, one.package, one.numa_node,
                               one.online, one.allowed, one.l2_domain, one.l3_domain, one.max_khz,
                               one.capacity));
  }
  nb::list kinds;
  for (const cpu::Kind& kind : topology.kinds) kinds.append(fields_of(kind));
  return nb::make_tuple(nb::bytes(topology.name.c_str()), topology.architecture, cpus, kinds,
                        topology.features, topology.quirks, topology.quota, topology.memory_bytes,
                        topology.core_count(), topology.package_count(),
                        topology.numa_node_count());
}

}  // namespace

void bind_cpu(nb::module_& module) {
  using cpu::parse_power_mode;
  using cpu::ThreadPool;
  using cpu::Topology;

  nb::class_<Topology>(module, "Topology")
      .def_static("host", [] { return Topology::host(); })
      .def_static("read",
                  [](nb::handle root) { return Topology::read(nb::cast<nb::bytes>(root).c_str()); })
      .def("fields", [](const Topology& topology) { return fields_of(topology); })
      .def("with_kind",
           [](Topology topology, std::size_t index, std::string_view uarch, std::uint64_t l1d,
              std::uint64_t l2, std::uint64_t l3, std::uint64_t l1i) {
             topology.kinds.at(index).uarch = uarch;
             topology.kinds[index].caches = {l1d, l2, l3, l1i};
             return topology;
           })
      .def("place", [](const Topology& topology, std::string_view mode, int threads, int turn) {
        return fields_of(cpu::place(topology, parse_power_mode(mode), threads, turn));
      });

  bind_handle<ThreadPool>(module, "ThreadPool")
      .def_static(
          "make",
          [](std::string_view mode, int threads, std::optional<std::int64_t> spin,
             std::optional<Topology> topology, int scratch, std::size_t scratch_bytes) {
            cpu::ThreadPoolOptions options{.mode = parse_power_mode(mode),
                                           .threads = threads,
                                           .scratch = static_cast<cpu::ScratchSize>(scratch),
                                           .scratch_bytes = scratch_bytes,
                                           .topology = std::move(topology)};
            if (spin) options.spin = std::chrono::microseconds(*spin);
            return ThreadPool(std::move(options));
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg())
      .def("worker_index", &ThreadPool::worker_index)
      .def("current_kind", [](const ThreadPool& pool) { return fields_of(pool.current_kind()); })
      .def("placement",
           [](const ThreadPool& pool) {
             return fields_of(without_lock([&] { return pool.placement(); }));
           })
      .def("set_mode",
           [](const ThreadPool& pool, std::string_view mode, int threads) {
             return fields_of(
                 without_lock([&] { return pool.set_mode(parse_power_mode(mode), threads); }));
           })
      .def("parallel_for",
           [](const ThreadPool& pool, std::size_t count, nb::handle body, std::size_t grain) {
             const Held held(body);
             const Declared* declared = Running::declared();
             const Unlocked released;
             pool.parallel_for(
                 count,
                 [&](std::size_t begin, std::size_t end) {
                   const Running running(declared, Running::As::helper);
                   held.call([&] { return nb::make_tuple(begin, end); });
                 },
                 grain);
           });
}

}  // namespace oarlock::python
