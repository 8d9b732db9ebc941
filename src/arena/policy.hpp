#pragma once

#include <unordered_set>

#include "arena/block.hpp"
#include "arena/regions.hpp"

namespace oarlock::arena {

/// What the device and the user ask of a heap. Sizes are multiples of `unit`.
struct Shape {
  std::uint64_t page_bytes = 0;         // 0 without virtual memory
  std::uint64_t granule_bytes = unit;   // the driver rounds a segment up to this
  std::uint64_t base_alignment = unit;  // of every segment
  std::uint64_t max_segment_bytes = Regions::max_bytes;
  std::uint64_t min_segment_bytes = 0;  // the driver likes none smaller
  std::uint64_t initial_bytes = 0;
  std::uint64_t growth_bytes = 0;  // 0 lets the policy choose
};

struct Request {
  std::uint64_t size = unit;       // a multiple of `unit`, at most Regions::max_bytes
  std::uint64_t alignment = unit;  // a power of two, from `unit` to Regions::max_alignment

  static constexpr std::uint64_t smallest_large = std::uint64_t{1} << 20;
  SizeClass size_class() const {
    return size < smallest_large ? SizeClass::small : SizeClass::large;
  }
};

/// The bytes in use in the whole heap, counting the request at hand.
struct Demand {
  std::uint64_t live = 0, peak_live = 0;
};

/// An estimate of how much more a heap could take now.
struct Headroom {
  std::uint64_t bytes = 0;
  bool set_by_user = false;                 // a limit is what bounds it, and not the device
  std::uint64_t address_limit = unbounded;  // of the whole process
};

/// The numbers behind a heap's choices: how much to grow by, and when to give memory back first.
///
/// Giving idle memory back before growing is what keeps waste low when shapes vary, but done at
/// every growth it would keep a repeating workload calling the driver for ever. So once a growth is
/// for the same size at the same number of live bytes as an earlier one, the heap only grows, and
/// thus settles, until live bytes set a new record.
class Policy {
 public:
  static constexpr std::uint64_t least_step = std::uint64_t{2} << 20;

  explicit Policy(const Shape& shape) : shape_(shape), paging_(shape.page_bytes != 0) {}

  const Shape& shape() const { return shape_; }

  /// Whether the heap grows by mapping pages.
  bool paging() const { return paging_; }
  void stop_paging() { paging_ = false; }

  /// To be called before each growth.
  void observe(Request request, Demand demand);
  void set_headroom(Headroom headroom);
  void gained(SizeClass size_class, std::uint64_t bytes);
  void lost(SizeClass size_class, std::uint64_t bytes);
  void made_piece(std::uint64_t bytes);
  /// After a trim the past says nothing about what is needed.
  void start_over();

  std::uint64_t reserved() const { return reserved_[0] + reserved_[1]; }

  /// The least that is worth asking the driver for.
  std::uint64_t step(SizeClass size_class) const;
  /// The segment that just holds `request`, and the one to take when there is room.
  std::uint64_t exact_segment(Request request) const;
  std::uint64_t preferred_segment(Request request) const;
  std::uint64_t whole_granules(std::uint64_t bytes) const;
  /// How many addresses to reserve beyond the `bytes` that are needed now.
  std::uint64_t spare_addresses(SizeClass size_class, std::uint64_t bytes) const;
  /// The size of new pieces. Large ones cost fewer calls to the driver.
  std::uint64_t piece_bytes(Request request) const;
  /// A block pins each piece that it touches. So once live bytes have come near the capacity, the
  /// heap replaces the pieces that are larger than this as it finds them idle.
  std::uint64_t largest_piece() const;
  /// While live bytes set records there, no block may end inside such a piece that is wholly free.
  /// That takes large requests off their lanes, so it lasts only for so many after each record.
  bool minds_cuts() const { return requests_to_mind_ != 0; }
  void count_request() { requests_to_mind_ -= minds_cuts() ? 1 : 0; }

  /// How much idle memory to give back, with no need to, before growing by `bytes`.
  std::uint64_t surplus(std::uint64_t bytes) const;

  /// With room to spare, shorter runs of idle pages are not worth finding or a call to the driver.
  std::uint64_t least_idle_run(Request request) const;

  /// A block in a much larger segment pins all of it. Near a limit that could make a later request
  /// fail, so a segment larger than this holds a single block that nearly fills it.
  std::uint64_t max_shared() const;

 private:
  Shape shape_;
  bool paging_;
  std::array<std::uint64_t, 2> reserved_{};
  std::uint64_t high_water_ = 0;
  std::uint64_t peak_live_ = 0;
  std::uint64_t capacity_ = unbounded;
  bool limited_ = false;
  bool loading_ = true;  // little has been freed yet, as while a model's weights come in
  std::uint64_t pieces_made_ = 0, largest_made_ = 0;
  std::uint64_t requests_to_mind_ = 0;
  std::uint64_t address_limit_ = unbounded;
  std::unordered_set<std::uint64_t> situations_;  // a hash of size and live bytes at each growth
  std::uint64_t repeats_ = 0;  // growths in a known situation since the last record
};

}  // namespace oarlock::arena
