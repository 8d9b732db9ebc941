// Where each temporary of a graph goes. It knows no device.
#pragma once

#include "graph/precedence.hpp"

namespace oarlock::detail {

/// A temporary that some operation uses.
struct Lifetime {
  /// The first and the last operation that needs it, on one line.
  struct Stretch {
    OperationIndex first, last;
  };

  std::uint64_t bytes = 0, alignment = 0;
  std::vector<Stretch> stretches{};  ///< By their first operations.
};

/// One allocation.
struct Room {
  std::uint64_t bytes = 0, alignment = 0;
};

struct Plan {
  struct Place {
    std::size_t room = 0;
    std::uint64_t offset = 0;
  };

  std::vector<Place> places;  ///< One for each lifetime.
  /// What it needs of each room: first of those that were given, and then of new ones.
  std::vector<Room> used;
};

/// Two lifetimes share bytes only if all of one's operations come before all of the other's. New
/// rooms take what the `given` cannot, and hold `largest_room` bytes at most, unless a single
/// lifetime needs more. Takes n log n steps.
Plan plan_memory(const Precedence& order, std::span<const Lifetime> lifetimes,
                 std::span<const Room> given, std::uint64_t largest_room);

}  // namespace oarlock::detail
