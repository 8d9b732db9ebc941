#include <thread>

#include "tools.hpp"

namespace oarlock::conformance {

PROMISE("call: it sees what earlier work wrote, and later work sees what it wrote") {
  const Stream stream(device);
  const Buffer data = stream.allocate(kib), host = stream.allocate_host(kib);
  stream.fill(data, std::uint8_t{20});
  stream.copy(host, data);
  stream.call({writes(host)}, [bytes = host.data<std::uint8_t>()] {
    for (std::size_t at = 0; at < kib; ++at) bytes[at] += 3;
  });
  stream.copy(data, host);
  check_holds(stream, data, Bytes(kib, 23));
}

PROMISE("call: it may declare another backend's memory") {
  const Stream stream(device), other(stranger_to(device));
  const Buffer foreign = other.allocate(kib);
  const Trail trail;
  stream.call({writes(foreign)}, trail.call("ran"));
  stream.synchronize();
  CHECK_EQ(trail.text(), "ran");
}

PROMISE("call: it may free a buffer and enqueue a copy on its own stream") {
  const Stream stream(device);
  const Buffer result = stream.allocate(kib);
  stream.call({}, [stream, to = View(result), from = buffer_of(stream, noise(kib))]() mutable {
    stream.copy(to, from);
    from = {};
  });
  stream.synchronize();
  check_holds(stream, result, noise(kib));
}

PROMISE("call: it may allocate, and wait for another stream") {
  const Stream stream(device), other(device);
  stream.call({}, [other] {
    const Buffer buffer = buffer_of(other, noise(kib));
    check_holds(other, buffer, noise(kib));
  });
  stream.synchronize();
}

PROMISE("call: it may wait for an earlier event of its own stream") {
  const Stream stream(device);
  const Buffer buffer = buffer_of(stream, noise(kib));
  stream.call({}, [earlier = stream.record()] { earlier.synchronize(); });
  stream.synchronize();
}

PROMISE("call: it may hold the last handle to its own stream") {
  std::optional<Stream> stream(device);
  const Trail trail;
  const Hold hold(*stream);
  stream->call({}, [own = *stream, trail] { own.call({}, trail.call("ran")); });
  stream.reset();
  hold.release();
  poll_until(Stream(device), [&] {
    device.synchronize();
    return trail.text() == "ran";
  });
}

PROMISE("then: it runs once, after the event, and synchronize waits for it") {
  const Stream stream(device);
  const Trail trail;
  const Hold hold(stream);
  stream.call({}, trail.call("work "));
  stream.record().then([trail](const Error* error) {
    Gate().pass(a_moment);
    trail.outcome()(error);
  });
  give_a_moment(stream);
  CHECK_EQ(trail.text(), "");
  hold.release();
  stream.synchronize();
  CHECK_EQ(trail.text(), "work ok");
}

PROMISE("then: it runs on a library thread even if the event is complete") {
  const Stream stream(device);
  const Trail trail;
  const Event event = stream.record();
  event.synchronize();
  event.then([trail, caller = std::this_thread::get_id()](const Error*) {
    trail.add(std::this_thread::get_id() == caller ? "caller" : "library");
  });
  stream.synchronize();
  CHECK_EQ(trail.text(), "library");
}

PROMISE("then: the stream does not wait for it") {
  const Stream stream(device);
  const Gate later_work_ended;
  const Trail trail;
  stream.record().then(
      [=](const Error*) { trail.add(later_work_ended.pass(patience) ? "free" : "blocked"); });
  stream.call({}, [later_work_ended] { later_work_ended.open(); });
  stream.synchronize();
  CHECK_EQ(trail.text(), "free");
}

PROMISE("then: one stream's callbacks run one at a time") {
  const Stream stream(device);
  const Trail trail;
  for (int index = 0; index < 4; ++index) {
    stream.record().then([trail](const Error*) {
      trail.add("(");
      Gate().pass(500us);
      trail.add(")");
    });
  }
  stream.synchronize();
  CHECK_EQ(trail.text(), "()()()()");
}

PROMISE("then: it runs even if the event and the stream are dropped") {
  const Trail trail;
  {
    const Stream stream(device);
    const Hold hold(stream);
    stream.record().then(trail.outcome());
  }
  device.synchronize();
  CHECK_EQ(trail.text(), "ok");
}

PROMISE("then: it may enqueue on its own stream") {
  const Stream stream(device);
  const Buffer buffer = stream.allocate(kib);
  stream.record().then(
      [stream, to = View(buffer)](const Error*) { stream.upload(to, noise(kib)); });
  stream.synchronize();
  check_holds(stream, buffer, noise(kib));
}

PROMISE("deadlock: a call that waits for its own stream gets an error, and the stream goes on") {
  const Stream stream(device);
  const Buffer buffer = buffer_of(stream, noise(kib));
  stream.call({}, [stream, view = View(buffer)] {
    CHECK_FAILS(deadlock, stream.synchronize());
    CHECK_FAILS(deadlock, stream.record().synchronize());
    CHECK_FAILS(deadlock, contents(stream, view));
    CHECK_FAILS(deadlock, stream.device().synchronize());
  });
  stream.synchronize();
  check_holds(stream, buffer, noise(kib));
}

PROMISE("deadlock: a task that waits for its own stream gets an error") {
  const Stream stream(device);
  stream.submit({}, [stream](Task&) { stream.synchronize(); });
  CHECK_FAILS(deadlock, stream.synchronize());
}

PROMISE("deadlock: a then-callback that waits for its own stream gets an error") {
  const Stream stream(device);
  const Trail trail;
  stream.record().then([stream, trail](const Error*) {
    const auto error = error_from(ATTEMPT(stream.synchronize()));
    trail.outcome()(error ? &*error : nullptr);
  });
  stream.synchronize();
  CHECK_EQ(trail.text(), "deadlock");
}

PROMISE("deadlock: it is found through streams that wait for the caller's") {
  const Stream stream(device), middle(device), last(device);
  const Hold hold(stream);
  stream.call({}, [last] { CHECK_FAILS(deadlock, last.synchronize(patience)); });
  middle.wait(stream);
  last.wait(middle);
  hold.release();
  last.synchronize();
}

PROMISE("deadlock: of two calls that wait for each other's streams, one gets an error") {
  const Stream left(device), right(device);
  const Gate both_enqueued;
  const Trail trail;
  for (const auto& pair : {std::pair(left, right), std::pair(right, left)}) {
    pair.first.call({}, [other = pair.second, both_enqueued, trail] {
      both_enqueued.pass();
      if (const auto error = error_from(ATTEMPT(other.synchronize(patience))))
        trail.outcome()(&*error);
    });
  }
  both_enqueued.open();
  device.synchronize();
  CHECK(trail.text() == "deadlock" || trail.text() == "deadlockdeadlock");
}

}  // namespace oarlock::conformance
