// What a recording writes down.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "command/entry.hpp"
#include "memory/claims.hpp"
#include "order/frontier.hpp"

namespace oarlock::detail {

/// An operation's place in its recording, from 0.
using OperationIndex = std::uint32_t;
inline constexpr OperationIndex no_operation = UINT32_MAX;

/// An operation as a mark of a vector clock. A line is a recording's stream, or a branch of a graph
/// that was replayed there: its operations follow one another.
struct LineMark {
  std::uint32_t line;
  OperationIndex operation;

  [[nodiscard]] std::uint64_t key() const noexcept { return line; }
  [[nodiscard]] std::uint64_t height() const noexcept { return operation; }
  [[nodiscard]] bool spent() const noexcept { return false; }
};
using LineClock = order::Frontier<LineMark>;

/// Device memory that was allocated in a recording. Its commands' locations point here.
struct Temporary : Region {
  std::uint32_t index = 0;
  std::uint64_t bytes = 0, alignment = 0;
  /// Until its Buffer has gone; then `held_until` is its stream's last operation at that moment.
  bool held = true;
  std::uint32_t line = 0;
  OperationIndex held_until = no_operation;

  /// Null for any other memory.
  static const Temporary* at(Location location) noexcept {
    const bool is_one = location.region != nullptr && location.temporary();
    return is_one ? static_cast<const Temporary*>(location.region) : nullptr;
  }
};
using Temporaries = std::vector<std::shared_ptr<Temporary>>;

struct Operation {
  /// As first recorded. It owns the user's code, which every relocated copy refers to.
  std::shared_ptr<const Entry> source;
  /// With this recording's temporaries, not placed.
  std::shared_ptr<const Entry> entry;
  Origin origin;
  std::uint32_t line = 0;
  std::vector<OperationIndex> after{};  ///< What it directly follows.
  std::vector<Claim> outside{};         ///< Nothing pins these, so their locations may dangle.
  std::vector<std::uint32_t> temporaries{};
  std::uint64_t bytes = 0;
  bool is_programs_own = false;  ///< A task, a launch or a call, whose accesses `only` may replace.

  [[nodiscard]] const Command& command() const noexcept { return *entry->command; }
};
/// Claims point at the origins, so those must not move.
using Operations = std::deque<Operation>;

}  // namespace oarlock::detail
