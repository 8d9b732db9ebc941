// What is in use, and the out-of-memory report.

#include <map>

#include "base/format.hpp"
#include "base/text.hpp"
#include "memory/pool/pool.hpp"

namespace oarlock::detail {
namespace {

std::string count_of_buffers(std::uint64_t count) {
  return base::format("{} buffer{}", count, count == 1 ? "" : "s");
}

}  // namespace

/// The live buffers of some pools, by label.
struct PoolState::Census {
  struct Group {
    std::uint64_t bytes = 0, count = 0, largest = 0;
  };
  std::map<std::string, Group> groups;

  void add(const std::string& label, std::uint64_t bytes) {
    Group& group = groups[label];
    group.bytes += bytes;
    ++group.count;
    group.largest = std::max(group.largest, bytes);
  }

  std::vector<std::pair<std::string, Group>> largest_first() const {
    std::vector<std::pair<std::string, Group>> sorted(groups.begin(), groups.end());
    std::stable_sort(sorted.begin(), sorted.end(),
                     [](const auto& a, const auto& b) { return a.second.bytes > b.second.bytes; });
    return sorted;
  }

  std::string lines() const {
    constexpr std::size_t most_lines = 8;
    const auto sorted = largest_first();
    std::string text = sorted.empty() ? "" : "\n  largest live buffers, by label:";
    for (std::size_t i = 0; i < std::min(sorted.size(), most_lines); ++i) {
      const auto& [label, group] = sorted[i];
      text += base::format("\n    {:>11}  {}", format_bytes(group.bytes),
                           label.empty() ? "(no label)" : base::quoted(label));
      if (group.count > 1) {
        text += base::format(", {} of up to {}", count_of_buffers(group.count),
                             format_bytes(group.largest));
      }
    }
    if (sorted.size() > most_lines) {
      text += base::format("\n    and {} smaller", sorted.size() - most_lines);
    }
    return text;
  }
};

void PoolState::add_live_buffers(Census& census) {
  shareables.for_each_live(
      [&](const BufferRecord& record) { census.add(record.label, record.size); });
  for (const auto& reservation : reservations.all()) {
    if (const auto bytes = reservation->bytes_in_use()) census.add(reservation->label, *bytes);
  }
  const Stop stop(heap_);
  for_each_lane(stop, [&](const PoolLane& lane) {
    for (const arena::Arena& arena : lane.arenas) {
      arena.for_each_block([&](const arena::Block* block) {
        if (block->is_free() || block->owner == nullptr) return;
        const auto& record = *static_cast<const BufferRecord*>(block->owner);
        census.add(record.label, record.size);
      });
    }
  });
}

std::vector<LabelUsage> PoolState::usage() {
  Census census;
  add_live_buffers(census);
  std::vector<LabelUsage> usage;
  for (const auto& [label, group] : census.largest_first()) {
    usage.push_back({label, group.bytes, group.count});
  }
  return usage;
}

/// What stands in the way, and what to do about it.
std::string PoolState::shortage(std::uint64_t bytes, std::uint64_t device_in_use,
                                std::uint64_t machine_in_use) {
  const auto share = [&](std::uint64_t used, std::string_view whose, std::uint64_t cap,
                         std::string_view what) {
    return base::format("{} of {} {}{} is in use", format_bytes(used), whose, format_bytes(cap),
                        what);
  };
  const auto remedy = [&](std::uint64_t cap, std::string_view other) {
    return base::format("; {} or {}", bytes > cap ? "ask for less" : "release buffers", other);
  };
  const std::uint64_t in_use = demand().live;
  const std::uint64_t pool_cap = source_.budget.cap();
  const std::uint64_t pool_room = minus_or_zero(pool_cap, in_use);
  const std::uint64_t device_room = minus_or_zero(source_.device_cap(), device_in_use);
  if (bytes > geometry_.max_bytes &&
      geometry_.max_bytes < std::min(pool_cap, source_.device_cap())) {
    return base::format("one buffer can have at most {}; split it",
                        format_bytes(geometry_.max_bytes));
  }
  const std::uint64_t machine_cap = source_.machine_cap();
  if (machine_cap != arena::unbounded &&
      minus_or_zero(machine_cap, machine_in_use) < std::min(pool_room, device_room)) {
    return share(machine_in_use, "the machine's", machine_cap, "") +
           ", in this device's pools and host pools" + remedy(machine_cap, "use a larger machine");
  }
  const std::string refusal = source_.last_refusal();
  if (!refusal.empty() && bytes <= std::min(pool_room, device_room)) {
    return base::format("the driver refused ({}); release buffers, here or in other processes",
                        refusal);
  }
  if (options.limit_bytes && pool_room <= device_room) {
    return share(in_use, "its", pool_cap, " limit") + remedy(pool_cap, "raise the limit");
  }
  if (source_.device_cap() == arena::unbounded) return "there is no room; release buffers";
  if (source_.device_cap() == memory_->limit()) {
    return share(device_in_use, "the device's", source_.device_cap(), " limit") +
           remedy(source_.device_cap(),
                  base::format("raise the limit ({}, Device::set_memory_limit)",
                               memory_->limit_source()));
  }
  const std::string used = share(device_in_use, "the device's", session->limits.total_bytes, "");
  if (memory_->reserve() == 0) return used + remedy(source_.device_cap(), "use a larger device");
  return base::format("{} and {} is its reserve{}", used, format_bytes(memory_->reserve()),
                      remedy(source_.device_cap(), "lower the reserve"));
}

/// A line for the report, if the allocation could not wait for them.
std::string PoolState::why_frees_are_pending() {
  Backlog backlog = measure_backlog();
  for (const auto& sibling : siblings()) sibling->add_to(backlog);
  for (const auto& [id, item] : backlog.items) {
    if (!item.stream().is_captured()) continue;
    return base::format(
        "\n  {} was freed on or used by {}, which is being captured into a graph, so nothing can "
        "wait for its work; end the capture, or synchronize that stream before it begins",
        format_bytes(item.bytes), item.stream().describe());
  }
  if (backlog.empty() || !inside_task()) return {};
  return "\n  some frees are pending, and a task or callback cannot wait for them; a workspace "
         "waits "
         "only for those that cannot depend on its own operation";
}

void PoolState::throw_out_of_memory(std::uint64_t bytes, const AllocateOptions& asked,
                                    std::string_view action) {
  const PoolStats now = stats();
  Census census;
  add_live_buffers(census);
  std::uint64_t others_in_use = 0, other_kind_in_use = 0, others_reserved = 0,
                others_guaranteed = 0;
  bool any_pending = now.pending_bytes != 0;
  for (const auto& sibling : siblings()) {
    if (sibling->is_staging) continue;
    (sibling->options.kind == options.kind ? others_in_use : other_kind_in_use) +=
        sibling->claimed_bytes();
    others_guaranteed += sibling->source_.floor();
    any_pending = any_pending || (!asked.wait && !sibling->measure_backlog().empty());
    others_reserved += sibling->source_.reserved;
    // Another pool's buffers do not count against this pool's limit.
    if (bytes <= minus_or_zero(source_.budget.cap(), now.in_use_bytes)) {
      sibling->add_live_buffers(census);
    }
  }

  const bool would_wait =
      !asked.wait && any_pending && bytes <= geometry_.max_bytes && could_ever_fit(bytes);
  const std::string cause =
      would_wait ? "it would have to wait for queued work that still uses freed memory, and `wait` "
                   "is false; try again later, or let it wait"
                 : shortage(bytes, now.in_use_bytes + others_in_use,
                            now.in_use_bytes + others_in_use + other_kind_in_use);
  std::string text = base::format(
      "{}: cannot {} {}{} from {}: {}", session->device.id, action, format_bytes(bytes),
      asked.label.empty() ? "" : " for " + base::quoted(asked.label), describe(), cause);
  const auto add_line = [&](std::string_view name, std::uint64_t size,
                            const std::string& more = {}) {
    text += base::format("\n  {:<20}{}{}", name, format_bytes(size), more);
  };
  add_line("asked for:", bytes, base::format(" ({} bytes)", bytes));
  if (options.limit_bytes) add_line("pool limit:", *options.limit_bytes);
  if (source_.device_cap() != arena::unbounded) add_line("device limit:", source_.device_cap());
  add_line("in use:", now.in_use_bytes, " in " + count_of_buffers(live_buffers()));
  add_line("cached:", minus_or_zero(now.reserved_bytes, now.in_use_bytes));
  if (now.pending_bytes != 0) add_line("of that, pending:", now.pending_bytes);
  add_line("largest free block:", now.largest_free_bytes);
  if (others_reserved != 0) add_line("in other pools:", others_reserved);
  if (others_guaranteed != 0) {
    add_line("guaranteed to them:", others_guaranteed, ", which counts as in use");
  }
  throw Error(ErrorCode::out_of_memory, text + why_frees_are_pending() + census.lines());
}

}  // namespace oarlock::detail
