// Tickets over the caller's socket. No call blocks in the socket, so its own modes do not matter.
#include "ticket/socket.hpp"

#include <sys/socket.h>

#include <cstring>

#include "base/descriptor.hpp"
#include "base/interrupt.hpp"
#include "base/process.hpp"
#include "ticket/ticket.hpp"

namespace oarlock {
namespace detail {
namespace {

/// Whether it is a stream, rather than a socket that keeps messages apart.
bool check_socket(int socket, std::string_view call) {
  const auto option = [&](int name) {
    int value = -1;
    socklen_t size = sizeof value;
    return ::getsockopt(socket, SOL_SOCKET, name, &value, &size) == 0 ? value : -1;
  };
  if (option(SO_DOMAIN) != AF_UNIX) {
    base::fail(ErrorCode::invalid_argument,
               "{}: descriptor {} is not a Unix socket, and nothing else can carry a ticket", call,
               socket);
  }
  return option(SO_TYPE) == SOCK_STREAM;
}

/// After `action` has failed with `done` of a ticket's bytes moved. Returns if it is worth another
/// try.
void await_socket(pollfd socket, const base::Deadline& deadline, std::string_view action,
                  std::size_t done) {
  const int reason = errno;
  if (reason == EINTR) return;
  if (reason == EPIPE || reason == ECONNRESET || reason == ECONNREFUSED) {
    base::fail(ErrorCode::invalid_argument, "cannot {}: the peer has closed the socket", action);
  }
  if (reason == EINVAL || reason == ENOTCONN) {
    base::fail(ErrorCode::invalid_argument, "cannot {}: the socket is not connected", action);
  }
  if (reason != EAGAIN) base::fail_in_system(action, reason);
  if (await_ready({&socket, 1}, deadline, "a ticket's socket")) return;
  if (done == 0) base::fail(ErrorCode::timeout, "could not {} in time; try again", action);
  base::fail(ErrorCode::timeout,
             "could not {} in time: the peer stopped after {} of its {} bytes; close the socket",
             action, done, sizeof(TicketFields));
}

/// One message's data and descriptors.
struct Envelope {
  explicit Envelope(std::span<const std::byte> bytes)
      : part{const_cast<std::byte*>(bytes.data()), bytes.size()} {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;

  void enclose(std::span<const int> descriptors) noexcept {
    cmsghdr* item = CMSG_FIRSTHDR(&header);
    header.msg_controllen = descriptors.empty() ? 0 : CMSG_SPACE(descriptors.size_bytes());
    if (descriptors.empty()) return;
    item->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    item->cmsg_level = SOL_SOCKET;
    item->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(item), descriptors.data(), descriptors.size_bytes());
  }

  iovec part;
  /// Room for what the socket's owner may have asked for besides, such as credentials. The system
  /// closes the descriptors that do not fit.
  alignas(cmsghdr) std::array<char, 512> control{};
  msghdr header{};
};

/// The descriptors that came with a ticket's bytes.
class Enclosures {
 public:
  void take_from(msghdr& header) {
    constexpr int senders_pidfd = 4;  // SCM_PIDFD, of Linux 6.5
    for (cmsghdr* item = CMSG_FIRSTHDR(&header); item != nullptr;
         item = CMSG_NXTHDR(&header, item)) {
      const bool rights = item->cmsg_type == SCM_RIGHTS;
      if (item->cmsg_level != SOL_SOCKET || (!rights && item->cmsg_type != senders_pidfd)) continue;
      for (std::size_t at = 0; CMSG_LEN(at + sizeof(int)) <= item->cmsg_len; at += sizeof(int)) {
        int number = -1;
        std::memcpy(&number, CMSG_DATA(item) + at, sizeof number);
        base::Descriptor owned(number);
        if (!rights || ++count_ > owned_.size()) continue;
        numbers_[count_ - 1] = number;
        owned_[count_ - 1] = std::move(owned);
      }
    }
    if (count_ > owned_.size()) {
      base::fail(ErrorCode::invalid_argument,
                 "what came is not a ticket: it has more than {} descriptors", owned_.size());
    }
    if ((header.msg_flags & MSG_CTRUNC) != 0) {
      base::fail_in_system("receive a ticket's descriptors", EMFILE);
    }
  }
  [[nodiscard]] std::span<const int> numbers() const noexcept { return {numbers_.data(), count_}; }

 private:
  std::array<base::Descriptor, Ticket::max_descriptors> owned_;
  std::array<int, Ticket::max_descriptors> numbers_{};
  std::size_t count_ = 0;
};

}  // namespace

bool await_ready(std::span<pollfd> descriptors, const base::Deadline& deadline,
                 std::string_view awaited) {
  const bool asks = base::interruptible();
  for (;;) {
    const Timeout left = (asks ? base::or_next_check(deadline) : deadline).left();
    timespec time{};
    if (left) time = {left->count() / std::nano::den, left->count() % std::nano::den};
    {
      const base::IdleScope idle;
      const int ready =
          ::ppoll(descriptors.data(), descriptors.size(), left ? &time : nullptr, nullptr);
      if (ready > 0) return true;
      if (ready < 0 && errno != EINTR) base::fail_in_system("wait for another process");
    }
    if (deadline.passed()) return false;
    if (asks && base::interrupted()) base::throw_interrupted(awaited);
  }
}

}  // namespace detail

using namespace detail;

void Ticket::send(int socket, Timeout timeout) const {
  check_not_moved(*this, "Ticket::send");
  check_socket(socket, "Ticket::send");
  const base::Deadline deadline(timeout);
  for (std::size_t done = 0; done < bytes_.size();) {
    Envelope envelope(bytes().subspan(done));
    envelope.enclose(done == 0 ? descriptors() : std::span<const int>());
    const ssize_t sent = ::sendmsg(socket, &envelope.header, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0) {
      await_socket({socket, POLLOUT, 0}, deadline, "send a ticket", done);
    } else {
      done += sent;
    }
  }
}

Ticket Ticket::receive(int socket, Timeout timeout) {
  const bool is_stream = check_socket(socket, "Ticket::receive");
  const base::Deadline deadline(timeout);
  std::array<std::byte, max_bytes> storage{};
  const std::span<std::byte> room(storage.data(), is_stream ? sizeof(TicketFields) : max_bytes);
  Enclosures enclosures;
  std::size_t done = 0;
  while (is_stream ? done < room.size() : done == 0) {
    Envelope envelope(room.subspan(done));
    const ssize_t got = ::recvmsg(socket, &envelope.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got < 0) {
      await_socket({socket, POLLIN, 0}, deadline, "receive a ticket", done);
      continue;
    }
    enclosures.take_from(envelope.header);
    if (got == 0 && done == 0) {
      base::fail(ErrorCode::invalid_argument,
                 "cannot receive a ticket: the peer has closed the socket");
    }
    if ((envelope.header.msg_flags & MSG_TRUNC) != 0) {
      base::fail(ErrorCode::invalid_argument,
                 "what came is not a ticket: it has more than {} bytes", max_bytes);
    }
    if (got == 0) break;
    done += got;
    TicketFields::check_start(room.first(done));
  }
  return {room.first(done), enclosures.numbers()};
}

}  // namespace oarlock
