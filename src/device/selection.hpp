#pragma once

#include <vector>

#include <oarlock/device.hpp>

namespace oarlock::detail {

/// The devices that the environment names now, in order; empty if it names none.
std::vector<Device> read_selection();

}  // namespace oarlock::detail
