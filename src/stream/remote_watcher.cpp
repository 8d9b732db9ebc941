#include "stream/remote_watcher.hpp"

#include <sys/epoll.h>

#include <map>

#include "base/descriptor.hpp"
#include "base/thread.hpp"
#include "stream/remote_event.hpp"

namespace oarlock::detail {
namespace {

/// It holds a descriptor only while it has an event, and its thread for a little longer.
class RemoteWatcher {
 public:
  struct Watch {
    std::shared_ptr<RemoteEvent> event;
    std::shared_ptr<const Ticket> ticket;
  };

  bool add(const Watch& watch) {
    const std::uint64_t key = watch.event->stream->id();
    const std::lock_guard lock(mutex_);
    if (!watches_.emplace(key, watch).second) return true;
    try {
      if (!start()) {
        remove(key);
        return false;
      }
      for (const int descriptor : watch.ticket->descriptors()) {
        epoll_event wanted{.events = EPOLLIN, .data = {.u64 = key}};
        if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &wanted) != 0) {
          base::fail_in_system("watch a shared event");
        }
      }
    } catch (...) {
      remove(key);
      throw;
    }
    has_work_.notify_one();
    return true;
  }

 private:
  static constexpr std::chrono::seconds idle_time{5};

  bool start() {
    if (!epoll_) epoll_ = base::Descriptor(::epoll_create1(EPOLL_CLOEXEC));
    if (!epoll_) base::fail_in_system("watch a shared event");
    if (has_thread_) return true;
    if (!std::exchange(hooked_, true)) base::arm_exit_hook();
    return has_thread_ = base::start_thread("oarlock-events", [this] { run(); });
  }

  // The caller has a copy of the watch. The thread never sleeps on an epoll that this closes, since
  // it then has a watch that only it removes.
  void remove(std::uint64_t key) noexcept {
    auto node = watches_.extract(key);
    if (!node) return;
    for (const int descriptor : node.mapped().ticket->descriptors()) {
      ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
    }
    if (watches_.empty()) epoll_ = base::Descriptor();
  }

  void run() noexcept {
    std::unique_lock lock(mutex_);
    while (base::Deadline(idle_time).wait(has_work_, lock, [&] { return !watches_.empty(); })) {
      const int epoll = epoll_.get();
      lock.unlock();
      epoll_event ready{};
      if (::epoll_wait(epoll, &ready, 1, -1) == 1) {
        const base::BusyScope busy;
        lock.lock();
        const auto found = watches_.find(std::uint64_t{ready.data.u64});
        const Watch watch = found != watches_.end() ? found->second : Watch();
        lock.unlock();
        if (watch.event) watch.event->conclude(*watch.ticket);  // first, since closing takes time
        lock.lock();
        if (watch.event) remove(ready.data.u64);
        lock.unlock();
      }
      lock.lock();
    }
    has_thread_ = false;
  }

  base::Mutex<base::Rank::fields> mutex_;
  std::condition_variable has_work_;
  std::map<std::uint64_t, Watch> watches_;  // by the id of the event's stream
  base::Descriptor epoll_;
  bool has_thread_ = false, hooked_ = false;
};
constinit base::PerProcess<RemoteWatcher> remote_watcher;

}  // namespace

bool watch_remote(std::shared_ptr<RemoteEvent> event, std::shared_ptr<const Ticket> ticket) {
  return remote_watcher->add({std::move(event), std::move(ticket)});
}

}  // namespace oarlock::detail
