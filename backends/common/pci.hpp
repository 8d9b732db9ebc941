#pragma once

#include <oarlock/backend.h>

#include "base/format.hpp"
#include "common/vendor_support.hpp"

namespace oarlock::backend {

inline void put_pci_address(OarlockBackendDeviceInfo* info, unsigned domain, unsigned bus,
                            unsigned device, unsigned function) {
  put_text(info->pci_address, base::format("{:x}:{:x}:{:x}.{:x}", domain, bus, device, function));
}

}  // namespace oarlock::backend
