#pragma once

#include <string>

#include <oarlock/constants.h>

#include "ascend/abi.hpp"
#include "common/symbols.hpp"

namespace oarlock::backend::ascend {

/// What differs between the families of chips.
struct Chip {
  std::string name, family;  ///< Empty when the runtime does not say.
  bool bf16 = false;
  bool exact_fp32_gemm = true;
  bool embedded = false;  ///< A 310B: no peers, virtual memory or matrix operators.
};

struct Acl : RuntimeFile {
  OARLOCK_SYMBOLS(OARLOCK_ACL_FUNCTIONS)

  Chip chip;

  [[nodiscard]] bool has_virtual_memory() const;
};

/// Loads AscendCL and initialises it, unless someone else has. It is never finalised: that would
/// end it for every user in the process.
void start(const char** library);

/// Valid once start() has succeeded.
const Acl& acl();

/// Both are unknown before CANN 8.1.
OarlockVersion cann_version();
OarlockVersion driver_version();

[[noreturn]] void raise(const char* call, int status);
inline constexpr Checked<raise> must;

/// For a call that may fail. Drops its text, which would otherwise join the next failure's, but not
/// after an expected refusal: on a 910A, fetching the text is a round trip to the device.
bool succeeded(int status);

/// Whether `status` reports that a queued task failed.
bool is_task_fault(int status);
/// As raise, with ErrorCode::device_lost.
[[noreturn]] void raise_lost(const char* call, int status);

}  // namespace oarlock::backend::ascend
