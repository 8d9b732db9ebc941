#include "ops/collectives/native_team.hpp"

#include <algorithm>

#include "ops/collectives/native.hpp"

namespace oarlock::detail::collectives {
namespace {

struct Stuck {
  NativeTeam::Flight flight;
  Error failure;
};

// Holds the risk of each until the vendor lets go of it.
void strand_until_over(base::Vector<Stuck> all) {
  const auto is_over = [](const Stuck& one) { return one.flight.stream->poll(one.flight.tick); };
  const auto outlast = [&](const base::Deadline& deadline, std::chrono::milliseconds period) {
    for (std::erase_if(all, is_over); !all.empty() && !deadline.passed();) {
      doze(period);
      std::erase_if(all, is_over);
    }
  };
  // Work whose peers have all come is about to end by itself.
  outlast(base::Deadline(std::chrono::milliseconds(100)), std::chrono::milliseconds(1));
  for (const auto& [flight, failure] : all) {
    stranded::add(
        {flight.stream, flight.tick}, made_by([&why = failure]() -> Error {
          return {why.code(),
                  base::format("{}. oarlock cannot stop that work, so it holds its stream, later "
                               "work and their memory until the library or its owner ends it",
                               why.what()),
                  why.vendor_code()};
        }));
  }
  outlast({}, std::chrono::milliseconds(20));
}

}  // namespace

void NativeTeam::enter(int rank, Flight flight) {
  const Lock lock(mutex_);
  if (is_whole() && !cause_) {
    Seating::Served served;
    if (const auto error = seating_.arrive(rank, flight.call, served)) give_up(*error);
    if (!served.empty()) changed_.notify_all();
  }
  if (cause_) throw_aborted(*cause_);
  if (link_) link_->count(flight.call);
  member_of(rank).flights.push_back(std::move(flight));
  if (!std::exchange(watched_, true)) post([self = shared_from_this()] { self->watch(); });
}

void NativeTeam::await_peers(int rank, bool wholly) {
  if (!is_whole()) return;
  const base::IdleScope idle;
  Lock lock(mutex_);
  const auto waits = [&] { return wholly ? seating_.waits(rank) : seating_.is_unanswered(rank); };
  base::Deadline().wait(changed_, lock, [&] { return !waits() || cause_; });
  if (waits()) throw_aborted(*cause_);
}

void NativeTeam::hand_over(int rank, int comparing_with) {
  const Lock lock(mutex_);
  if (cause_) throw_aborted(*cause_);
  Flight& flight = member_of(rank).flights.back();
  flight.handed_over = true;
  flight.comparing_with = comparing_with;
}

void NativeTeam::leave(int rank) {
  const Lock lock(mutex_);
  if (!is_whole()) return;
  if (const auto error = seating_.leave(rank)) give_up(*error);
}

void NativeTeam::abort(const Error& cause) noexcept {
  const Lock lock(mutex_);
  give_up(cause);
}

std::optional<Error> NativeTeam::cause() {
  const Lock lock(mutex_);
  return cause_;
}

void NativeTeam::give_up(const Error& cause) {
  if (cause_) return;
  cause_ = cause;
  changed_.notify_all();
  if (!std::exchange(watched_, true)) post([self = shared_from_this()] { self->watch(); });
}

void NativeTeam::watch() noexcept {
  const auto idle = [](const Member& member) { return member.flights.empty(); };
  while (!cause()) {
    doze(std::chrono::milliseconds(5));
    try {
      for (Member& member : members_) inspect(member);
      if (const Error* told = link_ ? link_->check_peers() : nullptr) abort(*told);
    } catch (const std::bad_alloc&) {
      abort(driver::current_error(ErrorCode::out_of_memory));
    }
    const Lock lock(mutex_);
    watched_ = cause_ || !std::ranges::all_of(members_, idle);
    if (!watched_) return;
  }
  wind_down();
}

void NativeTeam::inspect(Member& member) {
  const auto engine = member.engine.lock();
  for (Lock lock(mutex_); !member.flights.empty(); member.flights.pop_front()) {
    const Flight flight = member.flights.front();
    const int awaited =
        is_whole() && engine ? seating_.absent(engine->rank) : flight.comparing_with;
    lock.unlock();
    if (!flight.stream->poll(flight.tick) && engine) {
      if (!member.deadline && flight.stream->poll(flight.earlier_work)) {
        member.deadline.emplace(engine->timeout);
      }
      if (member.deadline && member.deadline->passed()) {
        abort(timed_out(engine->rank, awaited, *engine->timeout));
      }
      if (link_ && flight.comparing_with != nobody) {
        link_->look_for_circle(flight.call, flight.comparing_with);
      }
      try {
        engine->check_health();
      } catch (...) {
        abort(failure_of(engine->rank));
      }
      return;
    }
    // A lost device completes its streams, though its peers still wait for it.
    if (const Error* fault = flight.stream->session().driver.lost(); fault != nullptr && engine) {
      abort(failure_of(engine->rank, *fault));
    }
    member.deadline.reset();
    lock.lock();
  }
}

// No flight is added once there is a cause. Every stream fails before any rank is stopped, because
// stopping one may end the work of the others as though it were done.
void NativeTeam::wind_down() noexcept {
  const Error why = *cause();
  if (link_) link_->abort(why);
  const base::MustNotFail or_waits_would_hang;
  base::Vector<Stuck> stuck;
  for (Member& member : members_) {
    for (; !member.flights.empty(); member.flights.pop_front()) {
      const Flight& flight = member.flights.front();
      if (flight.stream->poll(flight.tick)) continue;
      const Error error = made_by([&]() -> Error {
        return {why.code(),
                base::format("{}: {} failed: {}", flight.stream->describe(), flight.call.name(),
                             aborted(why).what()),
                why.vendor_code()};
      });
      flight.stream->failures.fail_issued(flight.tick, flight.tick, make_failure(error));
      if (flight.risk && flight.handed_over) stuck.push_back({flight, error});
    }
  }
  for (const Member& member : members_) {  // side by side, since they may wait for each other
    if (auto engine = member.engine.lock()) post([engine] { engine->stop(); });
  }
  if (!stuck.empty()) {  // on a worker of its own, so as not to keep the link
    post([all = std::move(stuck)]() mutable { strand_until_over(std::move(all)); });
  }
}

}  // namespace oarlock::detail::collectives
