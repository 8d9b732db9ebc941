#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <optional>
#include <vector>

#include "base/deadline.hpp"
#include "order/timeline.hpp"

namespace oarlock::detail {

/// One device's allocations that wait for memory, in the order in which they are to be served.
///
/// A request that competes with a waiter stands behind it, even if its own lane could serve it, or
/// small requests could keep a large one waiting for ever. But the awaited work may in turn be
/// waiting for that request's thread, so a waiter holds others back only while the work moves.
class WaitingLine {
 public:
  class Place;

  [[nodiscard]] bool empty() const noexcept { return size_.load(std::memory_order_relaxed) == 0; }

 private:
  std::atomic<std::size_t> size_{0};
  base::Mutex<base::Rank::fields> mutex_;
  std::condition_variable changed_;
  std::list<Place*> places_;
};

/// One allocation's. It is in the line only once it has had to wait.
class WaitingLine::Place {
 public:
  /// Pools with the same `budget` compete for the device's memory.
  Place(WaitingLine& line, std::uint64_t pool_id, const void* budget) noexcept
      : line_(line), pool_id_(pool_id), budget_(budget) {}
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;
  ~Place();

  /// Waits for those ahead. Throws an interruption.
  void await_turn();
  /// Whether await_turn() would return at once.
  [[nodiscard]] bool has_turn() const;
  /// It is about to wait for memory, or what it waits for has moved. If the `device_is_short`, it
  /// holds back other pools too. The workspace of the operation at `task` goes to the front.
  void claim(bool device_is_short, const order::Point* task = nullptr);
  /// The other operations whose workspaces are in the line.
  [[nodiscard]] std::vector<order::Point> other_tasks() const;

 private:
  using Position = std::list<Place*>::iterator;

  [[nodiscard]] bool holds_back(const Place& later) const noexcept {
    return (pool_id_ == later.pool_id_ || (device_is_short_ && budget_ == later.budget_)) &&
           !claimed_until_.passed();
  }
  [[nodiscard]] const Place* one_ahead() const noexcept;
  void enter(Position before);

  WaitingLine& line_;
  const std::uint64_t pool_id_;
  const void* const budget_;
  // Guarded by the line's mutex.
  std::optional<Position> position_;
  base::Deadline claimed_until_{std::chrono::nanoseconds(0)};
  bool has_waited_ = false, device_is_short_ = false;
  bool bars_newcomers_ = false;  // so the line ends once there is enough for all
  const order::Point* task_ = nullptr;
};

}  // namespace oarlock::detail
