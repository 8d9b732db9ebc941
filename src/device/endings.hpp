#pragma once

#include <memory>

#include <oarlock/types.hpp>

/// Vendor objects whose destruction waits for other processes, as a communicator's does for its
/// other ranks. That happens on a worker of its own, and only the device's close waits for it.
namespace oarlock::detail {

class Session;

namespace endings {

/// Held from when such an object is made until it has been destroyed. `patience` is how long its
/// peers may take.
using Token = std::shared_ptr<void>;
Token expect(const Session& session, Timeout patience);

bool any(const Session& session);
/// Returns when none is left, when their patience or `limit` has run out, or at exit. It can be
/// interrupted.
void await(const Session& session, Timeout limit);

}  // namespace endings
}  // namespace oarlock::detail
