// The user's host memory, pinned in place.
//
// A vendor refuses to pin bytes twice, and a copy that leaves the range of one pin. So the process
// keeps one list of what it has had each backend pin. A new range shares the pins that it overlaps,
// and fills the gaps between them with pins of its own.
#pragma once

#include <vector>

#include "device/session.hpp"
#include "memory/location.hpp"

namespace oarlock::detail {

/// One buffer's hold on the vendor's pins.
class HostPin {
 public:
  /// Null where the vendor cannot pin all of it. The range is not empty.
  static std::shared_ptr<HostPin> make(Session& session, void* data, std::uint64_t bytes,
                                       bool read_only);

  HostPin(const driver::Backend& backend, void* data, std::uint64_t bytes) noexcept;
  HostPin(const HostPin&) = delete;
  HostPin& operator=(const HostPin&) = delete;
  ~HostPin() { release(); }

  /// For Region::seams.
  [[nodiscard]] std::span<const std::uint64_t> seams() const noexcept { return seams_; }
  /// Call it once the work on the memory has ended, as often as you like. It calls the driver, and
  /// returns when the pins that nobody else holds have gone.
  void release() noexcept;

 private:
  struct VendorPin;
  struct List;
  friend bool must_bypass_vendor(const driver::Backend&, Location, std::uint64_t);

  static List& list();
  bool hold_all(Session& session, bool read_only, std::vector<std::shared_ptr<Session>>& makers);
  bool pin_gap(Session& session, std::uint64_t begin, std::uint64_t end, bool read_only);

  const driver::Backend* backend_;
  std::uint64_t data_, begin_, end_;  // the last two are aligned as the vendor wants
  std::vector<std::uint64_t> seams_;
  std::atomic<bool> released_{false};
  std::vector<Lease> other_devices_;  // whose pins it shares: closing one would undo them
};

/// Whether the backend's copies must be kept from this range, which then goes through a staging
/// chunk. That is so where it crosses a seam, and where it is not pinned itself but lies in another
/// buffer's pin, which may go at any time.
bool must_bypass_vendor(const driver::Backend& backend, Location start, std::uint64_t bytes);

/// How many of the bytes come before the next seam.
std::uint64_t before_next_seam(Location start, std::uint64_t bytes) noexcept;

}  // namespace oarlock::detail
