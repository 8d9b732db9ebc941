#pragma once

#include <optional>

#include "arena/policy.hpp"
#include "arena/regions.hpp"

namespace oarlock::arena {

/// Where a heap's memory comes from. It is called with no lock held, from many threads at once.
/// A refusal for want of memory is a result; any other failure to provide it is an exception.
class Source {
 public:
  virtual Headroom headroom() = 0;
  virtual std::optional<Origin> take_segment(std::uint64_t bytes) = 0;
  virtual std::optional<Origin> reserve(std::uint64_t bytes) = 0;
  /// With new pieces of `piece_bytes`, of which the last may be shorter. All or nothing.
  virtual bool map(const Region& region, Range pages, std::uint64_t piece_bytes) = 0;
  /// Maps a piece at `address` in place of where it is. Unless that succeeds, the piece is still
  /// to be unmapped.
  virtual bool move(const Region& to, std::uint64_t address, const Region& from, Range piece) = 0;
  /// Whole pieces. False if the driver failed, so that nothing can be mapped there again.
  virtual bool unmap(const Region& region, Range pages) noexcept = 0;
  /// Frees a segment, or a reservation whose pieces have all been passed to unmap().
  virtual void release(const Region& region) noexcept = 0;

 protected:
  ~Source() = default;
};

}  // namespace oarlock::arena
