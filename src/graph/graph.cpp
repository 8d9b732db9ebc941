// From a recording's script to a graph.
#include "graph/graph.hpp"

#include "base/log.hpp"

namespace oarlock {
namespace detail {

GraphState::GraphState(Lease device, const GraphOptions& options,
                       std::shared_ptr<const std::string> name, Script& recorded,
                       std::vector<OperationIndex> held_until, GraphAllocator& allocator)
    : session(std::move(device)),
      name(std::move(name)),
      memory(options.share_memory ? Internal::state(*options.share_memory)->memory
                                  : std::make_shared<GraphMemory>(*session)),
      held_until(std::move(held_until)),
      precedence(recorded.operations),
      footprint(recorded.operations, recorded.buffers),
      vendor_graphs_(*session, memory->turn) {
  std::vector<std::shared_ptr<Turn>> turns = recorded.turns;
  turns.push_back(memory->turn);
  std::ranges::sort(turns);
  turns.erase(std::unique(turns.begin(), turns.end()), turns.end());

  auto claims = std::make_unique<Claims>();
  claims->reserve(footprint.buffer_count());
  prefer_huge_pages(const_cast<Claim*>(claims->items().data()),
                    footprint.buffer_count() * sizeof(Claim));
  bool replayable = true;
  try {
    footprint.pin(*claims);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
    base::log(LogLevel::warning, "a graph can never be replayed: {}", error.what());
    replayable = false;  // and its commands' locations must not be looked at
  }
  auto placement = memory->place(recorded.operations, precedence, recorded.temporaries,
                                 this->held_until, allocator);
  if (replayable) prepare(options, recorded, placement, allocator);
  info.operations = recorded.operations.size();
  info.memory_bytes = placement.bytes;
  memory->keep(placement);

  script.operations.swap(recorded.operations);
  script.temporaries.swap(recorded.temporaries);
  script.buffers.swap(recorded.buffers);
  script.turns = std::move(turns);
  claims->release();
  spare_claims = claims.release();
}

void GraphState::prepare(const GraphOptions& options, const Script& recorded,
                         const Relocation& placement, GraphAllocator& allocator) {
  std::vector<ReplayStep> steps;
  reserve_long(steps, recorded.operations.size());
  if (!recorded.temporaries.empty()) placed_.reserve(recorded.operations.size());
  Slabs slabs;
  const Mover mover(placement, slabs);
  for (const Operation& operation : recorded.operations) {
    const Command* command = &operation.command();
    if (!operation.temporaries.empty()) {
      command = placed_.emplace_back(command->relocated(mover))->command;
    }
    const auto index = static_cast<OperationIndex>(steps.size());
    steps.push_back({command, &operation.origin, operation.bytes, index, index + 1});
  }
  const Device device = Internal::wrap(session->device);
  if (options.native && device.supports(Feature::graphs) == Support::native) {
    in_pieces_ = {vendor_graphs_.capture(steps, precedence, *memory, allocator), precedence};
    info.vendor_graphs = vendor_graphs_.count();
  }
  one_by_one_ = {std::move(steps), precedence};
  for (std::size_t branch = 1; branch < timetable(/*traced=*/false).branches; ++branch) {
    side_streams.emplace_back(
        device, StreamOptions{.name = base::format("branch {} of graph {}", branch, *name)});
  }
}

GraphState::~GraphState() {
  delete spare_claims.load();
  if (session->inherited()) return;
  const order::Point last = memory->turn->last();
  if (!last.timeline || last.complete()) return;
  for (const Operation& operation : script.operations) operation.command().keep_until(last);
}

}  // namespace detail

Device Graph::device() const { return detail::Internal::wrap(state_->session->device); }
GraphInfo Graph::info() const { return state_->info; }

}  // namespace oarlock
