#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>

#include "base/reserve.hpp"
#include "base/sizes.hpp"

namespace oarlock::backend::sim {

inline constexpr std::uint64_t page_bytes = 2 * base::mib;
/// What fresh memory repeats. It is a NaN in every floating-point type.
inline constexpr std::uint16_t poison = 0x7ffb;

/// A range of simulated memory. It has two addresses: the device's, where the host faults, and
/// that of its bytes. Mapping is only bookkeeping; a page gets its poison, copy-on-write, when work
/// first names it. Misuse throws ErrorCode::invalid_argument.
class Region {
 public:
  struct Range {
    std::uint64_t begin, end;
  };

  /// With nothing mapped. Throws ErrorCode::out_of_memory if the host has no such address range.
  Region(std::uint64_t bytes, bool addressed);
  /// Wholly mapped, over memory that processes share. It has no poison.
  Region(std::uint64_t bytes, bool addressed, std::uint64_t alignment, int descriptor);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  [[nodiscard]] std::uint64_t size() const { return bytes_; }
  [[nodiscard]] std::byte* device_address() const { return device_address_; }

  void map(Range range, std::uint64_t piece_bytes);
  void unmap(Range range);
  void check_mapped(Range range);
  void check_one_piece(Range range);
  /// Where the range's bytes really are.
  std::byte* bytes_of(Range range);
  /// The same for a range that may have unmapped pages, where the host then faults.
  std::byte* bytes_around_holes(Range range);

  struct Remains {
    std::uint64_t mapped_bytes;
    bool claimed;
  };
  /// Makes every later use an error. Work that has a Claim can still finish.
  Remains retire();

 private:
  friend class Claim;

  struct Run {  // adjacent pieces of one size
    std::uint64_t end, piece_bytes;
  };
  using Runs = base::Map<std::uint64_t, Run>;  // by their beginning

  static void split(Runs& runs, std::uint64_t offset);
  static void erase(Runs& runs, Range range);
  static Runs::iterator run_at(Runs& runs, std::uint64_t offset);
  void require_inside(Range range) const;
  bool is_mapped(Range range);
  void require_mapped(Range range);
  std::byte* back(Range range);

  const std::uint64_t bytes_;
  std::byte* device_address_ = nullptr;
  std::mutex mutex_;
  std::byte* backing_ = nullptr;
  Runs mapped_, backed_;
  std::list<Range> claims_;
  bool backs_at_once_ = false;  // since work may reach any page through an earlier address
  bool retired_ = false;
};

/// Work's hold on the bytes that it will touch.
class Claim {
 public:
  /// Of host memory that the simulator does not manage.
  explicit Claim(void* host) : data_(static_cast<std::byte*>(host)) {}
  Claim(std::shared_ptr<Region> region, Region::Range range);
  Claim(Claim&&) noexcept = default;
  Claim& operator=(Claim&&) = delete;
  ~Claim();

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  std::shared_ptr<Region> region_;
  std::list<Region::Range>::iterator entry_{};
  std::byte* data_ = nullptr;
};

}  // namespace oarlock::backend::sim
