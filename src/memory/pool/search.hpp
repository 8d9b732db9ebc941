#pragma once

#include <set>
#include <vector>

#include "memory/pool/pool.hpp"

namespace oarlock::detail {

/// One allocation that its lane could not serve at once, or one request for memory outside the
/// heap, from borrowing to the last
/// resort.
class PoolState::Search {
 public:
  Search(PoolState& pool, PoolLane& lane, arena::Request request, const Wish& wish);
  Search(const Search&) = delete;
  Search& operator=(const Search&) = delete;
  ~Search();

  /// No block when everything has been tried.
  arena::Taken run();
  /// Makes room in the same ways for pages outside the heap, until `map` succeeds.
  bool run(Function<bool()> map);

 private:
  /// Counts how often all the work that was pending at one look has ended since. Other threads can
  /// keep adding more, so this is what ends a series of waits.
  class Rounds {
   public:
    int after_look(const Backlog& backlog);

   private:
    std::vector<order::Point> left_;
    int count_ = -1;
  };

  arena::Taken from_own_lane();
  arena::Taken from_other_lanes();
  arena::Taken find_or_grow(bool last_resort);
  arena::Taken at_others_expense(bool last_resort);

  bool map_in_place_of_caches(Function<bool()>& map);
  bool take_turn();
  bool await_other_threads();

  bool leave_room_for_workspaces();
  bool keep_within_bound();
  bool hold_back(Backlog& backlog);

  bool widen_effort();
  bool await_frees(bool device_is_short);
  Timeout keep_independent(Backlog& backlog);
  void forget_hopeless(Backlog& backlog) const;

  PoolState& pool_;
  PoolLane& lane_;
  const arena::Request request_;
  const Wish& wish_;
  const bool is_workspace_ = wish_.is_workspace;
  const bool may_block_ = !inside_task() && !is_workspace_;
  bool may_hold_back_ = may_block_ && !pool_.is_staging;
  /// The last effort may strand a small block in a large segment, so pending frees come first.
  arena::Effort utmost_ = may_block_ ? arena::Effort::least : arena::Effort::exact;
  const bool has_floor_ = pool_.source_.floor() != 0;
  bool observed_ = false, gave_up_ = false;
  bool declined_ = false;  // it would have been held back, and may not wait
  Rounds holding_back_, awaiting_;
  std::set<std::uint64_t> hopeless_;  // streams, by id
  order::Point task_;                 // of a workspace, once it waits
  WaitingLine::Place place_;
};

}  // namespace oarlock::detail
