#pragma once

#include <optional>
#include <vector>

#include "base/small_vector.hpp"
#include "ops/collectives/call.hpp"

namespace oarlock::detail::collectives {

/// Matches the calls of ranks that are all in this process, one call of each at a time. An error
/// means that some of them would wait for ever.
class Seating {
 public:
  /// Every rank, or pairs of a receiver and its sender.
  using Served = base::SmallVector<int, 8>;

  explicit Seating(std::size_t ranks) : seats_(ranks) {}

  /// Adds the ranks that this call has found a match for.
  std::optional<Error> arrive(int rank, const Call& call, Served& served) noexcept;
  std::optional<Error> leave(int rank);

  /// Whether any of the rank's call has yet to meet its match.
  [[nodiscard]] bool waits(int rank) const { return seats_[rank].waits(); }
  /// Whether all of it has.
  [[nodiscard]] bool is_unanswered(int rank) const;
  /// A rank that it waits for, or `nobody`.
  [[nodiscard]] int absent(int rank) const;

 private:
  struct Seat {
    Call call;
    // What has not met its match yet.
    bool awaits_all = false;
    int to = nobody, from = nobody;
    bool left = false;

    [[nodiscard]] bool waits() const { return awaits_all || to != nobody || from != nobody; }
    [[nodiscard]] bool needs(int rank) const { return awaits_all || to == rank || from == rank; }
    [[nodiscard]] Call rest() const;
  };

  [[nodiscard]] int size() const { return static_cast<int>(seats_.size()); }
  /// Whether the rank's call cannot end before the peer makes another.
  [[nodiscard]] bool is_behind(int rank, int peer) const {
    return peer != rank && seats_[rank].needs(peer) && !seats_[peer].needs(rank);
  }
  [[nodiscard]] std::optional<Error> find_circle(int first) const;

  std::vector<Seat> seats_;
};

}  // namespace oarlock::detail::collectives
