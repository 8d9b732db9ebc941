#pragma once

#include <oarlock/graph.hpp>

#include "graph/capture.hpp"
#include "graph/footprint.hpp"

namespace oarlock::detail {

/// All that a recording has written down.
struct Script {
  Operations operations;
  Temporaries temporaries;
  OutsideBuffers buffers;
  /// Of the graphs that were replayed into it, and once it is a graph its own, by address.
  std::vector<std::shared_ptr<Turn>> turns;
};

/// What a Graph names. Nothing in it changes once it is made, but for `spare_claims`.
class GraphState {
 public:
  /// Takes the script only if it succeeds. `held_until` is as for GraphMemory::place.
  GraphState(Lease device, const GraphOptions& options, std::shared_ptr<const std::string> name,
             Script& recorded, std::vector<OperationIndex> held_until, GraphAllocator& allocator);
  GraphState(const GraphState&) = delete;
  GraphState& operator=(const GraphState&) = delete;
  ~GraphState();

  /// A trace shows each operation, so while one is written no vendor's graph is launched.
  [[nodiscard]] const Timetable& timetable(bool traced) const noexcept {
    return traced || info.vendor_graphs == 0 ? one_by_one_ : in_pieces_;
  }

  const Lease session;
  const std::shared_ptr<const std::string> name;
  const std::shared_ptr<GraphMemory> memory;
  const std::vector<OperationIndex> held_until;
  const Precedence precedence;
  Script script;
  Footprint footprint;
  GraphInfo info;
  std::vector<Stream> side_streams;  ///< For the branches from 1 on.
  /// With room for every outside buffer, so that a replay need not allocate. Null while it is lent.
  std::atomic<Claims*> spare_claims{nullptr};

 private:
  void prepare(const GraphOptions& options, const Script& recorded, const Relocation& placement,
               GraphAllocator& allocator);

  std::vector<EntryPtr> placed_;
  VendorGraphs vendor_graphs_;
  Timetable one_by_one_, in_pieces_;
};

}  // namespace oarlock::detail
