#include <oarlock/error.hpp>

namespace oarlock {

Error::Error(ErrorCode code, const std::string& message, std::int64_t vendor_code)
    : std::runtime_error(message), code_(code), vendor_code_(vendor_code) {}

Error::Error(const Error& other) noexcept
    : std::runtime_error(other), code_(other.code_), vendor_code_(other.vendor_code_) {
  *this = other;
}

// Each copy gets its own text. Errors cross threads, and ThreadSanitizer cannot see the count by
// which the standard library shares one, so it would report a race in the user's program.
Error& Error::operator=(const Error& other) noexcept {
  if (this == &other) return *this;
  code_ = other.code_;
  vendor_code_ = other.vendor_code_;
  try {
    std::runtime_error::operator=(std::runtime_error(other.what()));
  } catch (const std::bad_alloc&) {
    std::runtime_error::operator=(other);
  }
  return *this;
}

Error::~Error() = default;

std::string_view to_string(ErrorCode code) noexcept {
  switch (code) {
    case ErrorCode::invalid_argument:
      return "invalid_argument";
    case ErrorCode::not_found:
      return "not_found";
    case ErrorCode::unsupported:
      return "unsupported";
    case ErrorCode::out_of_memory:
      return "out_of_memory";
    case ErrorCode::timeout:
      return "timeout";
    case ErrorCode::device_lost:
      return "device_lost";
    case ErrorCode::task_failed:
      return "task_failed";
    case ErrorCode::race:
      return "race";
    case ErrorCode::deadlock:
      return "deadlock";
    case ErrorCode::forked:
      return "forked";
    case ErrorCode::vendor:
      return "vendor";
    case ErrorCode::interrupted:
      return "interrupted";
  }
  return "unknown";
}

}  // namespace oarlock
