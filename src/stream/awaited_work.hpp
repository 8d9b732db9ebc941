#pragma once

#include "device/task_frame.hpp"
#include "stream/failures.hpp"
#include "stream/hidden_faults.hpp"

namespace oarlock::detail {

/// All of a stream's work at one instant, for a synchronize. What other threads do afterwards can
/// neither hide its failure nor add to it.
class AwaitedWork {
 public:
  /// With `holds_handle`, the caller has a Stream, and is refused during a capture.
  AwaitedWork(LiveStream& stream, bool holds_handle);
  AwaitedWork(const AwaitedWork&) = delete;
  AwaitedWork& operator=(const AwaitedWork&) = delete;
  ~AwaitedWork();

  /// Keeps the race checker from counting the wait.
  void hide() noexcept { moment_ = nullptr; }
  /// Once. Returns the work's failure, and throws whatever else ends the wait.
  Failure wait(base::Deadline deadline);

 private:
  LiveStream& stream_;
  const bool holds_handle_;
  const HiddenFaults::Inquiry inquiry_;
  bool following_ = false;
  Failures::Outcome outcome_;
  Moment moment_;
  order::Clock::Shared clock_;
};

}  // namespace oarlock::detail
