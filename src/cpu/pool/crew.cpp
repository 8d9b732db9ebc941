#include "cpu/pool/crew.hpp"

#include <bit>
#include <exception>

#include "base/format.hpp"
#include "base/process.hpp"
#include "base/signals.hpp"
#include "base/thread.hpp"

namespace oarlock::cpu {

/// The first exception of a loop. It lives on the caller's stack.
struct Outcome {
  std::span<Lane> lanes{};
  std::atomic<bool> failed{false};
  std::exception_ptr exception{};
};

namespace {

/// No claim is more than this fraction of a thread's even share, which bounds how long a slow core
/// or a heavy stretch keeps the others waiting.
constexpr std::uint32_t claims_per_share = 8;

std::uint32_t largest_claim_of(std::uint32_t units, std::uint32_t threads) {
  return std::max<std::uint32_t>(units / (threads * claims_per_share), 1);
}

Share make_share(std::uint64_t begin, std::uint64_t end, const Frame& caller) {
  return {begin, end, static_cast<std::uint64_t>(caller.layout.placement.threads),
          static_cast<std::uint64_t>(caller.host_seat)};
}

std::uint32_t channel_of(int seat) { return std::uint32_t{1} << seat % 32; }

void run_claim(const Job& job, Share claim) {
  const std::size_t last = (claim.end - std::size_t{1}) * job.step;
  try {
    job.call(job.body, claim.begin * job.step, last + std::min(job.step, job.count - last));
  } catch (...) {
    if (job.outcome->failed.exchange(true)) return;
    job.outcome->exception = std::current_exception();
    for (Lane& lane : job.outcome->lanes) lane.cancel();
  }
}

/// Runs `first`, then whatever else can be claimed. Claims start small, in case items are heavy.
void drain(Lane& lane, Share first, int seat, Lane::End end) {
  std::uint32_t done = 0;
  for (std::optional claim = first; claim;) {
    run_claim(lane.job(), *claim);
    done += claim->size();
    claim = lane.claim(seat, end, std::min(done * 4, lane.largest_claim()));
  }
  lane.finish(done);
}

void drain_as_caller(Lane& lane, Lane::End end) {
  if (const auto first = lane.claim(Lane::any_seat, end, 1)) {
    drain(lane, *first, Lane::any_seat, end);
  }
}

}  // namespace

class Crew::Worker {
 public:
  Worker(Crew& crew, int seat) : crew_(crew), seat_(seat), lane_(crew.own_lanes_[seat]) {}

  void serve() {
    std::atomic<int>& awake = crew_.job_watch_.pool_threads_awake;
    while (!crew_.dismissed_) {
      ++awake;
      base::adopt_program_signals();
      do {
        help();
      } while (poll());
      --awake;
      base::block_signals();
      sleep();
    }
  }

 private:
  static constexpr int unpinned = -1;

  /// Its own share first, then those of the other seats, then the common lanes.
  void help() {
    work_on(lane_, Lane::End::front);
    const int seats = crew_.seats_in_use_.load(std::memory_order_relaxed);
    for (int step = 1; step < seats && !lane_.has_work_for(seat_); ++step) {
      work_on(crew_.own_lanes_[(seat_ + step) % seats], Lane::End::back);
    }
    for (std::uint32_t taken = crew_.common_lanes_taken_; taken != 0; taken &= taken - 1) {
      work_on(crew_.common_lanes_[std::countr_zero(taken)], Lane::End::front);
    }
  }

  void work_on(Lane& lane, Lane::End end) {
    const auto first = lane.claim(seat_, end, 1);
    if (!first) return;
    const Layout& layout = *lane.job().layout;
    take_seat(layout);
    lane.float_mode().adopt();
    const Frame frame(layout, seat_, static_cast<int>(first->host_seat));
    drain(lane, *first, seat_, end);
  }

  void take_seat(const Layout& layout) {
    const int cpu = layout.bound() ? layout.placement.cpus[seat_] : unpinned;
    if (cpu == cpu_) return;
    const CpuMask mask = cpu == unpinned ? CpuMask::of_process() : CpuMask({&cpu, 1});
    const int error = mask.bind_this_thread();
    if (error != 0 && cpu != unpinned) {
      layout.bind_error = error;
    } else {
      cpu_ = cpu;
    }
  }

  [[nodiscard]] bool any_work() const {
    const auto has_work = [&](const Lane& lane) { return lane.has_work_for(seat_); };
    for (std::uint32_t taken = crew_.common_lanes_taken_; taken != 0; taken &= taken - 1) {
      if (has_work(crew_.common_lanes_[std::countr_zero(taken)])) return true;
    }
    return std::any_of(crew_.own_lanes_.begin(), crew_.own_lanes_.begin() + crew_.seats_in_use_,
                       has_work);
  }

  /// While only one loop runs, a worker with an empty lane has nothing to do, and reading the
  /// others' lanes would slow their owners. Never inlined, so that a profile tells it from work.
  [[nodiscard, gnu::noinline]] bool poll() const {
    const auto found_work = [&] {
      return lane_.has_work_for(seat_) || (crew_.common_lanes_taken_ != 0 && any_work());
    };
    std::chrono::nanoseconds on_duty{0};
    if (crew_.job_watch_.send_for_worker != nullptr && crew_.spin_.count() != 0) {
      on_duty = std::min<std::chrono::nanoseconds>(crew_.spin_, JobWatch::duty);
      Lookout lookout(crew_.job_watch_);
      for (Spinner spinner(on_duty, on_duty); spinner.spin(); lookout.look()) {
        if (found_work()) return true;
      }
    }
    for (Spinner spinner(crew_.spin_ - on_duty); !crew_.dismissed_ && spinner.spin();) {
      if (found_work()) return true;
    }
    return false;
  }

