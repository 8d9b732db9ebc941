// The best plan is too hard to find, so this tries two ways. A sweep that allocates and frees in
// the order of recording is always quick, and often good enough. Placing the largest first wastes
// less, but costs a step for each pair of lifetimes that overlap, so it runs within a budget.
#include "graph/planner.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "base/format.hpp"
#include "base/sizes.hpp"

namespace oarlock::detail {
namespace {

/// All the rooms end to end, as one range of addresses.
class Rooms {
 public:
  Rooms(std::span<const Room> given, std::uint64_t largest) : given_(given), largest_(largest) {
    for (const Room& room : given) begins_.push_back(begins_.back() + room.bytes);
  }

  [[nodiscard]] Plan::Place place_of(std::uint64_t address) const noexcept {
    if (address >= begins_.back()) {
      const std::uint64_t beyond = address - begins_.back();
      return {given_.size() + beyond / largest_, beyond % largest_};
    }
    const std::size_t room = std::ranges::upper_bound(begins_, address) - begins_.begin() - 1;
    return {room, address - begins_[room]};
  }

  /// The first address from there on where the lifetime is aligned, and within one room.
  [[nodiscard]] std::uint64_t fit(std::uint64_t address, const Lifetime& lifetime) const {
    while (address < std::uint64_t{1} << 62) {
      const auto [index, offset] = place_of(address);
      const Room room = index < given_.size() ? given_[index] : Room{largest_, lifetime.alignment};
      const std::uint64_t aligned = base::round_up(offset, lifetime.alignment);
      if (lifetime.alignment <= room.alignment && aligned + lifetime.bytes <= room.bytes) {
        return address - offset + aligned;
      }
      address += room.bytes - offset;
    }
    base::fail(ErrorCode::out_of_memory, "a graph's temporaries need more than 2^62 bytes");
  }

 private:
  std::span<const Room> given_;
  std::uint64_t largest_;
  std::vector<std::uint64_t> begins_{0};
};

struct Layout {
  std::vector<std::uint64_t> addresses;
  std::uint64_t top = 0;
};

struct Problem {
  Problem(const Precedence& order, std::span<const Lifetime> lifetimes, Rooms rooms)
      : order(order), lifetimes(lifetimes), rooms(std::move(rooms)), by_first(lifetimes.size()) {
    firsts.reserve(lifetimes.size());
    lasts.reserve(lifetimes.size());
    for (const Lifetime& lifetime : lifetimes) {
      firsts.push_back(lifetime.stretches[0].first);
      lasts.push_back(std::ranges::max(lifetime.stretches, {}, &Lifetime::Stretch::last).last);
    }
    std::iota(by_first.begin(), by_first.end(), 0);
    by_last = by_first;
    const auto sort = [](std::vector<std::uint32_t>& all, const std::vector<OperationIndex>& key) {
      if (std::ranges::is_sorted(key)) return;
      std::ranges::stable_sort(all, {}, [&](std::uint32_t one) { return key[one]; });
    };
    sort(by_first, firsts);
    sort(by_last, lasts);
  }

  [[nodiscard]] bool starts_after(const Lifetime& lifetime, OperationIndex earlier) const {
    return std::ranges::all_of(lifetime.stretches, [&](const Lifetime::Stretch& stretch) {
      return order.follows(stretch.first, earlier);
    });
  }

  /// Calls `begin` and `end` for the lifetimes, in the order of recording.
  template <class Begin, class End>
  void sweep(Begin begin, End end) const {
    std::size_t ended = 0;
    for (const std::uint32_t next : by_first) {
      while (lasts[by_last[ended]] < firsts[next]) end(by_last[ended++]);
      begin(next);
    }
  }

  /// No plan needs less.
  [[nodiscard]] std::uint64_t peak() const {
    std::uint64_t live = 0, most = 0;
    sweep([&](std::uint32_t one) { most = std::max(most, live += lifetimes[one].bytes); },
          [&](std::uint32_t one) { live -= lifetimes[one].bytes; });
    return most;
  }

  const Precedence& order;
  const std::span<const Lifetime> lifetimes;
  const Rooms rooms;
  std::vector<OperationIndex> firsts, lasts;
  std::vector<std::uint32_t> by_first, by_last;
};

/// Best fit, among the holes whose last users the newcomer follows.
class BestFitSweep {
 public:
  explicit BestFitSweep(const Problem& problem) : problem_(problem) {}

  Layout run() {
    layout_.addresses.resize(problem_.lifetimes.size());
    problem_.sweep([&](std::uint32_t one) { allocate(one); },
                   [&](std::uint32_t one) { free(one); });
    return std::move(layout_);
  }

 private:
  struct Hole {
    std::uint64_t end = 0;
    std::size_t branch = 0;  // that freed it, and so is likeliest to be able to take it
    std::vector<OperationIndex> users{};
  };
  using Holes = std::map<std::uint64_t, Hole>;

