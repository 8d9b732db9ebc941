#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/format.hpp"
#include "base/text.hpp"
#include "cpu/affinity.hpp"
#include "cpu/made_once.hpp"
#include "cpu/topology/cgroup.hpp"
#include "cpu/topology/machine.hpp"

namespace oarlock::cpu {
namespace {

/// The kernel keeps this mask within the cpuset and the online processors.
Ids running_ids(const Folder& root) {
  Ids ids = CpuMask::of_process().ids();
  if (ids.empty()) ids = root.ids("sys/devices/system/cpu/online");
  if (ids.empty()) {
    ids.resize(std::clamp<long>(::sysconf(_SC_NPROCESSORS_ONLN), 1, cpu_id_limit));
    std::iota(ids.begin(), ids.end(), 0);
  }
  return ids;
}

/// A list that would leave no processor is garbled, since the process runs somewhere.
void allow_only(const Ids& ids, std::vector<Cpu>& cpus) {
  const CpuMask mask(ids);
  const auto stays = [&](const Cpu& cpu) { return cpu.allowed && mask.has(cpu.id); };
  if (std::none_of(cpus.begin(), cpus.end(), stays)) return;
  for (Cpu& cpu : cpus) cpu.allowed = stays(cpu);
}

/// One line of text, with single spaces.
std::string printable(std::string text) {
  for (char& letter : text) {
    if (static_cast<unsigned char>(letter) < ' ' || letter == '\x7f') letter = ' ';
  }
  const auto two_spaces = [](char a, char b) { return a == ' ' && b == ' '; };
  text.erase(std::unique(text.begin(), text.end(), two_spaces), text.end());
  return std::string(base::trim(text));
}

std::string name_from_kinds(const std::vector<Kind>& kinds) {
  Words designs;
  for (const Kind& kind : kinds) {
    if (!kind.uarch.empty() && !has_word(designs, kind.uarch)) designs.push_back(kind.uarch);
  }
  return base::join(designs, " + ");
}

Topology read_topology(const Folder& root, bool live) {
  const Ids running = live ? running_ids(root) : Ids();
  CpuInfo info = live ? ask_host(root) : parse_cpuinfo(root.text("proc/cpuinfo"));
  for (const char* file : {"sys/devices/soc0/machine", "sys/firmware/devicetree/base/model"}) {
    if (info.name.empty()) info.name = root.text(file);
  }
  info.uarch = printable(info.uarch);
  Machine machine = read_processors(root, std::move(info), running);

  Topology topology{.name = printable(machine.info.name),
                    .architecture = printable(machine.info.architecture)};
  describe_kinds(machine, topology);
  if (topology.name.empty()) topology.name = name_from_kinds(topology.kinds);
  for (Processor& processor : machine.processors) {
    processor.cpu.allowed = processor.cpu.online;
    processor.cpu.max_khz = processor.traits.max_khz;
    processor.cpu.capacity = processor.traits.capacity;
    topology.cpus.push_back(processor.cpu);
  }

  const Cgroups cgroups(root);
  if (live) {
    allow_only(running, topology.cpus);
  } else {
    const std::string status = root.text("proc/self/status");
    allow_only(cgroups.cpuset(), topology.cpus);
    allow_only(parse_id_list(value_of(status, "Cpus_allowed_list")), topology.cpus);
  }
  topology.quota = cgroups.quota();
  topology.memory_bytes = read_total_memory(root, cgroups, live);
  return topology;
}

int count_online(const std::vector<Cpu>& cpus, std::optional<int> Cpu::*field) {
  std::set<int> seen;
  for (const Cpu& cpu : cpus) {
    const std::optional<int>& label = cpu.*field;
    if (cpu.online && label) seen.insert(*label);
  }
  return static_cast<int>(seen.size());
}

}  // namespace

const Topology& Topology::host() {
  return made_once<Topology>([] { return read_topology(Folder("/"), true); });
}

Topology Topology::read(const std::filesystem::path& root) {
  const Folder folder(root.string());
  if (root == "/") return read_topology(folder, true);
  if (!Folder(folder, "proc") && !Folder(folder, "sys")) {
    base::fail(ErrorCode::invalid_argument,
               "cannot read a machine from {}: {}; give the folder that holds its proc/ and sys/",
               base::quoted(root.string()),
               folder ? "it has neither proc/ nor sys/" : "it is not a readable folder");
  }
  return read_topology(folder, false);
}

bool Topology::has(std::string_view feature) const {
  return has_word(features, base::lower(feature));
}

int Topology::core_count() const {
  const auto alone = [](const Cpu& cpu) { return cpu.online && !cpu.core; };
  return count_online(cpus, &Cpu::core) +
         static_cast<int>(std::count_if(cpus.begin(), cpus.end(), alone));
}

int Topology::package_count() const { return std::max(count_online(cpus, &Cpu::package), 1); }
int Topology::numa_node_count() const { return std::max(count_online(cpus, &Cpu::numa_node), 1); }

}  // namespace oarlock::cpu
