#include "capi/boundary.hpp"

#include <pthread.h>

#include <cstring>
#include <mutex>
#include <set>

#include "base/format.hpp"
#include "base/process.hpp"
#include "driver/host.hpp"

namespace oarlock::capi {
namespace {

// Plain, and freed through a key, so that it outlasts the thread's C++ destructors.
struct LastError {
  char* message = nullptr;
  std::int64_t vendor_code = 0;
  std::uint64_t count = 0;
};
constinit thread_local LastError last_error;
constinit thread_local SourceLine next_line;

void set_last_error(const char* message, std::int64_t vendor_code) noexcept {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    ::pthread_key_create(&made,
                         [](void*) { std::free(std::exchange(last_error.message, nullptr)); });
    return made;
  }();
  std::free(std::exchange(last_error.message, ::strdup(message)));
  last_error.vendor_code = vendor_code;
  ++last_error.count;
  ::pthread_setspecific(key, &last_error);
}

bool is_error(OarlockStatus status) {
  return status >= OARLOCK_ERROR_INVALID_ARGUMENT && status <= OARLOCK_ERROR_INTERRUPTED;
}

std::size_t tag_of(const void* theirs) noexcept { return *static_cast<const std::size_t*>(theirs); }

struct LastingTexts {
  std::mutex mutex;
  std::set<std::string, std::less<>> texts;
};
constinit base::PerProcess<LastingTexts> lasting_texts;

}  // namespace

OarlockStatus keep_error(const char* function) noexcept {
  next_line = {};
  try {
    const Error error = driver::current_error(ErrorCode::task_failed);
    set_last_error(base::format("{}: {}", function, error.what()).c_str(), error.vendor_code());
    try {
      throw;
    } catch (const std::bad_alloc&) {
      return OARLOCK_ERROR_OUT_OF_MEMORY;
    } catch (const std::length_error&) {
      return OARLOCK_ERROR_INVALID_ARGUMENT;
    } catch (...) {
      return static_cast<OarlockStatus>(error.code());
    }
  } catch (...) {
    set_last_error("the host is out of memory", 0);
    return OARLOCK_ERROR_OUT_OF_MEMORY;
  }
}

CallbackScope::CallbackScope() noexcept : errors_before_(last_error.count) {}

void CallbackScope::finish(OarlockStatus status) const {
  if (status == OARLOCK_OK) return;
  const bool explained = last_error.count != errors_before_;
  throw Error(is_error(status) ? static_cast<ErrorCode>(status) : ErrorCode::task_failed,
              explained ? oarlock_last_error() : base::format("the callback returned {}", status),
              explained ? last_error.vendor_code : 0);
}

SourceLine callers_line() noexcept { return std::exchange(next_line, {}); }

void throw_null(const char* name) { base::fail(ErrorCode::invalid_argument, "{} is null", name); }

void throw_bad_enum(std::int64_t value, int least, int most, const char* type) {
  base::fail(ErrorCode::invalid_argument, "{} is not an {}; those are {} to {}", value, type, least,
             most);
}

const char* lasting(std::string_view text) {
  const std::lock_guard lock(lasting_texts->mutex);
  return lasting_texts->texts.emplace(text).first->c_str();
}

void check_sized(const void* theirs, std::size_t least_size) {
  constexpr std::size_t most_size = 4096;  // more is a tag that was never set
  if (tag_of(theirs) >= least_size && tag_of(theirs) <= most_size) return;
  base::fail(ErrorCode::invalid_argument,
             "a struct_size is {}; set it to the struct's sizeof, at least {}", tag_of(theirs),
             least_size);
}

void read_sized(const void* theirs, void* ours, std::size_t our_size, std::size_t least_size) {
  check_sized(theirs, least_size);
  const std::size_t known = std::min(our_size, tag_of(theirs));
  const auto* bytes = static_cast<const char*>(theirs);
  if (std::any_of(bytes + known, bytes + tag_of(theirs), [](char byte) { return byte != 0; })) {
    base::fail(ErrorCode::unsupported,
               "a struct of {} bytes sets a field beyond the {} that oarlock {} knows; use a newer "
               "liboarlock",
               tag_of(theirs), our_size, to_string(version()));
  }
  std::memcpy(ours, theirs, known);
}

void write_sized(void* theirs, const void* ours, std::size_t our_size) noexcept {
  const std::size_t size = tag_of(theirs);
  std::memset(theirs, 0, size);
  std::memcpy(theirs, ours, std::min(our_size, size));
  std::memcpy(theirs, &size, sizeof size);
}

}  // namespace oarlock::capi

using namespace oarlock;
using namespace oarlock::capi;

const char* oarlock_last_error() { return last_error.message != nullptr ? last_error.message : ""; }
int64_t oarlock_last_vendor_code() { return last_error.vendor_code; }

OarlockStatus oarlock_fail(OarlockStatus status, const char* message) {
  set_last_error(message != nullptr ? message : "no reason was given", 0);
  return status;
}

const char* oarlock_status_name(OarlockStatus status) {
  return status == OARLOCK_OK ? "ok" : to_string(static_cast<ErrorCode>(status)).data();
}

void oarlock_set_source_line(const char* file, int32_t line) { next_line = {file, line}; }

OarlockVersion oarlock_version() {
  const Version own = version();
  return {own.major, own.minor, own.patch};
}

OarlockStatus oarlock_parse_bytes(const char* text, uint64_t* bytes) {
  return guarded([&] { *OARLOCK_NEED(bytes) = parse_bytes(OARLOCK_NEED(text)); });
}

OarlockStatus oarlock_format_bytes(uint64_t bytes, char* text, size_t capacity) {
  return guarded([&] {
    const std::string formatted = format_bytes(bytes);
    if (capacity <= formatted.size()) {
      base::fail(ErrorCode::invalid_argument, "{} needs a capacity of {}, not {}", formatted,
                 formatted.size() + 1, capacity);
    }
    std::memcpy(OARLOCK_NEED(text), formatted.c_str(), formatted.size() + 1);
  });
}
