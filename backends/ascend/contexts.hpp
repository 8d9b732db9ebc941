#pragma once

#include <cstdint>

// The calling thread's AscendCL context. A thread cannot go back to having none, so any thread may
// have, or be about to restore, the context of a device that another is closing.
namespace oarlock::backend::ascend {

/// Takes a reference to the device, and returns its default context.
void* open_context(std::int32_t index);
void close_context(std::int32_t index, void* context) noexcept;

/// Returns the one that was current, or null.
void* bind_context(void* context);
/// Does nothing for null, or for one that has ended since.
void restore_context(void* context) noexcept;

}  // namespace oarlock::backend::ascend
