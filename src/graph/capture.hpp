#pragma once

#include "graph/memory.hpp"
#include "graph/timetable.hpp"

namespace oarlock::detail {

/// The vendor's graphs of one graph, with the private queues and library handles that they were
/// captured with. Their workspaces belong to the GraphMemory.
class VendorGraphs {
 public:
  VendorGraphs(Session& session, std::shared_ptr<Turn> turn);
  VendorGraphs(const VendorGraphs&) = delete;
  VendorGraphs& operator=(const VendorGraphs&) = delete;
  ~VendorGraphs();

  /// Takes a step for each operation, and returns them with each run that the vendor takes as one.
  /// Throws only for lack of host memory or of a workspace, a lost device or an interruption.
  std::vector<ReplayStep> capture(const std::vector<ReplayStep>& operations,
                                  const Precedence& order, GraphMemory& memory,
                                  GraphAllocator& allocator);
  [[nodiscard]] std::size_t count() const noexcept;

 private:
  class Branch;
  class Piece;
  class Cutter;
  struct Objects;

  Session& session_;
  const std::shared_ptr<Turn> turn_;
  std::unique_ptr<Objects> objects_;
  std::vector<order::Point> after_;  // with room for what the destructor tells the reaper
};

}  // namespace oarlock::detail
