#include "tools.hpp"

namespace oarlock::conformance {

PROMISE("stream: a new one is idle, and knows its device and options") {
  const Stream stream(device, {.name = "loader", .priority = Priority::high});
  CHECK(stream.done());
  CHECK(stream.device() == device);
  CHECK_EQ(stream.options().name, "loader");
  CHECK(stream.options().priority == Priority::high);
}

PROMISE("stream: copies of a handle are equal and hash alike") {
  const std::vector<Stream> streams(2, Stream(device));
  CHECK(streams[0] == streams[1] && streams[0].id() == streams[1].id());
  CHECK_EQ(std::hash<Stream>{}(streams[0]), std::hash<Stream>{}(streams[1]));
  CHECK(streams[0] != Stream(device));
}

PROMISE("stream: an id is never reused") {
  std::vector<std::uint64_t> ids;
  for (int round = 0; round < 20; ++round) {
    const std::uint64_t id = Stream(device).id();
    for (const std::uint64_t earlier : ids) CHECK(id != earlier);
    ids.push_back(id);
  }
}

PROMISE("stream: work runs at every priority") {
  for (const Priority priority : {Priority::low, Priority::normal, Priority::high}) {
    const Stream stream(device, {.priority = priority});
    const Buffer buffer = buffer_of(stream, noise(100));
    check_holds(stream, buffer, noise(100));
  }
}

PROMISE("stream: tasks and calls run once each, in order") {
  const Stream stream(device);
  const Trail trail;
  std::string expected;
  for (int index = 0; index < 100; ++index) {
    const std::string step = describe(index) + " ";
    index % 7 < 4 ? stream.submit({}, trail.task(step)) : stream.call({}, trail.call(step));
    expected += step;
  }
  stream.synchronize();
  CHECK_EQ(trail.text(), expected);
}

PROMISE("stream: enqueueing does not wait for earlier work") {
  const Stream stream(device);
  const Buffer first = stream.allocate(4 * kib), second = stream.allocate(4 * kib);
  const Trail trail;
  const Hold hold(stream);
  stream.zero(first);
  stream.upload(first, noise(4 * kib));
  stream.copy(second, first);
  stream.submit({reads(second)}, trail.task("task"));
  CHECK(!stream.record().done() && !stream.done());
  CHECK_EQ(trail.text(), "");
  hold.release();
  check_holds(stream, second, noise(4 * kib));
}

PROMISE("stream: a long backlog runs to its end") {
  const Stream stream(device);
  const Buffer buffer = stream.allocate(2000);
  const Bytes expected = noise(buffer.size());
  const Hold hold(stream);
  for (std::size_t at = 0; at < expected.size(); ++at)
    stream.fill(buffer.slice(at, 1), expected[at]);
  hold.release();
  check_holds(stream, buffer, expected);
}

PROMISE("stream: polling alone lets work finish") {
  const Stream stream(device);
  const Buffer source = buffer_of(stream, noise(kib)), host = stream.allocate_host(kib);
  stream.copy(host, source);
  poll_until(stream, [&] { return stream.done(); });
  const auto bytes = host.host<const std::uint8_t>();
  check_same({bytes.begin(), bytes.end()}, noise(kib));
}

PROMISE("stream: a wait that times out leaves the work to go on") {
  const Stream stream(device);
  const Trail trail;
  const Hold hold(stream);
  stream.call({}, trail.call("ran"));
  CHECK_FAILS(timeout, stream.synchronize(0ns));
  const auto start = Clock::now();
  CHECK_FAILS(timeout, stream.synchronize(a_moment));
  CHECK(Clock::now() - start >= a_moment);
  hold.release();
  stream.synchronize();
  CHECK_EQ(trail.text(), "ran");
}

PROMISE("stream: a wait with time to spare returns when the work ends") {
  const Stream stream(device);
  const Trail trail;
  stream.synchronize(0ns);
  const Hold hold(stream, a_moment);
  stream.call({}, trail.call("ran"));
  stream.synchronize(std::chrono::nanoseconds::max());
  CHECK_EQ(trail.text(), "ran");
}

PROMISE("stream: blocked streams do not starve another") {
  std::vector<std::unique_ptr<Hold>> holds(8);
  for (auto& hold : holds) hold = std::make_unique<Hold>(Stream(device));
  const Stream stream(device);
  const Trail trail;
  const Buffer buffer = buffer_of(stream, noise(kib));
  stream.call({}, trail.call("ran"));
  check_holds(stream, buffer, noise(kib));
  CHECK_EQ(trail.text(), "ran");
}

PROMISE("stream: dropping the last handle neither blocks nor cancels") {
  std::optional<Stream> stream(device);
  const Trail trail;
  const Hold hold(*stream);
  stream->submit({}, trail.task("ran"));
  stream.reset();
  hold.release();
  device.synchronize();
  CHECK_EQ(trail.text(), "ran");
}

PROMISE("stream: waiting for another orders later work behind its work") {
  const Stream producer(device), consumer(device);
  const Buffer source = producer.allocate(kib), result = consumer.allocate(kib);
  const Hold hold(producer);
  producer.upload(source, noise(kib));
  consumer.wait(producer);
  consumer.copy(result, source);
  CHECK_FAILS(timeout, consumer.synchronize(a_moment));
  hold.release();
  check_holds(consumer, result, noise(kib));
}

PROMISE("stream: waiting for another leaves out its later work") {
  const Stream producer(device), consumer(device);
  const Buffer buffer = buffer_of(producer, noise(kib));
  consumer.wait(producer);
  const Hold hold(producer);
  check_holds(consumer, buffer, noise(kib));
}

PROMISE("stream: two may wait for each other in turn, and one for itself") {
  const Stream left(device), right(device);
  const Trail trail;
  for (int round = 0; round < 3; ++round) {
    left.call({}, trail.call("l"));
    left.wait(left);
    right.wait(left);
    right.call({}, trail.call("r"));
    left.wait(right);
  }
  left.synchronize();
  CHECK_EQ(trail.text(), "lrlrlr");
}

PROMISE("stream: native() returns once earlier work is issued, with the stream that tasks see") {
  const Stream stream(device);
  void* const native = stream.native();
  if (native == nullptr) skip("the device has no streams of its own");
  const Trail trail;
  const Hold hold(stream, a_moment);
  stream.call({}, trail.call("ran"));
  CHECK(stream.native() == native);
  CHECK_EQ(trail.text(), "ran");
  stream.submit({}, [native](Task& task) { CHECK(task.native_stream() == native); });
  stream.synchronize();
}

}  // namespace oarlock::conformance
