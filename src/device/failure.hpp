#pragma once

#include <atomic>
#include <memory>

#include "driver/host.hpp"

namespace oarlock::detail {

/// Why a stream failed. Shared by the events and streams that it spreads to.
struct FailureState {
  explicit FailureState(const Error& error) : error(error) {}

  [[noreturn]] void raise() {
    seen = true;
    throw Error(error);
  }

  const Error error;
  std::atomic<bool> seen{false};
};
using Failure = std::shared_ptr<FailureState>;

/// The exception being handled.
inline Failure current_failure() {
  return std::make_shared<FailureState>(driver::current_error(ErrorCode::vendor));
}

}  // namespace oarlock::detail
