#pragma once

#include "common/host_product.hpp"

namespace oarlock::backend::sim {

/// The same on every machine of an architecture. Allocates nothing, and takes any address.
void multiply(const HostProduct& product);

}  // namespace oarlock::backend::sim
