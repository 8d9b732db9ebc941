// Tickets and sockets that are not what they should be.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstring>

#include <oarlock/oarlock.h>

#include "sharing/peer.hpp"
#include "ticket/format.hpp"

namespace oarlock::test {
namespace {

using Raw = std::vector<std::byte>;
using Numbers = std::vector<int>;

const auto refused = [](const auto&... texts) {
  return FailsWith(ErrorCode::invalid_argument, texts...);
};

/// In a fresh process, with a buffer's ticket. No descriptor may be left over.
void with_ticket(const std::function<void(const Stream&, const Ticket&)>& body) {
  in_fresh_process({}, [&] {
    const Stream stream(Device("cpu"));
    const Buffer buffer = stream.allocate(kib, {.shareable = true});
    stream.upload(buffer, noise(kib));
    const Ticket ticket = buffer.share();
    const auto before = open_descriptors();
    body(stream, ticket);
    EXPECT_EQ(open_descriptors(), before);
    check_holds(stream, buffer, noise(kib));
  });
}

void send_raw(int socket, std::span<const std::byte> bytes, const Numbers& descriptors) {
  const std::size_t size = descriptors.size() * sizeof(int);
  std::vector<char> control(size == 0 ? 0 : CMSG_SPACE(size));
  iovec part{const_cast<std::byte*>(bytes.data()), bytes.size()};
  msghdr header{};
  header.msg_iov = &part;
  header.msg_iovlen = 1;
  header.msg_control = control.data();
  header.msg_controllen = control.size();
  if (cmsghdr* item = CMSG_FIRSTHDR(&header)) {
    *item = {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(item), descriptors.data(), size);
  }
  ASSERT_EQ(sendmsg(socket, &header, 0), std::ssize(bytes));
}

/// What a peer could make that knows the format.
Ticket forged(const Ticket& model, int descriptor) {
  detail::TicketFields fields;
  std::memcpy(&fields, model.bytes().data(), sizeof fields);
  struct stat status = {};
  fstat(descriptor, &status);
  fields.files[0] = {status.st_dev, status.st_ino};
  fields.seal();
  return {std::as_bytes(std::span(&fields, 1)), {&descriptor, 1}};
}

TEST(Ticket, RefusesEveryChangeToItsBytesOrDescriptors) {
  with_ticket([](const Stream& /*stream*/, const Ticket& ticket) {
    const Raw good(ticket.bytes().begin(), ticket.bytes().end());
    for (std::size_t at = 0; at < good.size(); ++at) {
      Raw changed = good;
      changed[at] ^= std::byte{1} << at % 8;
      EXPECT_THAT([&] { Ticket(changed, ticket.descriptors()); }, refused());
      EXPECT_THAT([&] { Ticket(ticket.bytes().first(at), ticket.descriptors()); },
                  refused("cut short"));
    }
    EXPECT_THAT([&] { Ticket(Raw(Ticket::max_bytes + 1), {}); }, refused("at most 1024"));
    const int own = ticket.descriptors()[0];
    const Ticket other = Event().share();
    for (const Numbers& wrong :
         {Numbers{}, {own, own}, {-1}, {1 << 20}, {STDERR_FILENO}, {other.descriptors()[0]}}) {
      EXPECT_THAT([&] { Ticket(good, wrong); }, refused("descriptor"));
    }
  });
}

TEST(Ticket, SeveralPassOverEachKindOfSocketBetweenOtherData) {
  with_ticket([](const Stream& /*stream*/, const Ticket& ticket) {
    for (const int type :
         {+SOCK_STREAM, +SOCK_SEQPACKET, +SOCK_DGRAM, SOCK_STREAM | SOCK_NONBLOCK}) {
      const SocketPair sockets(type);
      EXPECT_THAT([&] { (void)Ticket::receive(sockets.near, 1ms); }, FailsWith(ErrorCode::timeout));
      ticket.send(sockets.far);
      Event().share().send(sockets.far);
      tell(sockets.far);
      const Ticket first = Ticket::receive(sockets.near, 0ns);
      EXPECT_TRUE(std::ranges::equal(first.bytes(), ticket.bytes()));
      EXPECT_EQ(fcntl(first.descriptors()[0], F_GETFD), FD_CLOEXEC);
      Event::open(Ticket::receive(sockets.near)).synchronize();
      EXPECT_TRUE(hear(sockets.near));
      while (send(sockets.far, "", 1, MSG_DONTWAIT) == 1) {
      }
      EXPECT_THAT([&] { ticket.send(sockets.far, 1ms); }, FailsWith(ErrorCode::timeout));
    }
    const SocketPair sockets;
    send_raw(sockets.far, ticket.bytes().first(3), {ticket.descriptors()[0]});
    send_raw(sockets.far, ticket.bytes().subspan(3), {});
    EXPECT_EQ(Ticket::receive(sockets.near).device(), Device("cpu"));
  });
}

TEST(Ticket, ReceivingRefusesWhatIsNotOneAndClosesWhatCameWithIt) {
  with_ticket([](const Stream& /*stream*/, const Ticket& ticket) {
    const int own = ticket.descriptors()[0];
    for (const int type : {SOCK_STREAM, SOCK_SEQPACKET}) {
      const auto receiving = [&](std::span<const std::byte> bytes, const Numbers& descriptors) {
        return [=] {
          SocketPair sockets(type);
          if (!bytes.empty()) send_raw(sockets.far, bytes, descriptors);
          sockets.close_far();
          (void)Ticket::receive(sockets.near);
        };
      };
      const Raw junk(5000, std::byte{'x'});
      EXPECT_THAT(receiving({}, {}), refused("closed"));
      EXPECT_THAT(receiving(junk, {own}), refused("not a ticket"));
      EXPECT_THAT(receiving(ticket.bytes().first(100), {own}), refused("cut short"));
      for (const int count : {0, 2, 5, 250}) {
        EXPECT_THAT(receiving(ticket.bytes(), Numbers(count, own)), refused("descriptor"));
      }
    }
  });
}

TEST(Ticket, NeedsAConnectedUnixSocket) {
  with_ticket([](const Stream& /*stream*/, const Ticket& ticket) {
    SocketPair closed, closed_packets(SOCK_SEQPACKET);
    closed.close_far();
    closed_packets.close_far();
    const int unconnected = socket(AF_UNIX, SOCK_STREAM, 0);
    for (const int wrong :
         {-1, ticket.descriptors()[0], unconnected, closed.near, closed_packets.near}) {
      EXPECT_THAT([&] { ticket.send(wrong); }, refused("socket"));
      EXPECT_THAT([&] { (void)Ticket::receive(wrong); }, refused("socket"));
    }
    close(unconnected);
  });
}

TEST(Ticket, NoPeerCanMakeTheMemoryShrink) {
  with_ticket([](const Stream& stream, const Ticket& ticket) {
    EXPECT_NE(ftruncate(ticket.descriptors()[0], 0), 0);
    for (const bool sealed : {false, true}) {
      const int file = memfd_create("test", MFD_ALLOW_SEALING);
      ASSERT_EQ(ftruncate(file, sealed ? 1 : sysconf(_SC_PAGESIZE)), 0);
      if (sealed) fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK);
      EXPECT_THAT([&] { (void)Buffer::open(stream, forged(ticket, file)); }, refused("sealed"));
      EXPECT_THAT([&] { (void)Event::open(forged(Event().share(), file)); }, refused());
      close(file);
    }
  });
}

TEST(Ticket, RunningOutOfDescriptorsIsAnErrorThatPasses) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP()
      << "UBSan opens a pipe to check a virtual call, and calls the object bad without one";
#endif
  with_ticket([](const Stream& stream, const Ticket& ticket) {
    const SocketPair sockets;
    ticket.send(sockets.far);
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit none{0, limit.rlim_max};
    const auto without_any = [&](auto action) {
      setrlimit(RLIMIT_NOFILE, &none);
      const auto error = error_from(action);
      setrlimit(RLIMIT_NOFILE, &limit);
      return error ? error->code() : ErrorCode{};
    };
    EXPECT_EQ(without_any(ATTEMPT(Ticket::receive(sockets.near))), ErrorCode::out_of_memory);
    EXPECT_EQ(without_any(ATTEMPT(Event().share())), ErrorCode::out_of_memory);
    EXPECT_EQ(without_any(ATTEMPT(stream.allocate(1, {.shareable = true}))),
              ErrorCode::out_of_memory);
  });
}

