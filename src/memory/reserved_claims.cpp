// Claims on reservations: which of their pages are there, and who else may still be using them.
#include "base/format.hpp"
#include "memory/claims.hpp"
#include "memory/pool/reservation.hpp"

namespace oarlock::detail {
namespace {

/// Leaps between the bytes that a claim touches and some ranges of its buffer, so it costs no more
/// than the fewer of the two. `first_in(rest)` gives the next of those ranges, and `visit` gets the
/// first touched run in each, until it returns false.
template <class First, class Visit>
void for_each_touched(const Claim& claim, First first_in, Visit visit) {
  const std::uint64_t origin = Internal::offset(claim.access.view);
  const order::Bytes rows = claim.bytes();
  std::size_t cursor = 0;
  const auto run_from = [&](std::uint64_t offset) -> arena::Range {
    if (const Scatter* many = claim.scatter()) {
      const order::Range run = order::Scattered{many->sorted(), origin}.run_from(offset, cursor);
      return {run.begin, run.end};
    }
    const order::Bytes run = rows.run_from(offset - origin);
    return {origin + run.begin, origin + run.end};
  };
  arena::Range rest{origin + rows.begin, origin + rows.end};
  while (const std::optional<arena::Range> found = first_in(rest)) {
    const arena::Range run = run_from(found->begin);
    if (run.empty() || (run.begin < found->end && !visit(run.within(*found)))) return;
    rest.begin = std::max(run.begin, found->end);
  }
}

}  // namespace

std::optional<arena::Range> Reservation::missing(const Claim& claim, const TaskFrame* task) {
  std::optional<Range> found;
  const Lock lock(mutex_);
  for_each_touched(
      claim, [&](Range rest) { return committed_.first_gap(rest); },
      [&](Range run) {
        bool stays = task != nullptr && !leaving_.first_gap(run);
        leaving_.for_each_run(run, [&](Range /*part*/, const SharedDeparture& departure) {
          stays = stays && departure->awaits(task);
        });
        if (!stays) found = run;
        return stays;
      });
  return found;
}

std::vector<order::Point> Reservation::earlier_users(const Claim& claim, const TaskFrame* task) {
  const Lock lock(mutex_);
  const auto first_busy = [&](Range rest) {
    std::optional<Range> run;
    while ((run = taken_back_.first_run(rest)) && taken_back_.at(run->begin)->work_has_ended()) {
      taken_back_.erase(*run);
    }
    return run;
  };
  SharedDeparture latest;
  for_each_touched(claim, first_busy, [&](Range run) {
    const SharedDeparture& one = taken_back_.at(run.begin);
    if (!one->awaits(task) && (!latest || latest->number < one->number)) latest = one;
    return true;
  });
  if (!latest) return {};
  return {latest->after.begin(), latest->after.end()};
}

void refuse_uncommitted(const Claim& claim, std::uint64_t begin, std::uint64_t end,
                        std::string_view who) {
  base::fail(ErrorCode::invalid_argument,
             "{} needs bytes {} to {} of {}, which are not committed; call Stream::commit on them "
             "first",
             who, begin, end, claim.describe());
}

void Claims::hold_pages() noexcept {
  for (Claim& claim : items_) {
    Reservation* const reservation = claim.record().reservation;
    if (reservation != nullptr && claim.hold == 0) claim.hold = reservation->hold();
  }
}

void Claims::end_holds() noexcept {
  names_reservation_ = false;
  for (Claim& claim : items_) {
    if (claim.hold != 0) claim.record().reservation->end_hold(std::exchange(claim.hold, 0));
  }
}

void Claims::require_committed(std::string_view operation) const {
  for (const Claim& claim : items_) {
    Reservation* const reservation = claim.record().reservation;
    const bool needed = need == Need::all || (need == Need::parts && claim.is_part());
    if (reservation == nullptr || !needed) continue;
    if (const auto gap = reservation->missing(claim)) {
      refuse_uncommitted(claim, gap->begin, gap->end, operation);
    }
  }
}

void Claims::follow_earlier_users(Progress& stream) const {
  for (const Claim& claim : items_) {
    Reservation* const reservation = claim.record().reservation;
    if (reservation == nullptr) continue;
    for (const order::Point& use : reservation->earlier_users(claim)) {
      if (use.timeline.get() == &stream || use.complete()) continue;
      stream.wait_for_reuse(Progress::of(use), use.tick);
    }
  }
}

void Claims::admit_reserved(Progress& stream, std::string_view operation) {
  hold_pages();
  require_committed(operation);
  follow_earlier_users(stream);
}

}  // namespace oarlock::detail
