#pragma once

#include "cuda/declarations.hpp"

// The host's waits. The driver spins in every wait but one for an event that was made to block,
// unless the context's flags say otherwise, and those are the program's to choose.
//
// The device's context must be current.
namespace oarlock::backend::cuda {

inline constexpr unsigned sleeping_event = CU_EVENT_BLOCKING_SYNC;

/// Polls for a moment and then sleeps. The event was made with `sleeping_event`.
void await_event(CUevent event);

/// A thread of ours sleeps. The program's own waits as it would in the driver's call.
void await_stream(CUstream stream);

}  // namespace oarlock::backend::cuda
