#include <climits>

#include <oarlock/cpu.hpp>

#include "command.hpp"
#include "cpu_drawing.hpp"

namespace oarlock::cli {
namespace {

Json caches_json(const cpu::Caches& caches) {
  return Json::object(
      {{"l1d", caches.l1d}, {"l1i", caches.l1i}, {"l2", caches.l2}, {"l3", caches.l3}});
}

Json topology_json(const cpu::Topology& topology) {
  Json cpus = Json::array();
  for (const cpu::Cpu& each : topology.cpus) {
    cpus.add(Json::object({{"id", each.id},
                           {"online", each.online},
                           {"allowed", each.allowed},
                           {"core", each.core},
                           {"cluster", each.cluster},
                           {"package", each.package},
                           {"numa_node", each.numa_node},
                           {"l2_domain", each.l2_domain},
                           {"l3_domain", each.l3_domain},
                           {"max_khz", each.max_khz},
                           {"capacity", each.capacity}}));
  }
  Json kinds = Json::array();
  for (const cpu::Kind& kind : topology.kinds) {
    kinds.add(Json::object({{"cpus", kind.cpus},
                            {"uarch", kind.uarch},
                            {"min_khz", kind.min_khz},
                            {"max_khz", kind.max_khz},
                            {"caches", caches_json(kind.caches)},
                            {"features", kind.features}}));
  }
  return Json::object({{"name", topology.name},
                       {"architecture", topology.architecture},
                       {"cpus", cpus},
                       {"cores", topology.core_count()},
                       {"packages", topology.package_count()},
                       {"numa_nodes", topology.numa_node_count()},
                       {"kinds", kinds},
                       {"features", topology.features},
                       {"quirks", topology.quirks},
                       {"quota", topology.quota},
                       {"memory_bytes", topology.memory_bytes}});
}

Report run_cpu(const Arguments& arguments) {
  const auto mode = cpu::parse_power_mode(arguments.text("--mode").value_or("no_bind"));
  const int threads = arguments.integer("--threads", 0, INT_MAX).value_or(0);
  const int turn = arguments.integer("--turn", 0, INT_MAX).value_or(0);
  const auto topology = cpu::Topology::read(arguments.text("--root").value_or("/"));
  cpu::Placement placement = cpu::place(topology, mode, threads, turn);
  if (threads == 0 && !arguments.has("--root")) {  // a pool here also heeds the environment
    const cpu::Placement pooled = cpu::ThreadPool({.mode = mode}).placement();
    placement = cpu::place(topology, mode, pooled.threads, turn);
    placement.note = pooled.note;
  }

  Json json = topology_json(topology);
  json.set("placement", Json::object({{"mode", to_string(placement.mode)},
                                      {"threads", placement.threads},
                                      {"cpus", placement.cpus},
                                      {"note", placement.note},
                                      {"caches", caches_json(placement.caches)}}));
  return {draw_machine(topology, placement), json};
}

}  // namespace

Command cpu_command() {
  return {{"cpu",
           "Draw the processors and caches, and the cores that a power mode would use",
           {{"--root", "DIR", "A folder that holds another machine's proc/ and sys/"},
            {"--mode", "M", "no_bind (the default), high, low, full, rotate_high or rotate_low"},
            {"--threads", "N", "How many threads to place; by default all that the mode allows"},
            {"--turn", "N", "Which turn of a rotating mode to show"}}},
          run_cpu};
}

}  // namespace oarlock::cli
