#pragma once

#include <span>

#include "graph/operation.hpp"

namespace oarlock::detail {

/// Which of a recording's operations come after which. The order of recording is one that fits.
class Precedence {
 public:
  /// Branches beyond this many run one after another.
  static constexpr std::size_t most_branches = 8;

  explicit Precedence(const Operations& operations);

  [[nodiscard]] std::size_t size() const noexcept { return nodes_.size(); }
  [[nodiscard]] bool follows(OperationIndex later, OperationIndex earlier) const noexcept;
  /// What it directly follows, without what that implies.
  [[nodiscard]] std::span<const OperationIndex> edges(OperationIndex operation) const noexcept {
    const std::size_t begin = operation == 0 ? 0 : nodes_[operation - 1].edges_end;
    return {edges_.data() + begin, nodes_[operation].edges_end - begin};
  }
  /// Operations that follow one another share a branch, whichever streams recorded them.
  [[nodiscard]] std::size_t branch(OperationIndex operation) const noexcept {
    return nodes_[operation].branch;
  }
  [[nodiscard]] std::size_t branches() const noexcept { return branches_; }
  [[nodiscard]] std::uint32_t line(OperationIndex operation) const noexcept {
    return nodes_[operation].line;
  }
  /// Each line's operations, in order.
  [[nodiscard]] const std::vector<std::vector<OperationIndex>>& lines() const noexcept {
    return lines_;
  }

 private:
  struct Node {
    LineClock clock;  // may say nothing of its own line
    std::size_t edges_end = 0;
    std::uint32_t line = 0, branch = 0;
  };

  LineClock clock_after(std::vector<OperationIndex> after);
  void choose_branch(OperationIndex operation, std::vector<OperationIndex>& tails);

  std::vector<Node> nodes_;
  std::vector<OperationIndex> edges_;
  std::vector<std::vector<OperationIndex>> lines_;
  std::size_t branches_ = 0;
};

}  // namespace oarlock::detail
