#pragma once

#include <list>
#include <memory>
#include <vector>

#include "scheduler.hpp"

namespace oarlock::backend::sim {

/// Work as it was asked for: addresses and values, but no hold on memory. Each call claims the
/// memory, which throws if it has gone, and gives the work to be run once.
using Recipe = Function<Function<void()>()>;

/// The work that some queues have been given since their capture began.
struct Capture {
  struct Mark {
    std::size_t branch, nodes;
  };
  struct Node {
    Recipe recipe{};  ///< Empty for a wait.
    Mark after{};
  };
  struct Branch {
    std::shared_ptr<Queue> queue;
    std::vector<Node> nodes{};
  };

  /// Throws for a queue that is not being captured here.
  [[nodiscard]] std::size_t branch_of(const Queue& queue) const;

  std::vector<Branch> branches;
  std::list<Mark> marks;
};

}  // namespace oarlock::backend::sim