  void sleep() const {
    std::atomic<State>& state = crew_.states_[seat_];
    state = State::asleep;
    std::uint32_t bell = crew_.bell_.fetch_add(0);
    if (any_work()) state = State::awake;
    for (; state == State::asleep && !crew_.dismissed_; bell = crew_.bell_) {
      futex_wait(crew_.bell_, bell, channel_of(seat_));
    }
  }

  Crew& crew_;
  const int seat_;
  Lane& lane_;
  int cpu_ = unpinned;
};

Crew::Crew(int seats, std::chrono::nanoseconds spin)
    : spin_(spin), generation_(base::fork_generation()), own_lanes_(seats), states_(seats) {}

void Crew::run(Job job, std::uint32_t units, const Frame& caller) {
  const int seats = caller.layout.placement.threads;
  for (int most = seats_in_use_; most < seats;) seats_in_use_.compare_exchange_weak(most, seats);

  Outcome outcome;
  job.outcome = &outcome;
  if (!own_lanes_taken_.exchange(true, std::memory_order_acquire)) {
    run_spread(job, units, caller);
    own_lanes_taken_.store(false, std::memory_order_release);
  } else {
    run_in_common_lane(job, units, caller);
  }
  if (outcome.exception) std::rethrow_exception(outcome.exception);
}

void Crew::run_spread(const Job& job, std::uint32_t units, const Frame& caller) {
  const int seats = caller.layout.placement.threads;
  const std::uint32_t shares = std::min<std::uint32_t>(units, seats);
  // The caller has the first share. The rest go to the lowest seats, which have the fastest cores.
  const auto lane_of = [&](int share) -> Lane& {
    return own_lanes_[share == 0 ? caller.seat : share - (share <= caller.seat ? 1 : 0)];
  };
  job.outcome->lanes = std::span(own_lanes_).first(seats);
  const std::uint32_t largest_claim = largest_claim_of(units, shares);
  for (std::uint32_t share = shares, end = units; share-- > 0;) {
    const std::uint32_t begin = (units * share + shares - 1) / shares;
    lane_of(share).offer(job, make_share(begin, end, caller), largest_claim);
    end = begin;
  }
  // With other loops under way, the owners of these lanes may be busy.
  const bool alone = common_lanes_taken_ == 0 && caller.seat == caller.host_seat;
  const int owners = static_cast<int>(shares) - (caller.seat < static_cast<int>(shares) ? 0 : 1);
  rouse(alone ? owners : seats, caller.host_seat, static_cast<int>(shares) - 1);

  drain_as_caller(lane_of(0), Lane::End::front);
  for (std::uint32_t share = shares - 1; share > 0; --share) {
    drain_as_caller(lane_of(share), Lane::End::back);
  }
  for (std::uint32_t share = 0; share < shares; ++share) wait_for(lane_of(share));
}

void Crew::run_in_common_lane(const Job& job, std::uint32_t units, const Frame& caller) {
  std::uint32_t taken = common_lanes_taken_;
  std::uint32_t mine = 0;
  do {
    mine = ~taken & (taken + 1);
    if (mine == 0) return job.call(job.body, 0, job.count);  // the workers have plenty to do
  } while (!common_lanes_taken_.compare_exchange_weak(taken, taken | mine));

  Lane& lane = common_lanes_[std::countr_zero(mine)];
  const int seats = caller.layout.placement.threads;
  job.outcome->lanes = {&lane, 1};
  lane.offer(job, make_share(0, units, caller), largest_claim_of(units, seats));
  rouse(seats, caller.host_seat, static_cast<int>(units) - 1);
  drain_as_caller(lane, Lane::End::front);
  wait_for(lane);
  common_lanes_taken_ &= ~mine;
}

void Crew::rouse(int seats, int skipped, int most) noexcept {
  bell_.fetch_add(0);
  std::uint32_t channels = 0;
  for (int seat = 0; seat < seats && most > 0; ++seat) {
    if (seat == skipped || states_[seat] == State::awake) continue;
    const State before = states_[seat].exchange(State::awake);
    if (before == State::asleep) channels |= channel_of(seat);
    if (before == State::unstarted && !start_worker(seat)) {
      states_[seat] = State::unstarted;
      break;
    }
    --most;
  }
  if (channels == 0) return;
  base::note_program_signals();
  ++bell_;
  futex_wake(bell_, channels);
}

bool Crew::start_worker(int seat) noexcept {
  return base::start_thread("oarlock-pool",
                            [crew = shared_from_this(), seat] { Worker(*crew, seat).serve(); });
}

void Crew::wait_for(Lane& lane) const {
  // In a child that a body forked, the threads that hold claims do not exist.
  if (lane.wait(spin_, generation_ == base::fork_generation() ? Timeout() : Timeout(0))) return;
  base::fail(ErrorCode::forked,
             "this process was forked inside a parallel_for, so that loop cannot end here; "
             "fork outside the loop, or exec or _exit in its body");
}

void Crew::dismiss() noexcept {
  dismissed_ = true;
  ++bell_;
  futex_wake(bell_, all_channels);
}

}  // namespace oarlock::cpu
