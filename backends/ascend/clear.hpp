#pragma once

#include <cstddef>
#include <span>

#include "ascend/aclnn.hpp"

// Zeroing by a kernel. aclrtMemsetAsync writes its bytes on the host, and copies them over. The
// device is current, and the work has a queue.
namespace oarlock::backend::ascend {

bool can_zero_tensors();
void zero_tensor(const OarlockWork* work, const Descriptor& tensor);

/// Queues the zeroing of as much of `range` as is worth a kernel, and returns that part. It is
/// empty where CANN lacks the kernel, or the pool has no room for its workspace.
std::span<std::byte> clear_on_device(const OarlockWork* work, std::span<std::byte> range);

}  // namespace oarlock::backend::ascend
