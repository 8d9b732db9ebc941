// How soon another process sees an event complete, beside how soon it sees a byte in a pipe.
//
// Each turn, a call on a cpu stream gives the other process time to fall asleep, reads the clock,
// and then either returns, which completes the event behind it, or writes to the pipe. The other
// process reads the same clock when its wait ends. The two kinds take turns.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <thread>

#include <oarlock/oarlock.hpp>

namespace {

using namespace oarlock;
using Clock = std::chrono::steady_clock;

constexpr int turns = 2000;

template <class Value>
void put(int descriptor, const Value& value) {
  if (write(descriptor, &value, sizeof value) != sizeof value) std::_Exit(1);
}

template <class Value>
Value get(int descriptor) {
  Value value{};
  if (read(descriptor, &value, sizeof value) != sizeof value) std::_Exit(1);
  return value;
}

void watch(int socket, int pipe) {
  for (int turn = 0; turn < turns; ++turn) {
    const Event event = Event::open(Ticket::receive(socket));
    put(socket, '!');
    if (turn % 2 == 0) {
      event.synchronize();
    } else {
      get<char>(pipe);
    }
    put(socket, Clock::now());
  }
}

void measure(int socket, int pipe) {
  const Stream stream(Device("cpu"));
  std::vector<double> microseconds[2];
  for (int turn = 0; turn < turns; ++turn) {
    Clock::time_point ended;
    std::atomic<bool> ready{false};
    stream.call({}, [&] {
      ready.wait(false);
      std::this_thread::sleep_for(std::chrono::microseconds(300));
      ended = Clock::now();
      if (turn % 2 == 1) put(pipe, '!');
    });
    const Event event = stream.record();
    (turn % 2 == 0 ? event : Event()).share().send(socket);
    get<char>(socket);
    ready = true;
    ready.notify_one();
    const auto seen = get<Clock::time_point>(socket);
    event.synchronize();
    microseconds[turn % 2].push_back(
        std::chrono::duration<double, std::micro>(seen - ended).count());
  }
  for (auto& each : microseconds) std::ranges::sort(each);
  const double ours = microseconds[0][turns / 4], theirs = microseconds[1][turns / 4];
  std::printf(
      "an event seen by another process: %.1f us; a pipe: %.1f us; ratio %.2f; target 2: %s\n",
      ours, theirs, ours / theirs, ours <= 2 * theirs ? "met" : "MISSED");
}

}  // namespace

int main() {
  int sockets[2], pipe_ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0 || pipe(pipe_ends) != 0) return 1;
  const pid_t child = fork();
  if (child < 0) return 1;
  close(sockets[child == 0 ? 0 : 1]);
  close(pipe_ends[child == 0 ? 1 : 0]);
  if (child == 0) {
    watch(sockets[1], pipe_ends[0]);
    return 0;
  }
  measure(sockets[0], pipe_ends[1]);
  waitpid(child, nullptr, 0);
}
