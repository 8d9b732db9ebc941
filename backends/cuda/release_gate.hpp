#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "base/reserve.hpp"

namespace oarlock::backend::cuda {

/// Keeps one device's releases apart from our captures on it. Freeing memory or unloading a module
/// waits for the whole device, which no capture survives. A release is put off, and never waits for
/// a capture: that runs the program's tasks and allocates, so it may itself wait for the releaser.
class ReleaseGate {
 public:
  using Release = void (*)(void* object);

  /// Calls release(object) now, or else once the last open capture has ended. Either way the
  /// device's context is current.
  void release(Release release, void* object);

  /// Waits for the releases that have started.
  void open_capture();
  /// On the thread that opened it.
  void close_capture() noexcept;

  /// For an allocation that has failed. Returns whether releases were put off, and have been done.
  [[nodiscard]] bool await_releases();

 private:
  struct PutOff {
    Release release;
    void* object;
  };

  void end_release() noexcept;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::thread::id> capturers_;
  base::Vector<PutOff> put_off_;
  int releasing_ = 0;
};

}  // namespace oarlock::backend::cuda
