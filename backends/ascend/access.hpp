#pragma once

#include <cstdint>

namespace oarlock::backend::ascend {

/// Lets device `peer` use one whole mapping, whose owner is current.
void grant_access(void* mapping, std::uint64_t bytes, std::int32_t peer);

}  // namespace oarlock::backend::ascend
