#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "arena/lane.hpp"
#include "arena/policy.hpp"
#include "arena/regions.hpp"
#include "arena/survey.hpp"

namespace oarlock::arena {

/// Where a heap's memory comes from. It is called with no lock held, from many threads at once.
/// A refusal for want of memory is a result; any other failure to provide it is an exception.
class Source {
 public:
  virtual Headroom headroom() = 0;
  virtual std::optional<Origin> take_segment(std::uint64_t bytes) = 0;
  virtual std::optional<Origin> reserve(std::uint64_t bytes) = 0;
  virtual bool map(const Region& region, Range pages) = 0;
  /// False if the driver failed and the memory is still held.
  virtual bool unmap(const Region& region, Range pages) noexcept = 0;
  /// Frees a segment, or a reservation with nothing mapped.
  virtual void release(const Region& region) noexcept = 0;

 protected:
  ~Source() = default;
};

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
/// else. Otherwise the heap locks every lane for a moment, and moves ranges between lanes or
/// plans calls to the source, which it then makes with no lock held.
class Heap {
 public:
  Heap(Source& source, const Shape& shape);
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;

  class Stop;

  void add_lane(Lane& lane, const Stop& stop);
  /// All of the lane's memory must be free and idle. It stays in the heap.
  void remove_lane(Lane& lane, const Stop& stop);
  /// Takes the shape's initial bytes from the source. False if they cannot all be had.
  bool reserve_initial();

  /// From the lane's own memory, in constant time. Hold the lane's lock.
  Taken allocate(Lane& lane, Request request) const {
    return lane.allocate(request, max_shared_.load(std::memory_order_relaxed));
  }
  /// From any lane's memory that `lane` may use without waiting. Does not call the source.
  Taken borrow(Lane& lane, Request request, const Viewpoint& viewpoint);
  /// From the source, giving idle memory back as needed, or else from wherever the request fits.
  Taken grow(Lane& lane, Request request, const Viewpoint& viewpoint, Demand demand);
  /// Gives back up to about `bytes` of idle memory. Returns how much that was.
  std::uint64_t shrink(std::uint64_t bytes, const Viewpoint& viewpoint);
  /// Gives back idle memory beyond `keep_bytes`, and address ranges with nothing mapped.
  void trim(std::uint64_t keep_bytes, const Viewpoint& viewpoint);

  /// Memory that other threads are mapping or giving back is in no lane, so a failure at that time
  /// is not final. Waits briefly for them; false if nothing has moved since `moves` was read.
  bool await_moves(std::uint64_t moves_seen);
  std::uint64_t moves() const { return moves_.load(); }

  const Region& region_of(const Block& block) const { return regions_.at(block.address); }
  /// The longest run of free memory, whichever lanes hold it.
  std::uint64_t largest_free(const Stop& stop) const;

 private:
  struct Plan;
  struct Outcome;
  /// What a growth tries after each refusal: the usual amount; then the least, with all idle memory
  /// given back; then any free range at all, or a segment of the very size.
  enum class Effort { preferred, least, exact };

  Range place_in(Range run, Request request) const;
  Horizon horizon_of(const Lane& lane, const Viewpoint& viewpoint) const;
  Survey survey(std::uint64_t size, const Viewpoint& viewpoint) const;
  Taken borrow_block(Lane& lane, Request request, const Viewpoint& viewpoint);
  Taken borrow_run(Lane& lane, Request request, const Viewpoint& viewpoint, Survey& found,
                   bool any_region);
  std::optional<Plan> plan_pages(const Survey& found, Request request, Effort effort,
                                 std::uint64_t headroom);
  Plan plan_segment(const Survey& found, Request request, Effort effort, std::uint64_t headroom);
  std::uint64_t room_to_make(std::uint64_t bytes, Effort effort, std::uint64_t headroom);
  Taken try_growth(Lane& lane, Request request, const Viewpoint& viewpoint, Effort effort);
  bool add_reservation(SizeClass size_class, std::uint64_t at_least, std::uint64_t shared_bytes);
  Outcome carry_out(const Plan& plan, Survey& found, Stop& stop);
  std::uint64_t give_back(std::uint64_t bytes, std::uint64_t keep_bytes,
                          const Viewpoint& viewpoint);

  Source& source_;
  std::atomic<std::uint64_t> max_shared_{unbounded};
  Regions regions_;

  mutable base::Mutex<base::Rank::heap> mutex_;  // guards what follows, and changes to regions_
  Policy policy_;
  Lane unowned_;  // holds what no stream has taken yet
  std::vector<Lane*> lanes_;
  bool has_reserved_ = false;
  int moves_under_way_ = 0;
  std::atomic<std::uint64_t> moves_{0};
  std::condition_variable move_ended_;
};

/// Holds the heap's lock and every lane's, with the lanes settled.
class Heap::Stop {
 public:
  explicit Stop(const Heap& heap) : heap_(heap) { lock(); }
  Stop(const Stop&) = delete;
  Stop& operator=(const Stop&) = delete;
  ~Stop() {
    if (held_) unlock();
  }

  /// Those that were added.
  std::span<Lane* const> lanes() const { return std::span(heap_.lanes_).subspan(1); }

  void lock() {
    heap_.mutex_.lock();
    for (Lane* lane : heap_.lanes_) {
      lane->lock.lock();
      lane->settle();
    }
    held_ = true;
  }

  void unlock() {
    held_ = false;
    for (Lane* lane : heap_.lanes_) lane->lock.unlock();
    heap_.mutex_.unlock();
  }

 private:
  const Heap& heap_;
  bool held_ = false;
};

}  // namespace oarlock::arena
