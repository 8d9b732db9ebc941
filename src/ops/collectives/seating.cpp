#include "ops/collectives/seating.hpp"

#include <algorithm>

namespace oarlock::detail::collectives {

Call Seating::Seat::rest() const {
  Call unmatched = call;
  unmatched.to = to;
  unmatched.from = from;
  return unmatched;
}

std::optional<Error> Seating::arrive(int rank, const Call& call, Served& served) noexcept try {
  Seat& mine = seats_[rank];
  mine = {call, call.involves_all(), call.to, call.from};
  served.reserve(std::max<std::size_t>(seats_.size(), 4));
  bool meets_a_waiter = false;
  for (int peer = 0; peer < size(); ++peer) {
    const Seat& theirs = seats_[peer];
    if (peer == rank || !mine.needs(peer)) continue;
    if (theirs.left) return departure(peer);
    meets_a_waiter |= theirs.waits() && !theirs.needs(rank);
    if (theirs.needs(rank) && !Match(rank, call, peer, theirs.rest()).agreed) {
      return disagreement(rank, call, peer, theirs.call);
    }
  }
  if (std::ranges::all_of(seats_, &Seat::awaits_all)) {
    for (int each = 0; each < size(); ++each) {
      seats_[each].awaits_all = false;
      served.push_back(each);
    }
  }
  const auto pair = [&](int receiver, int sender) {
    if (receiver == nobody || sender == nobody) return;
    if (seats_[receiver].from != sender || seats_[sender].to != receiver) return;
    seats_[receiver].from = seats_[sender].to = nobody;
    served.push_back(receiver);
    served.push_back(sender);
  };
  pair(mine.to, rank);
  pair(rank, mine.from);
  return meets_a_waiter || call.kind == Kind::exchange ? find_circle(rank) : std::nullopt;
} catch (const std::bad_alloc&) {
  return failure_of(rank);
}

// Any new circle runs through the rank that came last.
std::optional<Error> Seating::find_circle(int first) const {
  if (!waits(first)) return std::nullopt;
  std::vector<int> held_by(seats_.size(), nobody), found{first};
  for (std::size_t next = 0; next < found.size() && held_by[first] == nobody; ++next) {
    for (int rank = 0; rank < size(); ++rank) {
      if (held_by[rank] != nobody || !is_behind(rank, found[next])) continue;
      held_by[rank] = found[next];
      found.push_back(rank);
    }
  }
  if (held_by[first] == nobody) return std::nullopt;
  std::string sides = side_of(first, seats_[first].call);
  for (int rank = held_by[first]; rank != first; rank = held_by[rank]) {
    sides += ", " + side_of(rank, seats_[rank].call);
  }
  return circle(sides);
}

std::optional<Error> Seating::leave(int rank) {
  seats_[rank] = {.call = {}, .left = true};
  const auto needs_it = [&](const Seat& seat) { return seat.needs(rank); };
  return std::ranges::any_of(seats_, needs_it) ? std::optional(departure(rank)) : std::nullopt;
}

bool Seating::is_unanswered(int rank) const {
  const Seat& seat = seats_[rank];
  return seat.waits() && seat.rest() == seat.call;
}

int Seating::absent(int rank) const {
  for (int peer = 0; peer < size(); ++peer) {
    if (is_behind(rank, peer)) return peer;
  }
  return nobody;
}

}  // namespace oarlock::detail::collectives
