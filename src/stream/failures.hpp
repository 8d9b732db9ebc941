#pragma once

#include "device/failure.hpp"
#include "stream/monitor.hpp"

namespace oarlock::detail {

/// Whether a stream has failed, and from which tick. The first failure stays until it is cleared.
class Failures {
 public:
  /// The failure that the work up to a tick leaves, whatever is cleared after that tick.
  struct Outcome {
    order::Tick tick = 0;
    Failure failure;
    Outcome *next = nullptr, **link = nullptr;
  };

  explicit Failures(LiveStream& stream) noexcept : stream_(stream) {}

  [[nodiscard]] bool any() const noexcept { return any_; }
  /// The failure that work up to `tick` left, if it has not been cleared.
  [[nodiscard]] Failure at(order::Tick tick);

  /// For the issuer: the command at `tick` has failed.
  void fail(order::Tick tick, Failure failure) noexcept;
  /// The work at `tick` has failed since it was issued, and with it all from `first` on.
  void fail_issued(order::Tick first, order::Tick tick, const Failure& failure) noexcept;
  /// The exception being handled came from asking the vendor about `tick`. It does not say which
  /// work failed, so all that has not been seen to succeed has.
  void fail_in_queue(order::Tick tick) noexcept { fail_issued(0, tick, current_failure()); }
  /// For the issuer: forgets the failure of all before `tick`, unless the device is lost.
  void clear(order::Tick tick) noexcept;
  /// The program has called clear_error, at `tick`, though its turn may not have come.
  void note_clearing(order::Tick tick) noexcept { forgiven_up_to_ = tick; }
  /// Nothing in the vendor's queue will run now, so all that is issued counts as complete.
  void lose(const Failure& fault) noexcept;

  // Hold the lock for the rest.
  /// Keeps the outcome up to date. Its tick is the stream's latest.
  void follow(Outcome& outcome) noexcept;
  /// The same for any tick. False, and it is not followed, if the outcome is known already: the
  /// work is complete, or the program has called clear_error since.
  [[nodiscard]] bool follow_earlier(Outcome& outcome) noexcept;
  void unfollow(const Outcome& outcome) noexcept;
  [[nodiscard]] const Failure& current() const noexcept { return failure_; }
  [[nodiscard]] bool lost() const noexcept { return lost_; }

 private:
  void set(order::Tick from, Failure failure) noexcept;
  void blame_outcomes(order::Tick first, order::Tick last, const Failure& failure) noexcept;

  LiveStream& stream_;
  std::atomic<bool> any_{false};
  bool lost_ = false;
  Failure failure_;
  Outcome* outcomes_ = nullptr;
  order::Tick failed_at_ = 0, cleared_at_ = 0;
  order::Tick first_spoiled_ = 0;  // by `failure_`; what was seen to succeed is before it
  std::atomic<order::Tick> forgiven_up_to_{0};
};

}  // namespace oarlock::detail
