// What later folders need of the pools, short of allocating for the program.
#pragma once

#include <oarlock/buffer.hpp>

#include "device/progress.hpp"

namespace oarlock::detail {

/// All of the stream's work has ended, and it will have no more. Its buffers may live on.
void close_lanes(Progress& stream) noexcept;
/// As the stream's state is destroyed.
void delete_lanes(Progress& stream) noexcept;

/// Told of each change in a pool's use while tracing() is on, possibly under a pool's lock.
using UseWatcher = void (*)(const DeviceState& device, std::string_view pool, std::uint64_t in_use,
                            std::uint64_t reserved) noexcept;
inline std::atomic<UseWatcher> use_watcher{nullptr};

/// From the device's default pool, for the command with the tick `running`, which is being
/// issued: later work may already be enqueued, so the fence must be below that tick. It waits only
/// for frees that do not depend on that command.
Buffer allocate_workspace(Progress& stream, std::size_t bytes, order::Tick running);

/// Host memory for the runtime's own staging, from a pool that the program cannot fill or replace.
Buffer allocate_staging(Progress& stream, std::size_t bytes);

/// Gives back the idle memory of the device's pools, without waiting. False if there was none.
bool release_caches(Session& session);

/// For a driver call that takes device memory of its own, such as making a library's handle: the
/// pools may be holding all of it idle.
template <class Call>
auto making_room(Session& session, Call call) {
  try {
    return call();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory || !release_caches(session)) throw;
  }
  return call();
}

}  // namespace oarlock::detail
