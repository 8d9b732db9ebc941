#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include <oarlock/export.h>

namespace oarlock {

enum class ErrorCode : int {
  invalid_argument = 1,  ///< Malformed text, a bad range, the wrong device, an object still in use.
  not_found = 2,         ///< No such backend, device, library or kernel.
  unsupported = 3,
  out_of_memory = 4,
  timeout = 5,
  device_lost = 6,  ///< A fault that the device does not recover from.
  task_failed = 7,  ///< User code threw; the message includes its what().
  race = 8,
  deadlock = 9,  ///< The call would wait for the task or callback that makes it.
  forked = 10,   ///< The device was opened before this process was forked.
  vendor = 11,
  interrupted = 12,  ///< An InterruptGuard ended the wait.
};

/// The enumerator's own name: "out_of_memory".
[[nodiscard]] OARLOCK_API std::string_view to_string(ErrorCode code) noexcept;

/// What every failing call throws. Test the code; the message is for people.
class OARLOCK_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, std::int64_t vendor_code = 0);
  Error(const Error& other) noexcept;
  Error& operator=(const Error& other) noexcept;
  ~Error() override;

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }
  /// The vendor's own status, or 0 where no vendor call failed.
  [[nodiscard]] std::int64_t vendor_code() const noexcept { return vendor_code_; }

 private:
  ErrorCode code_;
  std::int64_t vendor_code_;
};

}  // namespace oarlock
