#pragma once

#include <cstddef>
#include <mutex>
#include <vector>

namespace oarlock::backend::cuda {

/// One library's handles on one device that no stream has now. Destroying a handle waits for the
/// whole device, and spoils any capture on it, so they are kept until the device closes.
class SpareHandles {
 public:
  /// A spare one, or else a new one from create(&handle).
  template <class Create>
  void* take(const Create& create) {
    void* handle = nullptr;
    std::unique_lock lock(mutex_);
    if (!spare_.empty()) {
      handle = spare_.back();
      spare_.pop_back();
      return handle;
    }
    if (++made_ > spare_.capacity()) spare_.reserve(2 * made_);  // so that give_back cannot fail
    lock.unlock();
    create(&handle);
    return handle;
  }

  void give_back(void* handle) noexcept {
    const std::lock_guard lock(mutex_);
    spare_.push_back(handle);
  }

  /// For the device's close, when no other thread uses it.
  [[nodiscard]] const std::vector<void*>& all() const noexcept { return spare_; }

 private:
  std::mutex mutex_;
  std::vector<void*> spare_;
  std::size_t made_ = 0;
};

}  // namespace oarlock::backend::cuda
