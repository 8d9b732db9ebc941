#pragma once

#include <list>

#include <oarlock/pool.hpp>

#include "graph/planner.hpp"
#include "graph/turn.hpp"

namespace oarlock::detail {

/// Takes a graph's memory from its pool. Graphs run on any stream, so the memory is allocated for a
/// private one that has no work, and is free of its previous owner at once.
class GraphAllocator {
 public:
  GraphAllocator(Pool pool, std::string graph) : pool_(std::move(pool)), graph_(std::move(graph)) {}

  Buffer allocate(std::uint64_t bytes, std::uint64_t alignment, std::string_view purpose);
  Buffer allocate_host(std::uint64_t bytes);
  LiveStream& stream();

 private:
  Pool pool_;
  std::string graph_;
  base::Mutex<base::Rank::fields> mutex_;
  std::optional<Stream> stream_;
};

/// The buffer is in use until then, although no claim has said so.
void keep_until(const Buffer& buffer, const order::Point& last_replay) noexcept;

/// The temporaries and workspaces of one graph, and of those that share it.
class GraphMemory {
 public:
  /// One graph's temporaries in it.
  class Placement final : public Relocation {
   public:
    Location operator()(Location location) const noexcept override {
      const Temporary* temporary = Temporary::at(location);
      return temporary != nullptr ? places_[temporary->index] + location.offset : location;
    }

    std::uint64_t bytes = 0;

   private:
    friend GraphMemory;
    std::vector<Location> places_;
    std::vector<std::pair<Buffer, Room>> added_;
  };

  explicit GraphMemory(Session& session);
  GraphMemory(const GraphMemory&) = delete;
  GraphMemory& operator=(const GraphMemory&) = delete;
  ~GraphMemory();

  /// Plans, and allocates what is lacking. That belongs to the placement until it is kept.
  /// `held_until` gives, for each temporary, an operation until which its own line needs it.
  Placement place(const Operations& operations, const Precedence& order,
                  const Temporaries& temporaries, std::span<const OperationIndex> held_until,
                  GraphAllocator& allocator);
  void keep(Placement& placement);

  /// For each branch, the workspaces that vendors' graphs were captured with.
  using Workspaces = std::array<std::vector<Buffer>, Precedence::most_branches>;
  /// Graphs that share memory never run at once, so each capture uses the workspaces of those
  /// before it. One that finds them lent to another thread's capture starts a set of its own.
  class LentWorkspaces {
   public:
    explicit LentWorkspaces(GraphMemory& memory);
    LentWorkspaces(const LentWorkspaces&) = delete;
    LentWorkspaces& operator=(const LentWorkspaces&) = delete;
    ~LentWorkspaces();

    std::vector<Buffer>& operator[](std::size_t branch) { return set_.front()[branch]; }

   private:
    GraphMemory& memory_;
    std::list<Workspaces> set_;
  };

  const std::shared_ptr<Turn> turn = std::make_shared<Turn>();

 private:
  const std::shared_ptr<Session> session_;
  const Region nowhere_;  // for empty temporaries
  base::Mutex<base::Rank::graph> mutex_;
  std::vector<std::pair<Buffer, Room>> rooms_;
  std::list<Workspaces> workspaces_;
};

}  // namespace oarlock::detail