TEST(Ticket, WorksFromC) {
  in_fresh_process({}, [] {
    const SocketPair sockets;
    OarlockDevice* device = nullptr;
    OarlockStream* stream = nullptr;
    OarlockBuffer *made = nullptr, *opened = nullptr;
    OarlockTicket *sent = nullptr, *received = nullptr, *copy = nullptr, *of_event = nullptr;
    OarlockEvent *event = nullptr, *opened_event = nullptr;
    const OarlockAllocateOptions options{sizeof options, 0, nullptr, 0, 1};
    const void* bytes = nullptr;
    const int* descriptors = nullptr;
    std::size_t size = 0, count = 0;
    ASSERT_EQ(oarlock_device_find("cpu", &device), 0);
    ASSERT_EQ(oarlock_stream_create(device, nullptr, &stream), 0);
    ASSERT_EQ(oarlock_stream_allocate(stream, 8, &options, &made), 0);
    ASSERT_EQ(oarlock_buffer_ticket(made, &sent), 0);
    ASSERT_EQ(oarlock_ticket_send(sent, sockets.far, OARLOCK_FOREVER), 0);
    ASSERT_EQ(oarlock_ticket_receive(sockets.near, 0, &received), 0);
    ASSERT_EQ(oarlock_ticket_bytes(received, &bytes, &size), 0);
    ASSERT_EQ(oarlock_ticket_descriptors(received, &descriptors, &count), 0);
    ASSERT_EQ(oarlock_ticket_create(bytes, size, descriptors, count, &copy), 0);
    ASSERT_EQ(oarlock_buffer_open(stream, copy, &opened), 0);
    EXPECT_EQ(oarlock_buffer_view(opened).size, 8U);
    EXPECT_EQ(oarlock_event_open(copy, &event), OARLOCK_ERROR_INVALID_ARGUMENT);
    ASSERT_EQ(oarlock_stream_record(stream, nullptr, &event), 0);
    ASSERT_EQ(oarlock_event_ticket(event, &of_event), 0);
    ASSERT_EQ(oarlock_event_open(of_event, &opened_event), 0);
    EXPECT_EQ(oarlock_event_synchronize(opened_event, OARLOCK_FOREVER), 0);
    for (OarlockTicket* each : {sent, received, copy, of_event}) oarlock_ticket_destroy(each);
    for (OarlockEvent* each : {event, opened_event}) oarlock_event_destroy(each);
    for (OarlockBuffer* each : {made, opened}) oarlock_buffer_destroy(each);
    oarlock_stream_destroy(stream);
  });
}

}  // namespace
}  // namespace oarlock::test
