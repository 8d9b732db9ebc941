// A prefill process fills a cache, and a decode process reads it in place after the first has gone.
//
//     example_two_processes [DEVICE]
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include <oarlock/oarlock.hpp>

namespace {

using namespace oarlock;

constexpr std::size_t values = 1 << 20;

void prefill(Device device, int socket) {
  const Stream stream(device);
  const Buffer cache = stream.allocate(values * sizeof(float), {.label = "kv", .shareable = true});
  cache.share().send(socket);
  stream.fill(cache.slice(0, cache.size() / 2), 0.5F);
  stream.record().share().send(socket);
  stream.synchronize();
}

bool decode(Device device, int socket) {
  const Stream stream(device);
  const Buffer cache = Buffer::open(stream, Ticket::receive(socket));
  stream.wait(Event::open(Ticket::receive(socket)));
  ::wait(nullptr);  // only to show that the memory outlives its maker

  std::vector<float> seen(values), expected(values);
  stream.download(seen, cache);
  std::fill_n(expected.begin(), values / 2, 0.5F);
  std::printf("%s: the cache from the other process is %s\n", std::string(device.id()).c_str(),
              seen == expected ? "right" : "WRONG");
  return seen == expected;
}

}  // namespace

int main(int count, char** words) try {
  int sockets[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0) return 1;
  const pid_t child = ::fork();  // before any device is used, since drivers do not survive a fork
  if (child < 0) return 1;
  ::close(sockets[child == 0 ? 0 : 1]);

  const Device device = count > 1 ? Device(words[1]) : default_device();
  if (device.supports(Feature::shareable_memory) == Support::none) {
    if (child != 0)
      std::printf("skipped: %s cannot share memory\n", std::string(device.id()).c_str());
    return 0;
  }
  if (child != 0) return decode(device, sockets[0]) ? 0 : 1;
  prefill(device, sockets[1]);
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
