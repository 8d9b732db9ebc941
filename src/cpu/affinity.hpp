#pragma once

#include "base/affinity.hpp"

namespace oarlock::cpu {

using base::cpu_id_limit;
using base::CpuMask;

}  // namespace oarlock::cpu
