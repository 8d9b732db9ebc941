#pragma once

#include "device/progress.hpp"

// The steps of Device::reset that shutdown shares.
namespace oarlock::detail {

/// Throws ErrorCode::deadlock in a task or callback, which `call` would wait for.
void refuse_inside_task(std::string_view call);
/// All of the stream's work and callbacks so far, and its retirement if it has been dropped.
void wait_for_work(Progress& stream);
/// Returns what stood in the way; nothing if the device is closed now.
std::vector<std::string> close_device(const Lease& session);
/// What can be given back while the device stays open.
void give_back_unused(Session& session);

}  // namespace oarlock::detail
