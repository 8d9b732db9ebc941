#pragma once

#include "graph/precedence.hpp"

namespace oarlock::detail {

/// What a replay issues at once: one operation, or a vendor's graph of several.
struct ReplayStep {
  const Command* command = nullptr;
  const Origin* origin = nullptr;
  std::uint64_t bytes = 0;
  OperationIndex first = 0, end = 0;

  // Filled in by Timetable.
  std::size_t branch = 0;
  std::vector<std::uint32_t> waits{};  ///< For these steps of other branches.
  bool awaited = false;
};

/// What is true of any of some steps, and so of the entry that issues them.
struct StepTraits {
  void add(const Command& command) noexcept {
    deferred |= command.deferred() != nullptr;
    user_code |= command.runs_user_code();
    host_code |= command.runs_user_code() && command.host_only;
    workspace |= command.may_ask_for_workspace;
  }

  bool deferred = false, user_code = false, host_code = false, workspace = false;
};

/// Steps in an order that fits, each on a branch.
struct Timetable {
  Timetable() = default;
  /// The steps cover the operations, in order.
  Timetable(std::vector<ReplayStep> in_order, const Precedence& order);

  std::vector<ReplayStep> steps;
  std::size_t branches = 1;
  StepTraits traits;
};

}  // namespace oarlock::detail
