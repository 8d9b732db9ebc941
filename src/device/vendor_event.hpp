#pragma once

#include <array>
#include <condition_variable>
#include <memory>
#include <vector>

#include "driver/open_device.hpp"

namespace oarlock::detail {

class EventCache;

/// A vendor's event on loan from the cache. The last owner drops it only after it has completed,
/// and so have the waits for it on its device.
class VendorEvent {
 public:
  VendorEvent(EventCache& cache, void* handle, bool timing) noexcept
      : handle(handle), cache_(cache), timing_(timing) {}
  VendorEvent(const VendorEvent&) = delete;
  VendorEvent& operator=(const VendorEvent&) = delete;
  ~VendorEvent();

  void* const handle;

 private:
  EventCache& cache_;
  bool timing_;
};

/// One device's vendor events, which are slow to make and so are reused.
class EventCache {
 public:
  explicit EventCache(driver::OpenDevice& driver) : driver_(driver) {}

  /// Null where the vendor has none of the kind.
  std::shared_ptr<VendorEvent> take(bool timing);
  /// Destroys the spare ones.
  void trim() noexcept;
  /// Waits for those on loan to come back, and destroys all.
  void close() noexcept;

 private:
  friend class VendorEvent;

  driver::OpenDevice& driver_;
  const std::uint32_t generation_ = base::fork_generation();
  base::Mutex<base::Rank::events> mutex_;
  std::condition_variable returned_;
  std::array<base::Vector<void*>, 2> spare_;  // without and with timing
  std::size_t on_loan_ = 0;
};

}  // namespace oarlock::detail
