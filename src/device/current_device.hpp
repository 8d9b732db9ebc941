#pragma once

#include "device/session.hpp"

namespace oarlock::detail {

/// What was current, for oarlock and for the vendor, before a device was made so.
struct EnteredDevice {
  DeviceState* previous = nullptr;
  std::uintptr_t vendor_previous = 0;

  static EnteredDevice enter(Session& session) {
    EnteredDevice entered;
    static_cast<void>(
        session.driver.try_call(&OarlockBackend::enter_device, &entered.vendor_previous));
    entered.previous = std::exchange(current_device_slot(), &session.device);
    return entered;
  }

  void leave(Session& session) const noexcept {
    current_device_slot() = previous;
    session.driver.call_if_possible(&OarlockBackend::leave_device, vendor_previous);
  }
};

}  // namespace oarlock::detail
