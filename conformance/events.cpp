#include "tools.hpp"

namespace oarlock::conformance {

PROMISE("event: a default one is complete") {
  const Stream stream(device);
  const Trail trail;
  const Event event;
  CHECK(event.done());
  event.synchronize(0ns);
  stream.wait(event);
  stream.synchronize();
  event.then(trail.outcome());
  poll_until(stream, [&] { return trail.text() == "ok"; });
}

PROMISE("event: it is not done before the work in front of it") {
  const Stream stream(device);
  const Hold hold(stream);
  const Event event = stream.record();
  CHECK(!event.done());
  CHECK_FAILS(timeout, event.synchronize(a_moment));
  hold.release();
  event.synchronize();
  CHECK(event.done());
}

PROMISE("event: it does not wait for the work behind it") {
  const Stream stream(device);
  const Buffer buffer = buffer_of(stream, noise(kib));
  const Event event = stream.record();
  const Hold hold(stream);
  event.synchronize();
  CHECK(event.done() && !stream.done());
}

PROMISE("event: polling it alone lets the work finish") {
  const Stream stream(device);
  const Buffer buffer = buffer_of(stream, noise(kib));
  stream.call({}, [] {});
  stream.zero(buffer);
  const Event event = stream.record();
  poll_until(Stream(Device("cpu")), [&] { return event.done(); });
}

PROMISE("event: it works after its stream has gone") {
  std::optional<Stream> producer(device);
  const Stream consumer(device);
  const Buffer buffer = consumer.allocate(kib);
  const Hold hold(*producer);
  producer->upload(buffer, noise(kib));
  const Event event = producer->record();
  producer.reset();
  CHECK(!event.done());
  consumer.wait(event);
  hold.release();
  check_holds(consumer, buffer, noise(kib));
  device.synchronize();
  CHECK(event.done());
  event.synchronize();
  consumer.wait(event);
  consumer.synchronize();
}

PROMISE("event: many streams may wait for one") {
  const Stream producer(device);
  const Buffer source = buffer_of(producer, noise(mib));
  const Event ready = producer.record();
  std::vector<std::pair<Stream, Buffer>> consumers;
  for (int index = 0; index < 4; ++index) {
    const Stream consumer(device);
    consumers.emplace_back(consumer, consumer.allocate(mib));
    consumer.wait(ready);
    consumer.copy(consumers.back().second, source);
  }
  for (const auto& [consumer, result] : consumers) check_holds(consumer, result, noise(mib));
}

static void check_waits_across(Device first, Device second) {
  for (const auto& [from, to] : {std::pair(first, second), std::pair(second, first)}) {
    const Stream producer(from), consumer(to);
    const Trail trail;
    const Hold hold(producer);
    const Buffer buffer = buffer_of(producer, noise(kib));
    producer.submit({}, trail.task("first "));
    consumer.wait(producer.record());
    consumer.call({}, trail.call("second"));
    CHECK_FAILS(timeout, consumer.synchronize(a_moment));
    hold.release();
    check_holds(consumer, buffer, noise(kib));
    CHECK_EQ(trail.text(), "first second");
  }
}

PROMISE("event: it orders a stream of a second device") {
  check_waits_across(device, sibling_of(device));
}

PROMISE("event: it orders a stream of another backend") {
  check_waits_across(device, stranger_to(device));
}

static void check_times_a_pause(const Stream& first, const Stream& second) {
  need(first.device(), Feature::event_timing);
  const auto before = Clock::now();
  const Event start = first.record({.timing = true});
  const Hold pause(first, 10ms);
  second.wait(first);
  const Event end = second.record({.timing = true});
  const auto measured = end.since(start);
  CHECK(end.done());
  CHECK(measured >= 9ms);
  CHECK(measured <= (Clock::now() - before) * 1.1);
  CHECK(end.since(start) == measured && end.since(end) == 0ns);
}

PROMISE("timing: since() waits for both events and measures what lies between") {
  const Stream stream(device);
  check_times_a_pause(stream, stream);
}

PROMISE("timing: the events may be of two streams, or a clean refusal") {
  skip_if_unsupported([&] { check_times_a_pause(Stream(device), Stream(device)); });
}

PROMISE("timing: the events may outlive their stream") {
  need(device, Feature::event_timing);
  std::optional<Stream> stream(device);
  const Event start = stream->record({.timing = true});
  const Hold pause(*stream, 2ms);
  const Event end = stream->record({.timing = true});
  stream.reset();
  device.synchronize();
  CHECK(end.since(start) >= 1ms);
}

}  // namespace oarlock::conformance
