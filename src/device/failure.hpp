#pragma once

#include <atomic>
#include <memory>

#include "base/process.hpp"
#include "driver/host.hpp"

namespace oarlock::detail {

/// Why a stream failed. Shared by the events and streams that it spreads to.
struct FailureState {
  explicit FailureState(const Error& error) : error(error) {}

  [[noreturn]] void raise() {
    base::yield_to_exit();
    seen = true;
    throw Error(error);
  }

  const Error error;
  const bool since_exit = base::exiting();  ///< So it is likely that the work never ran.
  std::atomic<bool> seen{false};
};
using Failure = std::shared_ptr<FailureState>;

inline Failure make_failure(const Error& error) noexcept {
  const base::MustNotFail or_the_failure_is_lost;
  return std::allocate_shared<FailureState>(base::Allocator<FailureState>(), error);
}

/// The exception being handled.
inline Failure current_failure() noexcept {
  return make_failure(driver::current_error(ErrorCode::vendor));
}

}  // namespace oarlock::detail
