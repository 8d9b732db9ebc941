#pragma once

#include <string_view>

#include <oarlock/backend.h>
#include <oarlock/error.hpp>

namespace oarlock::driver {

/// What backends call back into.
const OarlockHost* host();

/// The failure that an entry has just reported on this thread, as "`subject`: its message".
Error take_failure(OarlockStatus status, std::string_view subject);

/// Whether an entry failed because the host's `new` did.
bool is_host_shortage(const Error& error) noexcept;

/// The exception being handled, as an Error. Any but an Error or bad_alloc gets the code `other`.
Error current_error(ErrorCode other) noexcept;

/// A zeroed ABI struct with its size set.
template <class Struct>
Struct sized() noexcept {
  Struct value{};
  value.struct_size = sizeof value;
  return value;
}

}  // namespace oarlock::driver
