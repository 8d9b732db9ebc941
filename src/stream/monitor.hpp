#pragma once

#include "base/deadline.hpp"
#include "base/process.hpp"
#include "order/timeline.hpp"

namespace oarlock::detail {

class LiveStream;

/// A function that takes one needs it held, may release it meanwhile, and holds it again on return
/// unless it says otherwise.
using StreamLock = std::unique_lock<base::Mutex<base::Rank::stream>>;

/// A stream's one mutex, which guards the fields of all its parts, and the threads asleep on it.
/// It is never held around user code, a driver call, or another stream's mutex.
class Monitor {
 public:
  [[nodiscard]] StreamLock lock() { return StreamLock(mutex_); }
  /// For assertions.
  [[nodiscard]] bool held() const noexcept { return mutex_.held(); }

  // Hold the lock for the rest.

  /// May end early. Progress short of `until` need not end it, which spares a thread that waits for
  /// a long FIFO from being woken by every command.
  void sleep(const base::Deadline& deadline, StreamLock& lock, order::Tick until = 0) {
    wake_at_ = std::min(wake_at_, until);
    {
      const base::IdleScope idle;
      deadline.wait(changed_, lock);
      lock.unlock();  // at exit the scope's end never returns
    }
    lock.lock();
  }
  void wake_all() noexcept { changed_.notify_all(); }
  void wake_up_to(order::Tick reached) noexcept {
    if (reached < wake_at_) return;
    wake_at_ = order::never;
    wake_all();
  }

 private:
  StreamLock::mutex_type mutex_;
  std::condition_variable changed_;
  order::Tick wake_at_ = order::never;  // the least `until` of the sleepers
};

}  // namespace oarlock::detail
