#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <tuple>

#include <oarlock/cpu.hpp>

#include "base/format.hpp"
#include "base/text.hpp"

namespace oarlock::cpu {
namespace {

constexpr std::array<std::string_view, 6> mode_names{"no_bind", "high",        "low",
                                                     "full",    "rotate_high", "rotate_low"};
constexpr std::string_view mode_list = "no_bind, high, low, full, rotate_high and rotate_low";

/// A processor that a thread may be given.
struct Candidate {
  int sibling = 0;       // 0 for the first usable processor of its core
  std::size_t kind = 0;  // an index into Topology::kinds
  std::uint64_t khz = 0, capacity = 0;
  int id = 0;
};

/// Whole cores first, then the faster kind, then the faster core, then the lower id.
std::vector<Candidate> candidates_of(const Topology& topology) {
  std::map<int, std::size_t> kind_of;
  for (std::size_t kind = 0; kind < topology.kinds.size(); ++kind) {
    for (const int id : topology.kinds[kind].cpus) kind_of.emplace(id, kind);
  }
  const std::size_t slowest = std::max<std::size_t>(topology.kinds.size(), 1) - 1;

  std::map<int, const Cpu*> usable;
  for (const Cpu& cpu : topology.cpus) {
    if (cpu.online && cpu.allowed) usable.emplace(cpu.id, &cpu);
  }
  std::map<int, int> taken_of_core;
  std::vector<Candidate> candidates;
  for (const auto& [id, cpu] : usable) {
    const auto kind = kind_of.find(id);
    candidates.push_back({.sibling = cpu->core ? taken_of_core[*cpu->core]++ : 0,
                          .kind = kind == kind_of.end() ? slowest : kind->second,
                          .khz = cpu->max_khz.value_or(0),
                          .capacity = cpu->capacity.value_or(0),
                          .id = id});
  }
  std::sort(candidates.begin(), candidates.end(), [](const Candidate& a, const Candidate& b) {
    return std::tie(a.sibling, a.kind, b.khz, b.capacity, a.id) <
           std::tie(b.sibling, b.kind, a.khz, a.capacity, b.id);
  });
  return candidates;
}

bool rotates(PowerMode mode) {
  return mode == PowerMode::rotate_high || mode == PowerMode::rotate_low;
}

/// Narrows `candidates` to the class that `mode` names. If none of that class is usable, keeps the
/// nearest that is and returns the mode that describes it.
PowerMode narrow_to_class(std::vector<Candidate>& candidates, PowerMode mode, std::size_t kinds) {
  if (mode == PowerMode::no_bind || mode == PowerMode::full || kinds < 2) return mode;
  std::size_t fastest = kinds;
  std::size_t slowest = 0;
  for (const Candidate& candidate : candidates) {
    fastest = std::min(fastest, candidate.kind);
    slowest = std::max(slowest, candidate.kind);
  }
  if (mode == PowerMode::high || mode == PowerMode::rotate_high) {
    if (fastest == kinds - 1) return rotates(mode) ? PowerMode::rotate_low : PowerMode::low;
    std::erase_if(candidates, [&](const Candidate& each) { return each.kind == kinds - 1; });
    return mode;
  }
  std::erase_if(candidates, [&](const Candidate& each) { return each.kind != slowest; });
  if (slowest == kinds - 1) return mode;
  return rotates(mode) ? PowerMode::rotate_high : PowerMode::high;
}

/// Rotates the whole cores, and each rank of their siblings alike.
void rotate_cores(std::vector<Candidate>& candidates, int turn) {
  for (auto first = candidates.begin(); first != candidates.end();) {
    const auto last = std::find_if(first, candidates.end(), [&](const Candidate& each) {
      return each.sibling != first->sibling;
    });
    const auto size = last - first;
    std::rotate(first, first + (turn % size + size) % size, last);
    first = last;
  }
}

/// A level that one kind lacks, or does not state, does not hide the others' size.
Caches smallest_caches(const Topology& topology, const std::vector<Candidate>& chosen) {
  Caches smallest;
  if (topology.kinds.empty()) return smallest;
  for (const Candidate& candidate : chosen) {
    for (const auto level : {&Caches::l1d, &Caches::l1i, &Caches::l2, &Caches::l3}) {
      const std::uint64_t bytes = topology.kinds[candidate.kind].caches.*level;
      if (bytes != 0 && (smallest.*level == 0 || bytes < smallest.*level)) smallest.*level = bytes;
    }
  }
  return smallest;
}

}  // namespace

std::string_view to_string(PowerMode mode) noexcept {
  const auto index = static_cast<std::size_t>(mode);
  return index < mode_names.size() ? mode_names[index] : "unknown";
}

PowerMode parse_power_mode(std::string_view text) {
  std::string name = base::lower(base::unquote(text));
  std::replace(name.begin(), name.end(), '-', '_');
  const auto* found = std::find(mode_names.begin(), mode_names.end(), name);
  if (found == mode_names.end()) {
    base::fail(ErrorCode::invalid_argument, "{} is not a power mode; the modes are {}",
               base::quoted(text), mode_list);
  }
  return static_cast<PowerMode>(found - mode_names.begin());
}

Placement place(const Topology& topology, PowerMode mode, int threads, int turn) {
  if (static_cast<std::size_t>(mode) >= mode_names.size()) {
    base::fail(ErrorCode::invalid_argument, "{} is not a power mode; the modes are {}",
               static_cast<int>(mode), mode_list);
  }
  if (threads < 0) {
    base::fail(ErrorCode::invalid_argument,
               "cannot place {} threads; give a positive number, or 0 for all that the mode allows",
               threads);
  }
  std::vector<Candidate> candidates = candidates_of(topology);
  if (candidates.empty()) return {.note = "no CPU is online and allowed, so 1 thread runs unbound"};

  Placement placement{.mode = narrow_to_class(candidates, mode, topology.kinds.size())};
  std::vector<std::string> notes;
  if (placement.mode != mode) {
    notes.push_back(base::format("no CPU of mode {} is online and allowed, so the mode is {}",
                                 to_string(mode), to_string(placement.mode)));
  }
  const int usable = static_cast<int>(candidates.size());
  placement.threads = threads == 0 ? usable : std::min(threads, usable);
  if (threads > usable) {
    notes.push_back(base::format("{} threads were asked for, but mode {} has {} usable CPU{}",
                                 threads, to_string(placement.mode), usable,
                                 usable > 1 ? "s" : ""));
  }
  if (threads == 0 && topology.quota && std::ceil(*topology.quota) < placement.threads) {
    const int most = static_cast<int>(std::max(std::ceil(*topology.quota), 1.0));
    notes.push_back(base::format("the cgroup's quota of {:g} CPUs allows {} of {} threads",
                                 *topology.quota, most, placement.threads));
    placement.threads = most;
  }
  placement.note = base::join(notes, "; ");

  if (mode != PowerMode::no_bind) {
    if (rotates(mode)) rotate_cores(candidates, turn);
    candidates.resize(placement.threads);
    for (const Candidate& candidate : candidates) placement.cpus.push_back(candidate.id);
  }
  placement.caches = smallest_caches(topology, candidates);
  return placement;
}

}  // namespace oarlock::cpu