  [[nodiscard]] bool is_free_for(const Hole& hole, const Lifetime& lifetime) const {
    return std::ranges::all_of(
        hole.users, [&](OperationIndex user) { return problem_.starts_after(lifetime, user); });
  }

  void add(std::uint64_t begin, Hole hole) {
    if (begin == hole.end) return;
    by_size_[hole.branch].emplace(hole.end - begin, begin);
    holes_.emplace(begin, std::move(hole));
  }
  Hole take(Holes::iterator found) {
    by_size_[found->second.branch].erase({found->second.end - found->first, found->first});
    return std::move(holes_.extract(found).mapped());
  }

  Holes::iterator best_hole(const Lifetime& lifetime) {
    constexpr int most_probes = 8;
    auto best = holes_.end();
    for (const auto& sizes : by_size_) {
      auto next = sizes.lower_bound({lifetime.bytes, 0});
      for (int probes = 0; probes < most_probes && next != sizes.end(); ++probes, ++next) {
        const auto [size, begin] = *next;
        if (best != holes_.end() && size >= best->second.end - best->first) break;
        const auto hole = holes_.find(begin);
        if (problem_.rooms.fit(begin, lifetime) + lifetime.bytes <= begin + size &&
            is_free_for(hole->second, lifetime)) {
          best = hole;
        }
      }
    }
    if (best != holes_.end() || holes_.empty()) return best;
    const auto last = std::prev(holes_.end());  // one at the top can grow
    return last->second.end == layout_.top && is_free_for(last->second, lifetime) ? last : best;
  }

  void allocate(std::uint32_t one) {
    const Lifetime& lifetime = problem_.lifetimes[one];
    const auto found = best_hole(lifetime);
    const std::uint64_t begin = found != holes_.end() ? found->first : layout_.top;
    Hole hole = found != holes_.end() ? take(found) : Hole{begin};
    const std::uint64_t address = layout_.addresses[one] = problem_.rooms.fit(begin, lifetime);
    const std::uint64_t end = address + lifetime.bytes;
    if (address != begin) add(begin, {address, hole.branch, hole.users});
    if (end < hole.end) add(end, std::move(hole));
    layout_.top = std::max(layout_.top, end);
  }

  void free(std::uint32_t one) {
    constexpr std::size_t most_users = 16;
    std::uint64_t begin = layout_.addresses[one];
    Hole hole{begin + problem_.lifetimes[one].bytes, problem_.order.branch(problem_.lasts[one])};
    for (const auto& stretch : problem_.lifetimes[one].stretches)
      hole.users.push_back(stretch.last);
    const auto absorb = [&](Holes::iterator neighbour) {
      if (neighbour->second.branch != hole.branch ||
          neighbour->second.users.size() + hole.users.size() > most_users) {
        return;
      }
      begin = std::min(begin, neighbour->first);
      const Hole other = take(neighbour);
      hole.end = std::max(hole.end, other.end);
      for (const OperationIndex user : other.users) {
        const auto implies = [&](OperationIndex own) {
          return own == user || problem_.order.follows(own, user);
        };
        if (std::ranges::none_of(hole.users, implies)) hole.users.push_back(user);
      }
    };
    if (const auto above = holes_.find(hole.end); above != holes_.end()) absorb(above);
    if (auto below = holes_.lower_bound(begin);
        below != holes_.begin() && (--below)->second.end == begin) {
      absorb(below);
    }
    add(begin, std::move(hole));
  }

