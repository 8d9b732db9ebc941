#include "graph/timetable.hpp"

namespace oarlock::detail {

Timetable::Timetable(std::vector<ReplayStep> in_order, const Precedence& order)
    : steps(std::move(in_order)) {
  constexpr std::size_t most = Precedence::most_branches;
  constexpr std::size_t look_ahead = 16;           // a long graph's commands are not in any cache
  using Counts = std::array<std::uint32_t, most>;  // of steps, for each branch
  std::array<Counts, most> known{};
  // A vendor's graph has the workspaces of its operations' branches, so it follows their last
  // users.
  Counts last_users{};
  std::vector<std::uint32_t> step_of(order.size());
  for (std::uint32_t index = 0; index < steps.size(); ++index) {
    ReplayStep& step = steps[index];
    if (index + look_ahead < steps.size()) __builtin_prefetch(steps[index + look_ahead].command);
    step.branch = order.branch(step.first);
    branches = std::max(branches, step.branch + 1);
    Counts needed{};
    const auto follow = [&](std::uint32_t earlier) {
      std::uint32_t& count = needed[steps[earlier].branch];
      count = std::max(count, earlier + 1);
    };
    for (OperationIndex operation = step.first; operation < step.end; ++operation) {
      step_of[operation] = index;
      for (const OperationIndex earlier : order.edges(operation)) follow(step_of[earlier]);
      const std::uint32_t count = std::exchange(last_users[order.branch(operation)], index + 1);
      if (count != 0) follow(count - 1);
    }
    for (std::size_t other = 0; other < most; ++other) {
      if (other == step.branch || needed[other] <= known[step.branch][other]) continue;
      known[step.branch][other] = needed[other];
      step.waited_for[step.wait_count++] = needed[other] - 1;
      steps[needed[other] - 1].awaited = true;
    }
    traits.add(*step.command);
    if (const Deferred* deferred = step.command->deferred()) orders.push_back(deferred);
  }
  std::ranges::sort(orders, {}, &Deferred::turn);
  const auto same = [](const Deferred* one, const Deferred* next) {
    return one->turn() == next->turn();
  };
  orders.erase(std::unique(orders.begin(), orders.end(), same), orders.end());
}

}  // namespace oarlock::detail
