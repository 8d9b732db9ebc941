#pragma once

#include <cstdint>
#include <string>

#include <oarlock/error.hpp>
#include <oarlock/pool.hpp>

namespace oarlock::replay {

/// `failure`, at `place`, shows that a trace does not fit only if the pool's limit, or without one
/// the device's size, left no room for `bytes`. Otherwise the machine that replays has run short,
/// and this throws.
void require_grounds(const Pool& pool, std::uint64_t bytes, const std::string& place,
                     const Error& failure);

}  // namespace oarlock::replay