  const Problem& problem_;
  Layout layout_;
  Holes holes_;
  std::array<std::set<std::pair<std::uint64_t, std::uint64_t>>, Precedence::most_branches> by_size_;
};

/// For each lifetime, those that it may not share bytes with.
struct Conflicts {
  std::vector<std::vector<std::uint32_t>> of;
  std::uint64_t steps = 0;
};

// The last operation that does not come after the whole lifetime.
OperationIndex horizon_of(const Problem& problem, std::uint32_t one) {
  OperationIndex horizon = problem.lasts[one];
  for (const std::vector<OperationIndex>& line : problem.order.lines()) {
    for (const Lifetime::Stretch& stretch : problem.lifetimes[one].stretches) {
      if (line.empty() || problem.order.line(line[0]) == problem.order.line(stretch.last)) continue;
      const auto after = std::ranges::partition_point(line, [&](OperationIndex operation) {
        return !problem.order.follows(operation, stretch.last);
      });
      if (after != line.begin()) horizon = std::max(horizon, after[-1]);
    }
  }
  return horizon;
}

std::optional<Conflicts> find_conflicts(const Problem& problem, std::uint64_t budget) {
  const std::size_t count = problem.lifetimes.size();
  Conflicts conflicts;
  for (const Lifetime& lifetime : problem.lifetimes) {
    conflicts.steps += lifetime.stretches.size() * problem.order.lines().size();
  }
  if (conflicts.steps > budget) return std::nullopt;
  std::vector<std::size_t> ends(count);  // in by_first, of the later ones that each may meet
  for (std::size_t at = 0; at < count; ++at) {
    const OperationIndex horizon = horizon_of(problem, problem.by_first[at]);
    ends[at] = std::ranges::upper_bound(problem.by_first, horizon, {},
                                        [&](std::uint32_t one) { return problem.firsts[one]; }) -
               problem.by_first.begin();
    if ((conflicts.steps += ends[at] - at) > budget) return std::nullopt;
  }
  conflicts.of.resize(count);
  for (std::size_t at = 0; at < count; ++at) {
    const std::uint32_t one = problem.by_first[at];
    for (std::size_t later = at + 1; later < ends[at]; ++later) {
      const std::uint32_t other = problem.by_first[later];
      const auto is_over = [&](const Lifetime::Stretch& stretch) {
        return problem.starts_after(problem.lifetimes[other], stretch.last);
      };
      if (std::ranges::all_of(problem.lifetimes[one].stretches, is_over)) continue;
      conflicts.of[one].push_back(other);
      conflicts.of[other].push_back(one);
    }
  }
  return conflicts;
}

/// Each in turn takes the lowest address that is left to it.
Layout lowest_fit(const Problem& problem, const Conflicts& conflicts,
                  const std::vector<std::uint32_t>& turns) {
  constexpr std::uint64_t unplaced = UINT64_MAX;
  Layout layout{std::vector<std::uint64_t>(turns.size(), unplaced)};
  std::vector<std::pair<std::uint64_t, std::uint64_t>> taken;
  for (const std::uint32_t one : turns) {
    taken.clear();
    for (const std::uint32_t other : conflicts.of[one]) {
      const std::uint64_t begin = layout.addresses[other];
      if (begin != unplaced) taken.emplace_back(begin, begin + problem.lifetimes[other].bytes);
    }
    std::ranges::sort(taken);
    const Lifetime& lifetime = problem.lifetimes[one];
    std::uint64_t address = problem.rooms.fit(0, lifetime);
    for (const auto& [begin, end] : taken) {
      if (address + lifetime.bytes <= begin) break;
      if (end > address) address = problem.rooms.fit(end, lifetime);
    }
    layout.addresses[one] = address;
    layout.top = std::max(layout.top, address + lifetime.bytes);
  }
  return layout;
}

Layout best_layout(const Problem& problem) {
  Layout best = BestFitSweep(problem).run();
  const std::uint64_t peak = problem.peak(), good_enough = peak + peak / 64;
  if (best.top <= good_enough) return best;
  const std::uint64_t budget = 4'000'000 + 64 * problem.lifetimes.size();
  const std::optional<Conflicts> conflicts = find_conflicts(problem, budget);
  if (!conflicts) return best;

  std::vector<std::uint32_t> turns = problem.by_first;
  std::ranges::stable_sort(turns, std::greater<>(),
                           [&](std::uint32_t one) { return problem.lifetimes[one].bytes; });
  const std::uint64_t rounds = std::min<std::uint64_t>(16, 4 * budget / conflicts->steps);
  for (std::uint64_t round = 0; round < rounds && best.top > good_enough; ++round) {
    Layout layout = lowest_fit(problem, *conflicts, turns);
    // Those that stuck out choose first next time.
    std::stable_partition(turns.begin(), turns.end(), [&](std::uint32_t one) {
      return layout.addresses[one] + problem.lifetimes[one].bytes > good_enough;
    });
    if (layout.top < best.top) best = std::move(layout);
  }
  return best;
}

}  // namespace

Plan plan_memory(const Precedence& order, std::span<const Lifetime> lifetimes,
                 std::span<const Room> given, std::uint64_t largest_room) {
  for (const Lifetime& lifetime : lifetimes) largest_room = std::max(largest_room, lifetime.bytes);
  const Problem problem(order, lifetimes, Rooms(given, largest_room));
  const Layout layout = best_layout(problem);
  Plan plan{.places = {}, .used = std::vector<Room>(given.size())};
  plan.places.reserve(lifetimes.size());
  for (std::size_t one = 0; one < lifetimes.size(); ++one) {
    const auto [room, offset] =
        plan.places.emplace_back(problem.rooms.place_of(layout.addresses[one]));
    if (plan.used.size() <= room) plan.used.resize(room + 1);
    Room& used = plan.used[room];
    used = {std::max(used.bytes, offset + lifetimes[one].bytes),
            std::max(used.alignment, lifetimes[one].alignment)};
  }
  return plan;
}

}  // namespace oarlock::detail
