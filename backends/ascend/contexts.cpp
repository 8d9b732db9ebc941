#include "ascend/contexts.hpp"

#include <mutex>
#include <set>
#include <shared_mutex>

#include "ascend/runtime.hpp"
#include "base/log.hpp"
#include "base/reserve.hpp"

namespace oarlock::backend::ascend {
namespace {

/// Those that ended when we gave up their device.
struct EndedContexts {
  std::shared_mutex mutex;  // held from a look at the set until AscendCL has acted on it
  std::set<void*, std::less<>, base::Allocator<void*>> contexts;
};

EndedContexts& ended() noexcept {
  const base::MustNotFail its_callers_cannot;
  static auto& all = *::new (base::allocate(sizeof(EndedContexts))) EndedContexts;
  return all;
}

void* current_or_null() noexcept {
  void* context = nullptr;
  return succeeded(acl().aclrtGetCurrentContext(&context)) ? context : nullptr;
}

/// A new context may have an ended one's address.
void note_current(void* context) noexcept {
  if (const std::shared_lock lock(ended().mutex); !ended().contexts.contains(context)) return;
  const std::lock_guard lock(ended().mutex);
  if (current_or_null() == context) ended().contexts.erase(context);
}

void* current_context() {
  void* context = nullptr;
  const int status = acl().aclrtGetCurrentContext(&context);
  if (status != 0 && status != no_context) raise("aclrtGetCurrentContext", status);
  return succeeded(status) ? context : nullptr;
}

}  // namespace

void* open_context(std::int32_t index) {
  void* const previous = current_context();
  note_current(previous);
  must(acl().aclrtSetDevice, index);  // each call adds a reference, so this is the only one
  void* context = nullptr;
  const int status = acl().aclrtGetCurrentContext(&context);
  if (status != 0) acl().aclrtResetDevice(index);
  {
    const std::lock_guard lock(ended().mutex);
    ended().contexts.erase(context);
  }
  if (previous != context) restore_context(previous);
  if (status != 0) raise("aclrtGetCurrentContext", status);
  return context;
}

void close_context(std::int32_t index, void* context) noexcept {
  void* const previous = current_or_null();
  if (previous != context) {
    note_current(previous);
    succeeded(acl().aclrtSetCurrentContext(context));
  }
  std::unique_lock lock(ended().mutex);
  const int status = acl().aclrtResetDevice(index);
  const bool reset = succeeded(status);
  // It lives on if another library holds the device too.
  if (current_or_null() != context) {
    const base::MustNotFail in_a_destructor;
    ended().contexts.insert(context);
  }
  lock.unlock();
  if (!reset)
    base::log(LogLevel::debug, "ascend:{}: aclrtResetDevice failed with {}", index, status);
  if (previous != context) restore_context(previous);
}

void* bind_context(void* context) {
  void* const previous = current_context();
  if (previous != context) {
    note_current(previous);
    must(acl().aclrtSetCurrentContext, context);
  }
  return previous;
}

void restore_context(void* context) noexcept {
  if (context == nullptr) return;
  {
    const std::shared_lock lock(ended().mutex);
    if (ended().contexts.contains(context) || succeeded(acl().aclrtSetCurrentContext(context)))
      return;
  }
  base::log(LogLevel::warning, "ascend: the calling thread's context could not be restored");
}

}  // namespace oarlock::backend::ascend
