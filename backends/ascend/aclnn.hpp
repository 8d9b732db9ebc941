#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ascend/runtime.hpp"
#include "common/pointer_device.hpp"

// What all of aclnn's operators share.
namespace oarlock::backend::ascend {

/// The first of `names` that loads.
base::DynamicLibrary open_aclnn(std::vector<std::string> names);

struct Descriptors {
  OARLOCK_SYMBOLS(OARLOCK_ACLNN_BASE_FUNCTIONS)
};
/// Throws if the library is absent.
const Descriptors& descriptors();

using Descriptor = std::unique_ptr<void, int (*)(const void*)>;
Descriptor owning(void* made, const char* call, const Symbol<int(const void*)>& destroy);

using Launch = Symbol<int(void*, std::uint64_t, void*, void*)>;
/// Takes a workspace of `bytes` and queues the executor, which is gone afterwards even on failure.
void launch_operator(const OarlockWork* work, const Launch& launch, void* executor,
                     std::uint64_t bytes);

/// An operator's two calls: `plan` takes `operands` and sizes a workspace, and `launch` queues it.
template <class Plan, class... Operands>
void run_operator(const OarlockWork* work, const Plan& plan, const Launch& launch,
                  Operands... operands) {
  std::uint64_t bytes = 0;
  void* executor = nullptr;
  must(plan, operands..., &bytes, &executor);
  launch_operator(work, launch, executor, bytes);
}

}  // namespace oarlock::backend::ascend
