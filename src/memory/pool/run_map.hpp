#pragma once

#include <map>
#include <optional>

#include "arena/block.hpp"
#include "base/reserve.hpp"

namespace oarlock::detail {

/// A value for each of some runs of bytes. Neighbours with equal values are one run. No change can
/// fail, so one can follow a driver call, or be made in a destructor.
template <class Value>
class RunMap {
 public:
  using Range = arena::Range;

  [[nodiscard]] bool empty() const noexcept { return runs_.empty(); }
  /// For an offset that is in a run.
  [[nodiscard]] const Value& at(std::uint64_t offset) const noexcept {
    return first_ending_after(offset)->second.value;
  }

  /// These two give the first in `range`, cut to it.
  [[nodiscard]] std::optional<Range> first_run(Range range) const noexcept {
    const auto run = first_ending_after(range.begin);
    if (range.empty() || run == runs_.end() || run->first >= range.end) return std::nullopt;
    return range.within({run->first, run->second.end});
  }
  [[nodiscard]] std::optional<Range> first_gap(Range range) const noexcept {
    for (auto run = first_ending_after(range.begin); !range.empty(); ++run) {
      if (run == runs_.end()) return range;
      if (run->first > range.begin) return range.within({0, run->first});
      range.begin = run->second.end;
    }
    return std::nullopt;
  }

  /// Neither visit(run, value) nor visit(gap) may change this map.
  template <class Visit>
  void for_each_run(Range range, Visit visit) const {
    if (range.empty()) return;
    for (auto run = first_ending_after(range.begin); run != runs_.end() && run->first < range.end;
         ++run) {
      visit(range.within({run->first, run->second.end}), run->second.value);
    }
  }
  template <class Visit>
  void for_each_gap(Range range, Visit visit) const {
    while (const auto gap = first_gap(range)) {
      visit(*gap);
      range.begin = gap->end;
    }
  }
  [[nodiscard]] std::uint64_t bytes_in(Range range) const noexcept {
    std::uint64_t bytes = 0;
    for_each_run(range, [&](Range run, const Value& /*value*/) { bytes += run.size(); });
    return bytes;
  }

  void erase(Range range) noexcept {
    if (range.empty()) return;
    const base::MustNotFail to_split_a_run;
    split(range.begin);
    split(range.end);
    runs_.erase(runs_.lower_bound(range.begin), runs_.lower_bound(range.end));
  }
  /// The range is not empty.
  void assign(Range range, Value value = {}) noexcept {
    const base::MustNotFail to_add_a_run;
    erase(range);
    auto next = runs_.lower_bound(range.end);
    if (next != runs_.end() && next->first == range.end && next->second.value == value) {
      range.end = next->second.end;
      next = runs_.erase(next);
    }
    if (next != runs_.begin()) {
      Run& before = std::prev(next)->second;
      if (before.end == range.begin && before.value == value) {
        before.end = range.end;
        return;
      }
    }
    runs_.emplace_hint(next, range.begin, Run{range.end, std::move(value)});
  }

 private:
  struct Run {
    std::uint64_t end;
    Value value;
  };

  [[nodiscard]] auto first_ending_after(std::uint64_t offset) const noexcept {
    const auto after = runs_.upper_bound(offset);
    return after != runs_.begin() && std::prev(after)->second.end > offset ? std::prev(after)
                                                                           : after;
  }
  void split(std::uint64_t offset) {
    const auto after = runs_.lower_bound(offset);
    if (after == runs_.begin()) return;
    Run& run = std::prev(after)->second;
    if (run.end <= offset) return;
    runs_.emplace_hint(after, offset, run);
    run.end = offset;
  }

  base::Map<std::uint64_t, Run> runs_;  // by their beginning
};

}  // namespace oarlock::detail
