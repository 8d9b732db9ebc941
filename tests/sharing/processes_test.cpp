// Buffers and events between real processes.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <atomic>
#include <thread>

#include "fakes/control.h"
#include "sharing/peer.hpp"

namespace oarlock::test {
namespace {

struct Setting {
  const char* device;
  const char* variable;
};

void on_each_sharing_device(const std::function<void(const char*)>& body) {
  for (const Setting setting :
       {Setting{"cpu", "OARLOCK_CHECK=1"},
        {"sim", "OARLOCK_SIM=devices=1"},
        {"sim", "OARLOCK_SIM=seed=1"},
        {"cuda", "OARLOCK_FAKE=strict=1"},
        {"cambricon", "OARLOCK_FAKE=strict=1"},
        {"cambricon", "OARLOCK_FAKE=strict=1,mode=descriptor_by_address"}}) {
    in_fresh_process({setting.variable}, [&] { body(setting.device); });
  }
}

/// Shares an event that completes once it is told to, and then waits for the socket to close.
void share_held_event(int socket) {
  const Stream stream(Device("cpu"));
  const Hold hold(stream);
  stream.record().share().send(socket);
  hear(socket);
  hold.release();
  hear(socket);
}

TEST(Sharing, TwoProcessesTakeTurnsOnOneBuffer) {
  on_each_sharing_device([](const char* device) {
    Peer peer([&](int socket) {
      const Stream stream{Device(device)};
      const Buffer buffer = Buffer::open(stream, Ticket::receive(socket));
      stream.wait(Event::open(Ticket::receive(socket)));
      stream.copy(buffer.slice(kib, kib), buffer.slice(0, kib));
      stream.record().share().send(socket);
      stream.synchronize();
    });
    const Stream first{Device(device)}, second(first.device());
    const Buffer buffer = first.allocate(2 * kib, {.shareable = true});
    const Hold hold(first);
    first.upload(buffer.slice(0, kib), noise(kib));
    buffer.share().send(peer.socket());
    first.record().share().send(peer.socket());
    second.wait(Event::open(Ticket::receive(peer.socket())));
    hold.release();
    check_holds(second, buffer.slice(kib, kib), noise(kib));
    check_holds(second, buffer.slice(0, kib), noise(kib));  // ordered only through the peer
    EXPECT_EQ(peer.join(), 0);
  });
}

TEST(Sharing, TheMakerMayBeKilledAtEachStep) {
  enum { allocated, buffer_sent, written, event_sent, completed, steps };
  on_each_sharing_device([](const char* device) {
    std::vector<std::unique_ptr<Peer>> peers;
    peers.reserve(steps);
    for (int step = 0; step < steps; ++step) {
      peers.push_back(std::make_unique<Peer>([&](int socket) {
        const auto reach = [&](int reached) {
          if (reached == step) raise(SIGKILL);
        };
        const Stream stream{Device(device)};
        const Buffer buffer = stream.allocate(kib, {.shareable = true});
        reach(allocated);
        buffer.share().send(socket);
        reach(buffer_sent);
        stream.upload(buffer, noise(kib));
        stream.synchronize();
        reach(written);
        const Hold hold(stream);
        const Event event = stream.record();
        event.share().send(socket);
        reach(event_sent);
        hold.release();
        while (!event.done()) std::this_thread::yield();
        reach(completed);
      }));
    }
    const Stream stream{Device(device)};
    for (int step = 0; step < steps; ++step) {
      SCOPED_TRACE(step);
      EXPECT_EQ(peers[step]->join(), SIGKILL);
      const auto receive = [&] { return Ticket::receive(peers[step]->socket()); };
      if (step >= buffer_sent) {
        const Buffer buffer = Buffer::open(stream, receive());
        check_holds(stream, buffer, step >= written ? noise(kib) : Bytes(kib));
      }
      const auto await = [&] { Event::open(receive()).synchronize(); };
      if (step < event_sent) {
        EXPECT_THAT(await, FailsWith(ErrorCode::invalid_argument, "closed"));
      } else if (step == event_sent) {
        EXPECT_THAT(await, FailsWith(ErrorCode::device_lost, "ended before"));
      } else {
        await();
      }
    }
  });
}

TEST(Sharing, TheOpenerMayBeKilledAtEachStep) {
  enum { started, received, opened, waiting, steps };
  on_each_sharing_device([](const char* device) {
    std::vector<std::unique_ptr<Peer>> peers;
    peers.reserve(steps);
    for (int step = 0; step < steps; ++step) {
      peers.push_back(std::make_unique<Peer>([&](int socket) {
        const auto reach = [&](int reached) {
          if (reached == step) raise(SIGKILL);
        };
        for (int waiting_bytes = 0; waiting_bytes < 512; std::this_thread::sleep_for(1ms)) {
          ioctl(socket, FIONREAD, &waiting_bytes);  // until both tickets have come
        }
        reach(started);
        Ticket memory = Ticket::receive(socket), ready = Ticket::receive(socket);
        reach(received);
        const Stream stream{Device(device)};
        const Buffer buffer = Buffer::open(stream, std::move(memory));
        reach(opened);
        stream.wait(Event::open(std::move(ready)));
        stream.zero(buffer);
        reach(waiting);
      }));
    }
    const Stream stream{Device(device)};
    const Buffer buffer = stream.allocate(kib, {.shareable = true});
    stream.upload(buffer, noise(kib));
    for (const auto& peer : peers) {
      const Hold hold(stream);
      buffer.share().send(peer->socket());
      stream.record().share().send(peer->socket());
      EXPECT_EQ(peer->join(), SIGKILL);
      EXPECT_THAT([&] { buffer.share().send(peer->socket()); },
                  FailsWith(ErrorCode::invalid_argument, "closed"));
      hold.release();
      check_holds(stream, buffer, noise(kib));
    }
  });
}

TEST(Sharing, ADeviceIsKnownByItsIdentityAndNotItsIndex) {
  for (const auto& [backend, variable] :
       {std::pair{"cuda", "CUDA_VISIBLE_DEVICES"}, {"cambricon", "CN_VISIBLE_DEVICES"}}) {
    in_fresh_process({"OARLOCK_FAKE=strict=1,devices=3,peer=0"}, [name = backend, list = variable] {
      Peer peer([&](int socket) {
        for (const int index : {0, 2}) {
          const Stream stream{Device(name, index)};
          const Buffer buffer = stream.allocate(kib, {.shareable = true});
          stream.upload(buffer, noise(kib));
          stream.synchronize();
          buffer.share().send(socket);
        }
      });
      setenv(list, "1,0", 1);
      const Ticket ticket = Ticket::receive(peer.socket());
      const Stream wrong{Device(name, 0)}, right{Device(name, 1)};
      const auto open = [&](const Stream& stream) {
        return Buffer::open(stream, {ticket.bytes(), ticket.descriptors()});
      };
      EXPECT_THAT([&] { open(wrong); }, FailsWith(ErrorCode::invalid_argument, "peer"));
      const Buffer buffer = open(right);
      check_holds(right, buffer, noise(kib));
      EXPECT_THAT([&] { (void)Buffer::open(right, Ticket::receive(peer.socket())); },
                  FailsWith(ErrorCode::invalid_argument, "cannot see"));
      EXPECT_EQ(peer.join(), 0);
    });
  }
}

TEST(Sharing, CudaMemoryIsFitForRdmaWhereTheDeviceOffersThat) {
  for (const int offered : {0, 1}) {
    in_fresh_process({"OARLOCK_FAKE=strict=1,rdma=" + std::to_string(offered)}, [&] {
      const Stream stream(Device("cuda"));
      const Buffer shareable = stream.allocate(kib, {.shareable = true});
      EXPECT_EQ(oarlock_fake_count("cuda", "rdma_allocations"), offered);
      const Buffer pooled = stream.allocate(kib);
      EXPECT_EQ(oarlock_fake_count("cuda", "rdma_allocations"),
                offered * oarlock_fake_calls("cuda", "cuMemCreate"));
    });
  }
}

TEST(Sharing, AnEventFailsWithItsProcessWhileThatOnesChildLivesOn) {
  for (const bool runs_fork_handlers : {true, false}) {
    in_fresh_process({}, [&] {
      Peer peer([&](int socket) {
        const Stream stream(Device("cpu"));
        const Hold hold(stream);
        const Ticket ticket = stream.record().share();
        if ((runs_fork_handlers ? fork() : syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) != 0) {
          ticket.send(socket);
        }
        hear(socket);
        syscall(SYS_exit_group, 0);
      });
      Ticket ticket = Ticket::receive(peer.socket());
      if (!runs_fork_handlers && ticket.descriptors().size() == 1) return;  // before Linux 5.3
      const Event event = Event::open(std::move(ticket));
      const Stream stream(Device("cpu"));
      stream.wait(event);
      peer.kill();
      EXPECT_THAT([&] { stream.synchronize(); }, FailsWith(ErrorCode::device_lost, "ended before"));
    });
  }
}

TEST(Sharing, AnEventPassedOnwardOutlivesTheProcessInTheMiddle) {
  in_fresh_process({}, [] {
    const Peer origin(share_held_event, SOCK_SEQPACKET);
    Peer middle(
        [&](int socket) { Event::open(Ticket::receive(origin.socket())).share().send(socket); });
    const Event event = Event::open(Ticket::receive(middle.socket()));
    EXPECT_EQ(middle.join(), 0);
    EXPECT_FALSE(event.done());
    tell(origin.socket());
    event.synchronize();
  });
}

TEST(Sharing, APendingEventHoldsUpNoExitResetOrForkedChild) {
  const Ended ended = in_fresh_process({}, [] {
    const Peer peer(share_held_event);
    const Event event = Event::open(Ticket::receive(peer.socket()));
    in_child([&] { EXPECT_THAT([&] { event.synchronize(); }, FailsWith(ErrorCode::forked)); });
    event.then([](const Error* /*error*/) {});
    use(Device("cpu"));
    Device("cpu").synchronize();
    Device("cpu").reset();
    const InterruptGuard guard([] { return true; });
    EXPECT_THAT([&] { event.synchronize(); }, FailsWith(ErrorCode::interrupted));
  });
  EXPECT_EQ(ended.err, "");
}

TEST(Sharing, ManyEventsTakeFewThreadsAndLeaveNoDescriptor) {
  constexpr int count = 200;
  in_fresh_process({"OARLOCK_SIM=seed=1"}, [] {
    Peer peer([](int socket) {
      const Stream stream(Device("sim"));
      const Hold hold(stream);
      for (int sent = 0; sent < count; ++sent) stream.record().share().send(socket);
      hear(socket);
      EXPECT_LT(entries_in("/proc/self/task"), 16);
      hold.release();
      hear(socket);
    });
    const auto before = open_descriptors();
    std::atomic<int> succeeded{0};
    for (int received = 0; received < count; ++received) {
      Event::open(Ticket::receive(peer.socket())).then([&](const Error* error) {
        succeeded += error == nullptr ? 1 : 0;
      });
    }
    EXPECT_LT(entries_in("/proc/self/task"), 16);
    for (int descriptor = before + 8; descriptor < before + count; ++descriptor) {
      EXPECT_NE(fcntl(descriptor, F_GETFD), 0) << "not closed on exec";
    }
    tell(peer.socket());
    while (succeeded < count || open_descriptors() > before) std::this_thread::yield();
    tell(peer.socket());
    EXPECT_EQ(peer.join(), 0);
  });
}

TEST(Sharing, EveryOpeningIsTheSameMemoryForTheRaceChecker) {
  for (const char* device : {"cpu", "sim", "cuda"}) {
    in_fresh_process({"OARLOCK_CHECK=1"}, [&] {
      const Stream first{Device(device)}, second(first.device());
      const Buffer made = first.allocate(kib, {.shareable = true});
      const Buffer opened = Buffer::open(second, made.share());
      const Ticket too_early = first.record().share();
      first.zero(made);
      second.wait(Event::open({too_early.bytes(), too_early.descriptors()}));
      EXPECT_THAT([&] { second.zero(opened); }, FailsWith(ErrorCode::race));
      second.wait(Event::open(first.record({.timing = true}).share()));
      second.zero(opened);
      const Buffer again = Buffer::open(first, opened.share());
      EXPECT_THAT([&] { first.zero(again); }, FailsWith(ErrorCode::race));
    });
  }
}

}  // namespace
}  // namespace oarlock::test
