#include "errors.hpp"

#include <pthread.h>

#include <atomic>
#include <cstdio>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>

#include <paddle/common/enforce.h>
#include <paddle/phi/core/memory/allocation/allocator.h>

namespace oarlock::plugin {
namespace {

bool is_forked_child = false;

[[noreturn]] void throw_as(common::ErrorCode code, const std::string& message) {
  throw common::enforce::EnforceNotMet(common::ErrorSummary(code, message), "oarlock", 0);
}

// Paddle's allocator answers this type by giving back its cache and asking again.
[[noreturn]] void throw_out_of_memory(const std::string& message) {
  throw paddle::memory::allocation::BadAlloc(message, "oarlock", 0);
}

}  // namespace

void rethrow_to_paddle() {
  try {
    throw;
  } catch (const Error& error) {
    const std::string message = std::string("oarlock: ") + error.what();
    switch (error.code()) {
      case ErrorCode::out_of_memory:
        throw_out_of_memory(message);
      case ErrorCode::invalid_argument:
        throw_as(common::ErrorCode::INVALID_ARGUMENT, message);
      case ErrorCode::unsupported:
        throw_as(common::ErrorCode::UNIMPLEMENTED, message);
      default:
        throw_as(common::ErrorCode::UNAVAILABLE, message);
    }
  } catch (const common::enforce::EnforceNotMet&) {
    throw;
  } catch (const paddle::memory::allocation::BadAlloc&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw_out_of_memory("oarlock: the host is out of memory");
  } catch (const std::exception& error) {
    throw_as(common::ErrorCode::UNAVAILABLE, error.what());
  }
}

void print_failure() noexcept {
  static std::atomic<std::size_t> last;
  try {
    throw;
  } catch (const std::exception& error) {
    const std::size_t hash = std::hash<std::string_view>{}(error.what());
    if (last.exchange(hash) != hash) std::fprintf(stderr, "oarlock: %s\n", error.what());
  }
}

void watch_for_forks() {
  static std::once_flag once;
  std::call_once(once, [] { pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; }); });
}

bool forked() noexcept { return is_forked_child; }

void refuse_if_forked() {
  if (!forked()) return;
  throw Error(ErrorCode::forked,
              "a forked process, such as a DataLoader's worker, cannot use Paddle's device "
              "\"oarlock\"; give it NumPy arrays or CPU tensors, or use num_workers=0");
}

}  // namespace oarlock::plugin
