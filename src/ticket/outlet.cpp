#include "ticket/outlet.hpp"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <mutex>

#include "ticket/format.hpp"

namespace oarlock::detail {
namespace {

// Held across a fork, so that the child finds exactly the open outlets in the list. Nothing is
// locked or allocated under it.
constinit std::mutex outlets_mutex;
constinit Outlet* first_outlet = nullptr;

}  // namespace

void Outlet::watch_for_forks() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  ::pthread_once(&once, [] {
    ::pthread_atfork([] { outlets_mutex.lock(); }, [] { outlets_mutex.unlock(); },
                     [] {
                       for (Outlet* each = first_outlet; each != nullptr; each = each->next_) {
                         each->socket_ = base::Descriptor();
                       }
                       first_outlet = nullptr;
                       outlets_mutex.unlock();
                     });
  });
}

Outlet::Outlet(base::Descriptor& inlet) {
  watch_for_forks();
  std::unique_lock lock(outlets_mutex);
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    const int reason = errno;
    lock.unlock();
    base::fail_in_system("share an event", reason);
  }
  socket_ = base::Descriptor(ends[0]);
  inlet = base::Descriptor(ends[1]);
  ::shutdown(ends[0], SHUT_RD);  // or one reader's writing would reset the socket for all
  next_ = std::exchange(first_outlet, this);
  if (next_ != nullptr) next_->previous_ = this;
}

Outlet::~Outlet() {
  const std::lock_guard lock(outlets_mutex);
  if (!socket_) return;  // it is the parent's
  socket_ = base::Descriptor();
  (previous_ != nullptr ? previous_->next_ : first_outlet) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
}

// If this fails, nobody is listening, or the closing will tell of a failure.
void Outlet::send(const Error* failure) const noexcept {
  OutcomeMessage message;
  message.write(failure);
  ::send(socket_.get(), &message, message.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

base::Descriptor watch_on_this_process() {
  constexpr long pidfd_open = 434;  // on every architecture; older headers lack it
  base::Descriptor watch(static_cast<int>(::syscall(pidfd_open, ::getpid(), 0)));
  if (!watch && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) {
    base::fail_in_system("share an event");
  }
  return watch;
}

}  // namespace oarlock::detail
