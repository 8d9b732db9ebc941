#pragma once

#include <oarlock/backend.h>

namespace oarlock::backend::cambricon {

bool has_graphs();
void add_graphs(OarlockBackend& table);

}  // namespace oarlock::backend::cambricon
