#include "driver/host.hpp"

#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/log.hpp"

namespace oarlock::driver {
namespace {

// Plain, so that it still works while the thread's destructors run. Each failure is taken at once.
struct ReportedFailure {
  char* message = nullptr;
  std::int64_t vendor_code = 0;
};
constinit thread_local ReportedFailure reported;

OarlockStatus report_failure(OarlockStatus status, std::int64_t vendor_code, const char* message) {
  std::free(reported.message);
  reported = {message != nullptr ? ::strdup(message) : nullptr, vendor_code};
  return status;
}

void report_message(OarlockLogLevel level, const char* message) {
  if (message == nullptr || level < OARLOCK_LOG_ERROR || level > OARLOCK_LOG_DEBUG) return;
  base::log(static_cast<LogLevel>(level), "{}", message);
}

// Made in advance: copying an Error cannot fail, but making one can.
const Error* const no_memory = new Error(ErrorCode::out_of_memory, "the host is out of memory");

}  // namespace

const OarlockHost* host() {
  static constexpr OarlockHost table{sizeof(OarlockHost), report_failure, report_message};
  return &table;
}

Error take_failure(OarlockStatus status, std::string_view subject) {
  const ReportedFailure failure = std::exchange(reported, {});
  const std::unique_ptr<char, void (*)(void*)> text(failure.message, std::free);
  std::string message =
      text ? text.get() : base::format("the backend failed with status {}", status);
  if (!subject.empty() && !message.starts_with(subject)) {
    message = base::format("{}: {}", subject, message);
  }
  const bool known = status >= OARLOCK_ERROR_INVALID_ARGUMENT && status <= OARLOCK_ERROR_VENDOR;
  return {known ? static_cast<ErrorCode>(status) : ErrorCode::vendor, message, failure.vendor_code};
}

bool is_host_shortage(const Error& error) noexcept {
  return error.code() == no_memory->code() && std::strcmp(error.what(), no_memory->what()) == 0;
}

Error current_error(ErrorCode other) noexcept try {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc& error) {
    return {other == ErrorCode::task_failed ? other : ErrorCode::out_of_memory, error.what()};
  } catch (const std::exception& error) {
    return {other, error.what()};
  } catch (...) {
    return {other, "an exception that is not a std::exception"};
  }
} catch (const std::bad_alloc&) {
  return *no_memory;
}

}  // namespace oarlock::driver
