#pragma once

#include <memory>

#include <oarlock/ticket.hpp>

namespace oarlock::detail {

class RemoteEvent;

/// Concludes the event once a descriptor of its ticket is ready. One thread serves all of a
/// process's events. False if it cannot start, and throws if the system has no descriptor for it.
[[nodiscard]] bool watch_remote(std::shared_ptr<RemoteEvent> event,
                                std::shared_ptr<const Ticket> ticket);

}  // namespace oarlock::detail
