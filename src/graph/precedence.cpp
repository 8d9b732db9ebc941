#include "graph/precedence.hpp"

#include <algorithm>

namespace oarlock::detail {

Precedence::Precedence(const Operations& operations) {
  nodes_.reserve(operations.size());
  std::vector<OperationIndex> tails;
  for (const Operation& operation : operations) {
    const auto index = static_cast<OperationIndex>(nodes_.size());
    const std::vector<OperationIndex>& after = operation.after;
    const bool runs_on = after.size() == 1 && line(after[0]) == operation.line;
    if (runs_on) edges_.push_back(after[0]);
    LineClock clock = runs_on ? nodes_[after[0]].clock : clock_after(after);
    nodes_.push_back({std::move(clock), edges_.size(), operation.line});
    if (lines_.size() <= operation.line) lines_.resize(operation.line + 1);
    choose_branch(index, tails);
    lines_[operation.line].push_back(index);
  }
  branches_ = tails.size();
}

// The latest first, since only a later one can imply an earlier.
LineClock Precedence::clock_after(std::vector<OperationIndex> after) {
  std::ranges::sort(after, std::greater<>());
  LineClock clock;
  for (const OperationIndex earlier : after) {
    const LineMark* known = clock.find(line(earlier));
    if (known != nullptr && known->operation >= earlier) continue;
    edges_.push_back(earlier);
    clock = clock.joined(nodes_[earlier].clock).with({line(earlier), earlier});
  }
  return clock;
}

void Precedence::choose_branch(OperationIndex operation, std::vector<OperationIndex>& tails) {
  const std::vector<OperationIndex>& before = lines_[line(operation)];
  const std::size_t usual =
      before.empty() ? line(operation) % most_branches : branch(before.back());
  const auto continues = [&](OperationIndex tail) { return follows(operation, tail); };
  std::size_t chosen = usual;
  if (usual >= tails.size() || !continues(tails[usual])) {
    chosen = std::ranges::find_if(tails, continues) - tails.begin();
    if (chosen == most_branches) chosen = usual;
  }
  if (chosen == tails.size()) tails.emplace_back();
  tails[chosen] = operation;
  nodes_[operation].branch = static_cast<std::uint32_t>(chosen);
}

bool Precedence::follows(OperationIndex later, OperationIndex earlier) const noexcept {
  if (later <= earlier) return false;
  if (line(later) == line(earlier)) return true;
  const LineMark* known = nodes_[later].clock.find(line(earlier));
  return known != nullptr && known->operation >= earlier;
}

}  // namespace oarlock::detail
