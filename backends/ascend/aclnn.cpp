#include "ascend/aclnn.hpp"

#include "base/format.hpp"
#include "common/vendor_support.hpp"

namespace oarlock::backend::ascend {
namespace {

/// An executor is consumed by its launch. Only a repeatable one may be destroyed instead.
void abandon(void* executor) {
  const Descriptors& api = descriptors();
  if (api.aclSetAclOpExecutorRepeatable && api.aclDestroyAclOpExecutor &&
      succeeded(api.aclSetAclOpExecutorRepeatable(executor))) {
    succeeded(api.aclDestroyAclOpExecutor(executor));
  }
}

}  // namespace

base::DynamicLibrary open_aclnn(std::vector<std::string> names) {
  return open_beside(acl().folder, {.names = std::move(names),
                                    .remedy = "install CANN's toolkit and kernel packages"});
}

const Descriptors& descriptors() {
  static const Descriptors functions = [] {
    Descriptors found;
    found.bind(open_aclnn({"libnnopbase.so"}));
    return found;
  }();
  return functions;
}

Descriptor owning(void* made, const char* call, const Symbol<int(const void*)>& destroy) {
  if (made == nullptr) base::fail(ErrorCode::vendor, "{} returned null", call);
  return {made, destroy.function};
}

void launch_operator(const OarlockWork* work, const Launch& launch, void* executor,
                     std::uint64_t bytes) {
  OarlockMemory workspace{};
  try {
    workspace = workspace_of(work, bytes);
  } catch (...) {
    abandon(executor);
    throw;
  }
  must(launch, pointer_to(&workspace), bytes, executor, native_queue_of(work));
}

}  // namespace oarlock::backend::ascend
