#pragma once

#include <thread>

#include "command/entry.hpp"
#include "stream/monitor.hpp"

namespace oarlock::detail {

/// Several entries that one thread adds to a stream as one operation. Other threads' calls on the
/// stream wait for its end, so none of their work, events or clear_errors falls inside it.
///
/// Its first entry parks the FIFO until then. So no user code runs on its thread meanwhile, which
/// could need one of the waiting threads. That thread must wait for no work of the stream either.
class Batch {
 public:
  explicit Batch(LiveStream& stream) noexcept : stream_(stream) {}

  void begin();
  /// For Command::issue of its first entry.
  [[nodiscard]] Step hold(order::Tick tick) noexcept;
  /// Lets other threads in.
  void end() noexcept;
  /// Must follow end(), with no lock held: it may run user code, and wait for an adopted queue.
  void issue() noexcept;

  [[nodiscard]] bool is_mine() const noexcept { return maker_ == std::this_thread::get_id(); }
  /// Waits for the end of another thread's batch. True if that released the lock.
  bool outlast(StreamLock& lock) {
    if (maker_ == std::thread::id() || is_mine()) [[likely]]
      return false;
    sleep_until_end(lock);
    return true;
  }

 private:
  void sleep_until_end(StreamLock& lock);

  LiveStream& stream_;
  std::atomic<std::thread::id> maker_{};  // written under the lock
  order::Tick after_ = 0;                 // the last tick before it
};

}  // namespace oarlock::detail
