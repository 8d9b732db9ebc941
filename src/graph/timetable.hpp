#pragma once

#include "command/recording_sink.hpp"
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
  std::array<std::uint32_t, Precedence::most_branches - 1> waited_for{};
  std::uint8_t wait_count = 0;
  bool awaited = false;

  /// For these steps of other branches.
  [[nodiscard]] std::span<const std::uint32_t> waits() const noexcept {
    return {waited_for.data(), wait_count};
  }
};

/// What is true of any of some steps, and so of the entry that issues them.
struct StepTraits {
  void add(const Command& command) noexcept {
    user_code |= command.runs_user_code();
    host_code |= command.runs_user_code() && command.host_only;
    workspace |= command.may_ask_for_workspace;
  }

  bool user_code = false, host_code = false, workspace = false;
};

/// Steps in an order that fits, each on a branch.
struct Timetable {
  Timetable() = default;
  /// The steps cover the operations, in order.
  Timetable(std::vector<ReplayStep> in_order, const Precedence& order);

  std::vector<ReplayStep> steps;
  std::size_t branches = 1;
  StepTraits traits;
  std::vector<const Deferred*> orders;  ///< One for each Deferred::turn, by that.
};

}  // namespace oarlock::detail
