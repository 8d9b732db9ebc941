// Lending a buffer to code that declares nothing, such as another library.
//
// A buffer's work is all that has named any part of it, on any stream, and its memory's previous
// owner. It has failed if work that writes the buffer failed or was skipped, and clear_error has
// not been called between that work and the call here. No other failure of those streams is
// reported.
#pragma once

#include <oarlock/stream.hpp>

namespace oarlock {

/// Waits for the buffer's work so far, and throws its failure. The race checker counts it as a
/// wait. In a task or call, it leaves out the work that comes after the caller; if that declared
/// the buffer, it waits for its own stream alone.
OARLOCK_API void synchronize_uses(View view, Timeout timeout = {});

/// Later work on `consumer` waits for the buffer's work so far, and for all of `producer`'s, which
/// covers what was not declared there. The two may be one stream. If the buffer's work fails, so
/// does `consumer`.
///
/// Another library that shares the consumer's queue would not learn of that. For such a stream the
/// call returns once the waits are in the vendor's queue, and throws the failure instead. Where
/// the vendor would not pass a fault on, it also waits for the buffer's writes to end: those of
/// another device, and those of another stream on a backend whose events hide faults.
OARLOCK_API void hand_over(View view, const Stream& producer, const Stream& consumer);

/// Counts all that is in the stream so far, whoever put it there, as work that named the buffer. So
/// the memory is not reused before that has ended. Never blocks.
OARLOCK_API void record_use(View view, const Stream& stream);

}  // namespace oarlock
