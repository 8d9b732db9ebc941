#include "arena/plan.hpp"

#include <map>

#include "base/sizes.hpp"

namespace oarlock::arena {
namespace {

/// Idle pieces that could be moved.
class Donors {
 public:
  Donors(const std::vector<Range>& idle, const Regions& regions, std::uint64_t largest) {
    for (const Range range : idle) {
      if (regions.at(range.begin).paged && range.size() <= largest) {
        by_size_.emplace(range.size(), range);
      } else {
        others_.push_back(range);
      }
    }
  }

  /// The smallest that covers `bytes` within `room`, or else the largest that does not cover them.
  std::optional<Range> take(std::uint64_t bytes, std::uint64_t room) {
    auto best = by_size_.lower_bound(bytes);
    if (best == by_size_.end() || best->first > room) {
      if (best == by_size_.begin()) return std::nullopt;
      best = by_size_.lower_bound(std::prev(best)->first);
    }
    return by_size_.extract(best).mapped();
  }

  /// What was not taken, the least useful first.
  std::vector<Range> rest() && {
    for (const auto& [size, range] : by_size_) others_.push_back(range);
    return std::move(others_);
  }

 private:
  std::multimap<std::uint64_t, Range> by_size_;
  std::vector<Range> others_;
};

}  // namespace

std::optional<Plan> Planner::with_pages() const {
  const auto window = found.best_window(request);
  if (!window) return std::nullopt;
  const std::uint64_t page_bytes = policy.shape().page_bytes;
  const Range run = window->run;
  const Range place{run.begin, align_up(run.begin, request.alignment) + request.size};
  const Range pages = pages_around(regions.at(run.begin), place, page_bytes);
  const bool preferred = effort == Effort::preferred;
  const std::uint64_t step =
      preferred ? base::round_up(policy.step(request.size_class()), page_bytes) : 0;
  Plan plan{.window = pages.within(run), .piece_bytes = policy.piece_bytes(request)};

  std::uint64_t to_move =
      std::max(shortfall(window->unmapped),
               preferred ? policy.surplus(std::max(window->unmapped, step)) : 0);
  std::vector<Range> idle;
  if (to_move != 0 || !preferred) idle = found.idle_ranges(pages);
  if (is_futile(window->unmapped, idle)) idle.clear();
  // After a refusal everything idle goes back, so that the driver can make the most of it.
  const bool small = request.size_class() == SizeClass::small;
  Donors donors(idle, regions, !preferred ? 0 : small ? page_bytes : policy.largest_piece());

  std::uint64_t fresh = 0, gap_end = 0;
  for (auto gap = regions.gaps().lower_bound(run.begin);
       gap != regions.gaps().end() && gap->first < pages.end; ++gap) {
    gap_end = gap->second;
    const std::uint64_t end = std::min(gap_end, pages.end);
    for (std::uint64_t at = gap->first; at < end; at = plan.fills.back().range.end) {
      if (const auto donor = to_move != 0 ? donors.take(end - at, gap_end - at) : std::nullopt) {
        plan.fills.push_back({{at, at + donor->size()}, donor->begin});
        to_move -= std::min(to_move, donor->size());
      } else {
        plan.fills.push_back({{at, end}});
        fresh += end - at;
      }
    }
  }
  plan.give_back = first_bytes(std::move(donors).rest(), preferred ? shortfall(fresh) : unbounded);
  if (plan.fills.empty()) return plan;

  if (Plan::Fill& last = plan.fills.back(); !last.from && last.range.end == pages.end) {
    const std::uint64_t room = std::min(headroom, step) + total_size(plan.give_back);
    const std::uint64_t wanted = std::min(step, base::round_down(room, page_bytes));
    last.range.end = std::min(gap_end, last.range.end + wanted - std::min(wanted, fresh));
  }
  plan.window.end = std::max(plan.window.end, plan.fills.back().range.end);
  return plan;
}

Plan Planner::with_segment() const {
  const Shape& shape = policy.shape();
  const bool preferred = effort == Effort::preferred;
  const std::uint64_t exact = policy.exact_segment(request);
  const std::uint64_t least = effort == Effort::exact ? exact : policy.whole_granules(exact);
  const std::uint64_t most = preferred ? policy.preferred_segment(request) : least;
  const std::uint64_t unwanted =
      preferred ? std::max(shortfall(most), policy.surplus(most)) : unbounded;
  Plan plan{.segment = {.size_class = request.size_class(),
                        .shared_bytes = shape.growth_bytes != 0 ? unbounded : 0}};
  if (unwanted != 0) plan.give_back = first_bytes(found.idle_ranges(), unwanted);
  if (is_futile(least, plan.give_back)) plan.give_back.clear();
  const std::uint64_t room = std::min(headroom, most) + total_size(plan.give_back);
  plan.segment_bytes = std::clamp(base::round_down(room, shape.granule_bytes), least, most);
  return plan;
}

}  // namespace oarlock::arena
