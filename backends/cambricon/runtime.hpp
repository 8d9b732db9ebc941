#pragma once

#include <oarlock/constants.h>

#include "cambricon/abi.hpp"
#include "common/symbols.hpp"

namespace oarlock::backend::cambricon {

struct Cnrt : RuntimeFile {
  OARLOCK_SYMBOLS(OARLOCK_CNRT_FUNCTIONS)

  OarlockVersion version{};

  /// Only the numbers of CNRT 6 have been seen in a header. Later ones are checked as we go.
  [[nodiscard]] bool numbers_known() const { return version.major == 6; }
  /// Or a later CNRT 6.
  [[nodiscard]] bool is_6_14() const { return numbers_known() && version.minor >= 14; }
};

/// Optional: without it, its version is unknown and it has no virtual memory.
struct Cndrv {
  OARLOCK_SYMBOLS(OARLOCK_CNDRV_FUNCTIONS)

  OarlockVersion version{-1, 0, 0};

  [[nodiscard]] bool has_virtual_memory() const;
};

void start(const char** library);

/// Valid once start() has succeeded.
const Cnrt& cnrt();
const Cndrv& cndrv();

/// CNRT 6's number for a status of the loaded runtime, or -1.
int known_status(int status);

[[noreturn]] void raise(const char* call, int status);
[[noreturn]] void raise_driver(const char* call, int status);
inline constexpr Checked<raise> must;
inline constexpr Checked<raise_driver> driver_must;

/// For a CNRT call that may fail. Clears the thread's last error, which frameworks check after
/// their own launches.
bool succeeded(int status);

/// 0 where the runtime does not say.
int attribute_of(int device, int attribute);

}  // namespace oarlock::backend::cambricon
