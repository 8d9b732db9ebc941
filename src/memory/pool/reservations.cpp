#include "memory/pool/reservation.hpp"

namespace oarlock::detail {

void Reservations::add(Reservation& reservation) {
  const std::lock_guard lock(mutex_);
  all_.emplace(&reservation, reservation.shared_from_this());
}

// The callers of these two keep the reservation alive, so it does not end under the lock.

void Reservations::remove(Reservation& reservation) noexcept {
  const std::lock_guard lock(mutex_);
  all_.erase(&reservation);
}

void Reservations::set_unsettled(Reservation& reservation, bool unsettled) noexcept {
  const base::MustNotFail in_a_destructor;
  const std::lock_guard lock(mutex_);
  if (unsettled) {
    unsettled_.try_emplace(&reservation, reservation.shared_from_this());
  } else {
    unsettled_.erase(&reservation);
  }
  any_unsettled_ = !unsettled_.empty();
}

Reservations::List Reservations::list(const Set& set) {
  List listed;
  const std::lock_guard lock(mutex_);
  listed.reserve(set.size());
  for (const auto& [address, reservation] : set) listed.push_back(reservation);
  return listed;
}

void Reservations::give_back() {
  for (const auto& reservation : unsettled()) {
    reservation->poll();
    reservation->give_back();
  }
}

void Reservations::add_to(Backlog& backlog) {
  for (const auto& reservation : unsettled()) reservation->add_to(backlog);
}

bool Reservations::await_holds() {
  return std::ranges::any_of(unsettled(), &Reservation::await_holds);
}

}  // namespace oarlock::detail
