#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "arena/block.hpp"

namespace oarlock::arena {

/// Small blocks often outlive large ones, so the two are kept in separate regions.
enum class SizeClass : std::uint8_t { small, large };

/// What a driver knows a region by.
struct Origin {
  void* handle = nullptr;
  std::uint64_t address = 0;  // of the region's first byte; 0 where memory is not a pointer
  std::uint64_t offset = 0;   // of that byte in the driver's allocation
};

/// One segment from the driver, or one reserved address range in which pages are mapped.
struct Region {
  Origin origin{};
  Range range{};  // in the heap's own addresses
  bool paged = false;
  SizeClass size_class = SizeClass::large;
  std::uint64_t shared_bytes = 0;  // this much at the start is open to both size classes
  std::uint64_t mapped_bytes = 0;  // of a paged one, with those that are being mapped

  std::uint64_t offset_of(std::uint64_t address) const { return address - range.begin; }
  bool admits(SizeClass wanted, std::uint64_t address) const {
    return wanted == size_class || offset_of(address) < shared_bytes;
  }
};

/// Lays regions out in one address space, never adjacent, so that blocks of different regions do
/// not merge and an address leads to its region in constant time. An address here is aligned as
/// the device's address for it is, up to max_alignment.
class Regions {
 public:
  static constexpr std::uint64_t max_alignment = std::uint64_t{1} << 32;
  static constexpr std::uint64_t max_bytes = size_bound - 2 * max_alignment;

  /// Needs no lock while `address` is allocated.
  const Region& at(std::uint64_t address) const noexcept { return in_slot(address / size_bound); }

  /// The ends of ranges, by their beginnings.
  using Ranges = std::map<std::uint64_t, std::uint64_t>;
  /// Entries made beforehand for the calls below, which then cannot fail. Each uses at most one.
  class Stock {
   public:
    explicit Stock(std::size_t count);
    void put(Ranges& ranges, Range range) noexcept;

   private:
    Ranges entries_;
  };

  /// Room for one region: add() it, or vacate() it.
  std::size_t claim_slot();
  void vacate(std::size_t slot) noexcept { vacant_.push_back(slot); }
  /// Sets the region's range. All of a paged region starts as a gap.
  const Region& add(std::size_t slot, Region region, std::uint64_t bytes, Stock& stock) noexcept;
  void remove(const Region& region) noexcept;
  bool full() const { return vacant_.empty() && slots_ == chunks_.size() * chunk_slots; }
  /// The paged regions in which nothing is mapped.
  std::vector<Region> unused() const;

  /// The unmapped parts of paged regions.
  const Ranges& gaps() const { return gaps_; }
  /// `range` lies inside one gap.
  void close_gap(Range range, Stock& stock) noexcept;
  /// Forgets the pieces in `range`. Unless it is `usable`, nothing is ever mapped there again.
  void open_gap(Range range, Stock& stock, bool usable = true) noexcept;

  /// The mapped parts. Each is one physical allocation, which is moved or given back only whole.
  const Ranges& pieces() const { return pieces_; }
  void add_piece(Range range, Stock& stock) noexcept { stock.put(pieces_, range); }

 private:
  static constexpr std::size_t chunk_slots = 256;
  using Chunk = std::array<Region, chunk_slots>;

  Region& in_slot(std::size_t slot) const noexcept {
    return (*chunks_[slot / chunk_slots])[slot % chunk_slots];
  }

  std::array<std::unique_ptr<Chunk>, 1024> chunks_;
  std::size_t slots_ = 0;
  std::vector<std::size_t> vacant_;  // has room for every slot
  Ranges gaps_, pieces_;
};

}  // namespace oarlock::arena
