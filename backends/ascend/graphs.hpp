#pragma once

#include <oarlock/backend.h>

namespace oarlock::backend::ascend {

bool has_graphs();
void add_graphs(OarlockBackend& table);

}  // namespace oarlock::backend::ascend
