#pragma once

namespace oarlock::detail {

/// From now on, exit finishes queued work, or says what it dropped.
void finish_streams_at_exit() noexcept;

}  // namespace oarlock::detail
