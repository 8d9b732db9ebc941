#include <atomic>

#include "tools.hpp"

namespace oarlock::conformance {

PROMISE("threads: each may allocate, copy and free on a stream of its own") {
  on_threads(4, [&](int thread) {
    const Stream stream(device);
    for (int round = 0; round < 20; ++round) {
      const Bytes bytes = noise(1000 + 500 * round, 100 * thread + round);
      const Buffer source = buffer_of(stream, bytes), result = stream.allocate(bytes.size());
      stream.copy(result, source);
      check_holds(stream, result, bytes);
    }
  });
}

PROMISE("threads: on a shared stream, tasks run one at a time and in each thread's order") {
  struct Tally {
    std::atomic<int> inside{0};
    int next[4] = {};
  };
  const Stream stream(device);
  const auto tally = std::make_shared<Tally>();
  on_threads(4, [&](int thread) {
    for (int round = 0; round < 200; ++round) {
      stream.submit({}, [tally, thread, round](Task&) {
        CHECK_EQ(++tally->inside, 1);
        CHECK_EQ(tally->next[thread]++, round);
        --tally->inside;
      });
      if (round % 64 == 0) stream.synchronize();
    }
  });
  stream.synchronize();
  for (const int next : tally->next) CHECK_EQ(next, 200);
}

PROMISE("threads: streams may write separate parts of one buffer at once") {
  constexpr std::size_t part = 1001;
  const Stream stream(device);
  const Buffer buffer = stream.allocate(4 * part);
  const Bytes expected = noise(buffer.size());
  on_threads(4, [&](int thread) {
    const Stream own(device);
    own.upload(buffer.slice(thread * part, part), std::span(expected).subspan(thread * part, part));
    stream.wait(own);
  });
  check_holds(stream, buffer, expected);
}

PROMISE("threads: all that wait for one event or stream are woken") {
  const Stream stream(device);
  const Trail trail;
  const Hold hold(stream, a_moment);
  stream.call({}, trail.call("ran"));
  const Event event = stream.record();
  on_threads(6, [&](int thread) {
    thread % 2 == 0 ? event.synchronize() : stream.synchronize();
    CHECK_EQ(trail.text(), "ran");
  });
}

PROMISE("threads: buffers may be dropped on other threads while their work is pending") {
  const Stream stream(device);
  const Pool pool(device);
  std::vector<std::vector<Buffer>> shares(4);
  const Hold hold(stream, a_moment);
  for (std::size_t index = 0; index < 100; ++index) {
    stream.zero(shares[index % 4].emplace_back(pool.allocate(stream, 10 * kib)));
  }
  on_threads(4, [&](int thread) { shares[thread].clear(); });
  pool.trim();
  CHECK_EQ(pool.stats().in_use_bytes, 0);
  CHECK_EQ(pool.stats().reserved_bytes, 0);
}

}  // namespace oarlock::conformance
