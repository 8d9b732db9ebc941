#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "device/stranded.hpp"
#include "ops/collectives/engine.hpp"
#include "ops/collectives/mpi_link.hpp"
#include "ops/collectives/seating.hpp"

namespace oarlock::detail::collectives {

class NativeEngine;

/// The ranks of one vendor's communicator that were made together in this process.
///
/// A vendor's queue waits for a dead peer for ever. So while work is unfinished, a worker polls it
/// against the timeout, and on any failure fails the streams and then aborts every rank. Work that
/// cannot be aborted is stranded instead.
class NativeTeam : public std::enable_shared_from_this<NativeTeam> {
 public:
  /// An operation from its turn to its end.
  struct Flight {
    std::shared_ptr<LiveStream> stream;
    Call call;
    order::Tick earlier_work = 0, tick = 0;
    stranded::Risk risk;  ///< Set if the vendor cannot stop it.
    bool handed_over = false;
    int comparing_with = nobody;
  };

  NativeTeam(int size, std::unique_ptr<MpiLink> link)
      : size_(size), link_(std::move(link)), seating_(size) {}

  /// Before any other call.
  void add(const std::shared_ptr<NativeEngine>& engine) { members_.push_back({engine}); }
  /// Whether every rank is here, in order.
  [[nodiscard]] bool is_whole() const noexcept { return std::ssize(members_) == size_; }

  // These three are for a rank's latest operation, and throw once the communicator is aborted.

  /// Watches an operation that is about to be issued, and compares it with those of the other
  /// members.
  void enter(int rank, Flight flight);
  /// Waits for the other members here, rather than in a vendor's call that no timeout can end.
  /// Unless `wholly`, half an exchange will do: its peer may answer with two operations, of which
  /// the first needs this one.
  void await_peers(int rank, bool wholly);
  /// Before each call into the vendor's library.
  void hand_over(int rank, int comparing_with = nobody);

  /// The rank will enter nothing more.
  void leave(int rank);
  void abort(const Error& cause) noexcept;
  std::optional<Error> cause();

 private:
  using Lock = std::unique_lock<base::Mutex<base::Rank::team>>;

  struct Member {
    std::weak_ptr<NativeEngine> engine;
    std::deque<Flight> flights{};
    std::optional<base::Deadline> deadline{};  // of the first flight; the watcher's alone
  };

  Member& member_of(int rank) { return members_[is_whole() ? rank : 0]; }
  void give_up(const Error& cause);
  void watch() noexcept;
  void inspect(Member& member);
  void wind_down() noexcept;

  const int size_;
  const std::unique_ptr<MpiLink> link_;
  base::Mutex<base::Rank::team> mutex_;
  std::condition_variable changed_;
  std::vector<Member> members_;
  Seating seating_;  // if it is whole
  std::optional<Error> cause_;
  bool watched_ = false;
};

}  // namespace oarlock::detail::collectives
