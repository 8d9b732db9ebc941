#include <oarlock/error.hpp>

namespace oarlock {

Error::Error(ErrorCode code, const std::string& message, std::int64_t vendor_code)
    : std::runtime_error(message), code_(code), vendor_code_(vendor_code) {}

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
