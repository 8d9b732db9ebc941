#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

#include "arena/lane.hpp"
#include "arena/plan.hpp"
#include "arena/roster.hpp"
#include "arena/source.hpp"

namespace oarlock::arena {

class Errand;

/// The asking stream's knowledge of each stream, itself included. It is called with the heap's
/// locks held.
class Viewpoint {
 public:
  virtual Horizon horizon(const Lane& lane) const = 0;

 protected:
  ~Viewpoint() = default;
};

/// All the memory of one pool, and the choice of what goes where.
///
/// Each free range belongs to one lane. A request that its own lane can serve touches nothing
/// else. Otherwise the heap locks other lanes for a moment, and moves ranges between lanes or
/// plans calls to the source, which it then makes with no lock held. A call that throws loses no
/// memory, and can be made again.
class Heap {
 public:
  Heap(Source& source, const Shape& shape) : source_(source), policy_(shape) {}
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;

  class Stop;

  // For the next three, hold a stop that reaches only that lane.

  void add_lane(Lane& lane, const Stop& /*stop*/) { roster_.add(lane); }
  /// All of the lane's memory must be free and idle. It stays in the heap.
  void remove_lane(Lane& lane, const Stop& stop);
  /// Takes the lane's idle memory, and looks no more at the lane unless some is left or it is
  /// `busy`.
  void sweep(Lane& lane, Tick completed, bool busy);
  /// Calls `visit` with each lane that is due for a sweep, under its lock. It must call sweep().
  template <class Visit>
  void for_each_due(Visit&& visit) {
    const std::lock_guard lock(mutex_);
    roster_.for_each_due([&](Lane& lane) {
      const std::lock_guard held(lane.lock);
      visit(lane);
    });
  }

  /// Takes the shape's initial bytes from the source. False if they cannot all be had.
  bool reserve_initial();
  /// Later on, takes about `bytes` more idle memory, or one segment of that. False if it cannot.
  bool stock_up(std::uint64_t bytes);

  /// From the lane's own memory, in constant time. Hold the lane's lock. It declines large requests
  /// while the policy minds cuts.
  Taken allocate(Lane& lane, Request request) const {
    if (request.size > largest_in_lane_.load(std::memory_order_relaxed)) [[unlikely]] {
      return {};
    }
    return lane.allocate(request, max_shared_.load(std::memory_order_relaxed));
  }
  /// From any near lane's memory that `lane` may use without waiting. Does not call the source.
  Taken borrow(Lane& lane, Request request, const Viewpoint& viewpoint);
  /// Call this once for each request that needs grow(), however often that is tried.
  void observe(Request request, Demand demand);
  /// From the source, giving idle memory back as needed, with each effort up to the `utmost`.
  /// Unless this is the `last_resort`, it keeps idle memory that could not make enough room.
  Taken grow(Lane& lane, Request request, const Viewpoint& viewpoint, Effort utmost,
             bool last_resort);
  /// Gives back about `bytes` of idle memory, or all there is. It passes `most` only by one piece
  /// or segment that would otherwise keep a step or more, so that the caller can take a smaller
  /// one.
  void shrink(std::uint64_t bytes, const Viewpoint& viewpoint, std::uint64_t most = unbounded);
  /// Gives back idle memory beyond `keep_bytes`, and address ranges with nothing mapped.
  void trim(std::uint64_t keep_bytes, const Viewpoint& viewpoint, std::uint64_t most = unbounded);

  /// Memory that other threads are mapping or giving back is in no lane, so a failure at that time
  /// is not final. Waits briefly for them; false if there were none.
  bool await_moves();

  const Region& region_of(const Block& block) const { return regions_.at(block.address); }
  /// The longest run of free memory, whichever of the stop's lanes hold it.
  std::uint64_t largest_free(const Stop& stop);

 private:
  Range place_in(Range run, Request request) const;
  std::optional<Range> piece_cut_in(Range run, Request request) const;
  std::optional<Range> steer_clear_of_cuts(Survey& found, Request request) const;
  bool split_piece(Range piece, const Survey& found, Arena& arena, Tick completed, Stop& stop);
  void publish_policy();
  template <class Visit>
  void for_each_lane(const Stop& stop, const Viewpoint& viewpoint, Visit&& visit);
  Survey survey(std::uint64_t size, const Viewpoint& viewpoint, const Stop& stop);
  Taken borrow_block(Lane& lane, Request request, const Viewpoint& viewpoint, const Stop& stop);
  Taken borrow_run(Lane& lane, Request request, const Viewpoint& viewpoint, const Survey& found,
                   bool any_region);
  Taken try_growth(Lane& lane, Request request, const Viewpoint& viewpoint, Effort effort,
                   bool last_resort);
  bool add_reservation(SizeClass size_class, std::uint64_t at_least, std::uint64_t shared_bytes);
  void release_unused_reservations();
  void carry_out(Errand& errand, Stop& stop) noexcept;
  void give_back(std::uint64_t bytes, std::uint64_t keep_bytes, const Viewpoint& viewpoint,
                 std::uint64_t most = unbounded);
  bool gain_idle(const Plan& plan, Stop& stop);

  Source& source_;
  std::atomic<std::uint64_t> max_shared_{unbounded}, largest_in_lane_{unbounded};
  Regions regions_;

  base::Mutex<base::Rank::heap> mutex_;  // guards what follows, and changes to regions_
  Policy policy_;
  Lane unowned_;  // holds what no stream has; its own lock is not used
  Roster roster_;
  bool has_reserved_ = false;
  int moves_under_way_ = 0;
  std::condition_variable move_ended_;
};

/// Holds the heap's lock and some lanes', with those lanes settled: only lightly, if near.
class Heap::Stop {
 public:
  /// Which lanes it holds beside the one that it is given: none, the near ones, or all.
  enum class Reach { one, near, all };

  /// Unless the reach is `one`, `lane` becomes near.
  explicit Stop(Heap& heap, Reach reach = Reach::all, Lane* lane = nullptr) noexcept
      : heap_(heap), reach_(reach), lane_(lane) {
    lock();
  }
  Stop(const Stop&) = delete;
  Stop& operator=(const Stop&) = delete;
  ~Stop() {
    if (held_) unlock();
  }

  /// In the whole heap.
  std::size_t lane_count() const noexcept { return heap_.roster_.size(); }

  template <class Visit>
  void for_each_lane(Visit&& visit) const {
    if (reach_ == Reach::all) return heap_.roster_.for_each(visit);
    if (reach_ == Reach::near) return heap_.roster_.for_each_near(visit);
    if (lane_ != nullptr) visit(*lane_);
  }

  void lock() noexcept {
    heap_.mutex_.lock();
    if (reach_ != Reach::one && lane_ != nullptr) {
      const std::lock_guard held(lane_->lock);
      heap_.roster_.bring_near(*lane_);
    }
    for_each_lane([&](Lane& lane) {
      lane.lock.lock();
      reach_ == Reach::near ? lane.settle_lightly() : lane.settle();
    });
    held_ = true;
  }

  void unlock() noexcept {
    held_ = false;
    for_each_lane([](Lane& lane) { lane.lock.unlock(); });
    heap_.mutex_.unlock();
  }

 private:
  Heap& heap_;
  Reach reach_;
  Lane* lane_;
  bool held_ = false;
};

}  // namespace oarlock::arena
