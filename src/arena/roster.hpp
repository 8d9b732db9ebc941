#pragma once

#include <array>
#include <atomic>
#include <list>

#include "arena/lane.hpp"

namespace oarlock::arena {

/// A heap's lanes, sorted so that an ordinary request need not look at thousands of them.
///
/// The few that asked the heap last are *near*, and every request sees their memory. The others are
/// swept before the heap grows, which takes their idle memory from them. A lane that has nothing
/// free after that is *quiet*, and costs nothing until a free stirs it.
///
/// Hold the heap's lock, and that of a lane which is passed.
class Roster {
 public:
  static constexpr std::size_t most_near = 16;

  std::size_t size() const noexcept {
    return near_.size() + stirred_.size() + lingering_.size() + quiet_.size();
  }
  static bool lists(const Lane& lane) noexcept { return lane.list_ != nullptr; }

  void add(Lane& lane) {
    lane.place_ = quiet_.insert(quiet_.end(), &lane);
    lane.list_ = &quiet_;
    lane.stirred_ = &newly_stirred_;
  }
  void remove(Lane& lane) noexcept {
    take_in_stirred();
    std::exchange(lane.list_, nullptr)->erase(lane.place_);
    lane.stirred_ = nullptr;
  }

  void bring_near(Lane& lane) noexcept {
    lane.stirred_ = nullptr;
    move(lane, near_);
    if (near_.size() > most_near) move(*near_.front(), stirred_);
  }
  /// After a sweep. It *lingers* if some of its free memory is still busy.
  void put_away(Lane& lane, bool lingers) noexcept {
    take_in_stirred();
    move(lane, lingers ? lingering_ : quiet_);
    lane.stirred_ = lingers ? nullptr : &newly_stirred_;
  }

  /// Visits each stirred lane, and the two that have lingered longest. `sweep` must put it away.
  template <class Sweep>
  void for_each_due(Sweep&& sweep) {
    take_in_stirred();
    for (int i = 0; i < 2 && !lingering_.empty(); ++i) move(*lingering_.front(), stirred_);
    for (std::size_t left = stirred_.size(); left != 0; --left) sweep(*stirred_.front());
  }

  template <class Visit>
  void for_each_near(Visit&& visit) const {
    for (Lane* lane : near_) visit(*lane);
  }
  template <class Visit>
  void for_each(Visit&& visit) const {
    for (const auto* list : {&near_, &stirred_, &lingering_, &quiet_}) {
      for (Lane* lane : *list) visit(*lane);
    }
  }

 private:
  static void move(Lane& lane, std::list<Lane*>& to) noexcept {
    to.splice(to.end(), *std::exchange(lane.list_, &to), lane.place_);
  }

  void take_in_stirred() noexcept {
    for (Lane* lane = newly_stirred_.exchange(nullptr); lane != nullptr;) {
      if (lane->list_ == &quiet_) move(*lane, stirred_);
      lane = lane->next_stirred_;
    }
  }

  std::list<Lane*> near_, stirred_, lingering_, quiet_;
  std::atomic<Lane*> newly_stirred_{nullptr};  // a stack, since a free has only its lane's lock
};

}  // namespace oarlock::arena
