#pragma once

#include <cstdint>

#include <oarlock/backend.h>

namespace oarlock::backend::cambricon {

/// Throws ErrorCode::unsupported, with the reason, unless the device's memory can be shared.
void require_sharing(std::int32_t index);
void add_sharing(OarlockBackend& table);

}  // namespace oarlock::backend::cambricon
