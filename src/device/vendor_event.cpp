#include "device/vendor_event.hpp"

#include "base/deadline.hpp"
#include "base/free_list.hpp"

namespace oarlock::detail {

VendorEvent::~VendorEvent() {
  if (cache_.generation_ != base::fork_generation()) return;
  const base::MustNotFail in_a_destructor;
  const std::lock_guard lock(cache_.mutex_);
  cache_.spare_[timing_ ? 1 : 0].push_back(handle);
  if (--cache_.on_loan_ == 0) cache_.returned_.notify_all();
}

std::shared_ptr<VendorEvent> EventCache::take(bool timing) {
  base::Vector<void*>& spare = spare_[timing ? 1 : 0];
  void* handle = nullptr;
  std::unique_lock lock(mutex_);
  if (spare.empty()) {
    lock.unlock();
    if (!driver_.try_call(&OarlockBackend::create_event, timing ? 1 : 0, &handle)) return nullptr;
    lock.lock();
  } else {
    handle = spare.back();
    spare.pop_back();
  }
  const base::MustNotFail or_the_handle_leaks;
  auto event = std::allocate_shared<VendorEvent>(base::CachingAllocator<VendorEvent>(), *this,
                                                 handle, timing);
  ++on_loan_;
  return event;
}

void EventCache::trim() noexcept {
  std::unique_lock lock(mutex_);
  const auto spare = std::exchange(spare_, {});
  lock.unlock();
  for (const auto& handles : spare) {
    for (void* handle : handles) driver_.call_if_possible(&OarlockBackend::destroy_event, handle);
  }
}

void EventCache::close() noexcept {
  std::unique_lock lock(mutex_);
  base::Deadline().wait(returned_, lock, [&] { return on_loan_ == 0 || base::exiting(); });
  lock.unlock();
  trim();
}

}  // namespace oarlock::detail
