#pragma once

#include <memory>
#include <optional>

#include <oarlock/error.hpp>

#include "order/timeline.hpp"

namespace oarlock::driver {
class Backend;
}

/// Work that has failed, but that nothing can take out of a vendor's queue: a collective whose peer
/// is gone, where the library cannot be aborted. It stays incomplete, so its memory is not reused,
/// and the program's waits for it, or for anything ordered after it, give up.
namespace oarlock::detail::stranded {

/// Held from before such work is enqueued until it is complete.
using Risk = std::shared_ptr<void>;
Risk take_risk();
/// Whether any is held. The program's threads must then keep out of a vendor's waits.
bool at_risk() noexcept;

/// While at risk: the stream's work from `tick` on follows `source`. May be called under its lock.
void note_wait(const order::Timeline& waiter, order::Tick tick, const order::Point& source);
void add(order::Point work, const Error& failure);

/// The failure of stranded work that this tick is, or follows.
std::optional<Error> ahead_of(const order::Timeline& stream, order::Tick tick);
/// That of any stranded work, on one backend if given.
std::optional<Error> any(const driver::Backend* backend = nullptr);

}  // namespace oarlock::detail::stranded
