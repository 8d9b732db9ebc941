#include "cuda/release_gate.hpp"

#include <algorithm>
#include <chrono>

#include "base/log.hpp"

namespace oarlock::backend::cuda {

void ReleaseGate::release(Release release, void* object) {
  {
    const std::lock_guard lock(mutex_);
    if (!capturers_.empty()) {
      const base::MustNotFail or_it_leaks;
      put_off_.push_back({release, object});
      return;
    }
    ++releasing_;
  }
  try {
    release(object);
  } catch (...) {
    end_release();
    throw;
  }
  end_release();
}

void ReleaseGate::end_release() noexcept {
  const std::lock_guard lock(mutex_);
  if (--releasing_ == 0) changed_.notify_all();
}

void ReleaseGate::open_capture() {
  std::unique_lock lock(mutex_);
  capturers_.push_back(std::this_thread::get_id());
  changed_.wait(lock, [&] { return releasing_ == 0; });
}

void ReleaseGate::close_capture() noexcept {
  decltype(put_off_) due;
  {
    const std::lock_guard lock(mutex_);
    capturers_.erase(std::ranges::find(capturers_, std::this_thread::get_id()));
    if (!capturers_.empty()) return;
    due.swap(put_off_);
    ++releasing_;
  }
  for (const auto& [release, object] : due) {
    try {
      release(object);
    } catch (const std::exception& error) {
      base::log(LogLevel::warning, "cuda: {}", error.what());
    }
  }
  end_release();
}

bool ReleaseGate::await_releases() {
  constexpr std::chrono::seconds patience{10};  // in case the capture is waiting for this thread
  std::unique_lock lock(mutex_);
  const auto done = [&] { return put_off_.empty() && releasing_ == 0; };
  if (done() || std::ranges::count(capturers_, std::this_thread::get_id()) != 0) return false;
  return changed_.wait_for(lock, patience, done);
}

}  // namespace oarlock::backend::cuda
