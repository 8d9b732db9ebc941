#pragma once

#include <optional>
#include <vector>

#include "arena/policy.hpp"
#include "arena/survey.hpp"

namespace oarlock::arena {

/// What a growth tries after each refusal: the usual amount; then the least, with all idle memory
/// given back; then any free range at all, or a segment of the very size.
enum class Effort { preferred, least, exact };

/// Calls to make to the source: first give back, then fill a window's gaps or take a segment.
struct Plan {
  /// Backs `range` with the piece that is at `from`, or else with new pieces.
  struct Fill {
    Range range;
    std::optional<std::uint64_t> from{};
  };

  std::vector<Range> give_back{};
  Range window{};
  std::vector<Fill> fills{};      // by address
  std::uint64_t piece_bytes = 0;  // of new pieces; the last of each fill may be shorter
  std::uint64_t segment_bytes = 0;
  Region segment{};
};

/// Chooses how to grow for one request. It changes nothing.
struct Planner {
  const Policy& policy;
  const Regions& regions;
  const Survey& found;
  Request request;
  Effort effort;
  std::uint64_t headroom;
  /// Gives memory back even if, going by `headroom`, that cannot make enough room.
  bool last_resort;

  /// Nullopt if no reservation has a place for the request.
  std::optional<Plan> with_pages() const;
  Plan with_segment() const;

 private:
  std::uint64_t shortfall(std::uint64_t bytes) const { return bytes - std::min(bytes, headroom); }
  bool is_futile(std::uint64_t bytes, const std::vector<Range>& idle) const {
    return !last_resort && total_size(idle) < shortfall(bytes);
  }
};

}  // namespace oarlock::arena
