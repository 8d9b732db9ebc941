#pragma once

#include <optional>
#include <vector>

#include "arena/arena.hpp"
#include "arena/policy.hpp"
#include "arena/regions.hpp"

namespace oarlock::arena {

/// How far a lane's timeline has come, as the asking stream sees it.
struct Horizon {
  Tick completed = 0;
  Tick followed = 0;  // the asking stream's next work is ordered after this
  Tick fence = 0;     // the asking stream's own tick that stands for `followed`; 0 on its own lane
};

/// Free memory in some arena that the asking stream may use, or a gap that it could map.
struct Part {
  Range range{};
  Arena* arena = nullptr;  // null for a gap
  Block* block = nullptr;
  Tick fence = 0;  // on the asking stream; 0 when no work can still touch the part

  bool is_gap() const { return arena == nullptr; }
};

/// A view across all arenas of a heap, in which neighbours count as one even when different
/// streams hold them. It is valid until an arena changes.
class Survey {
 public:
  /// With `page_bytes` 0 it leaves the gaps out.
  Survey(const Regions& regions, std::uint64_t page_bytes, std::vector<Part> parts);

  /// The smallest run of free memory that holds `request`. With `any_region` the size classes
  /// and `max_shared` are set aside.
  std::optional<Range> best_run(Request request, std::uint64_t max_shared, bool any_region) const;

  std::uint64_t longest_run() const;

  struct Window {
    Range run;                   // free memory and gaps; the request goes at its start
    std::uint64_t unmapped = 0;  // of the whole pages that the request would touch
  };
  /// The place for `request` that needs the fewest new pages.
  std::optional<Window> best_window(Request request) const;

  /// Makes idle_ranges() leave shorter runs of pages alone.
  void overlook_pages_below(std::uint64_t bytes) { least_idle_run_ = bytes; }

  /// Of a range that is all free.
  bool is_idle(Range range) const;
  void leave_out(Range range);

  /// The idle segments and pieces outside `keep`. Segments that have been idle longest come first.
  std::vector<Range> idle_ranges(Range keep = {}) const;

  /// The parts, gaps included, cut to `ranges`, from the highest address down.
  std::vector<Part> parts_in(std::vector<Range> ranges) const;

 private:
  using Iterator = std::vector<Part>::const_iterator;
  template <class Admit, class Visit>
  void for_each_run(Admit&& admit, Visit&& visit) const;

  const Regions& regions_;
  std::uint64_t page_bytes_;
  std::uint64_t least_idle_run_ = 0;
  std::vector<Part> parts_;  // by address
};

/// Appends the parts of a free block that a stream with `horizon` on its lane may use.
void add_usable_parts(Arena& arena, Block* block, Horizon horizon, std::vector<Part>& parts);

/// Removes what parts_in() gave from the arenas that hold it: all, or none if it throws.
void remove_parts(const std::vector<Part>& parts);

/// Puts adjacent parts into `arena`, and returns the free block that holds them all.
Block* add_parts(Arena& arena, const std::vector<Part>& parts, Tick completed);
/// Adds the parts and allocates `place` from them. Its fence comes from the parts alone, since
/// merging can make memory look busier than it is.
Taken allocate_from(Arena& arena, const std::vector<Part>& parts, Range place, Tick completed);

/// The spare blocks that allocate_from() needs.
inline std::size_t blocks_for(std::size_t parts) {
  return parts * Arena::blocks_to_add + Arena::blocks_to_carve;
}

std::uint64_t total_size(const std::vector<Range>& ranges);
/// In order, with neighbours made one.
std::vector<Range> joined(std::vector<Range> ranges);
/// The first of `ranges` that add up to `bytes`, or all.
std::vector<Range> first_bytes(std::vector<Range> ranges, std::uint64_t bytes);

/// The whole pages that `range` touches.
Range pages_around(const Region& region, Range range, std::uint64_t page_bytes);

}  // namespace oarlock::arena
