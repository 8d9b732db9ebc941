#pragma once

#include "device/progress.hpp"

// The steps of Device::reset that shutdown shares.
namespace oarlock::detail {

/// Throws ErrorCode::deadlock in a task or callback, which `call` would wait for.
void refuse_inside_task(std::string_view call);
/// All of the stream's work and callbacks so far, and its retirement if it has been dropped.
void wait_for_work(Progress& stream);
/// Returns what stood in the way; nothing if the device is closed now. `for_peers` limits the wait
/// for the other ranks of its dropped communicators.
std::vector<std::string> close_device(const Lease& session, Timeout for_peers = {});
/// What can be given back while the device stays open.
void give_back_unused(Session& session);

}  // namespace oarlock::detail
