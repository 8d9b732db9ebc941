#include "tools.hpp"

namespace oarlock::conformance {

PROMISE("failure: a task's exception fails the stream, with its text") {
  const Stream stream(device);
  break_stream(stream);
  CHECK_FAILS(task_failed, stream.synchronize()).naming("boom");
  CHECK(stream.done());
}

PROMISE("failure: a call may throw anything") {
  const Stream stream(device);
  stream.call({}, [] { throw 42; });
  CHECK_FAILS(task_failed, stream.synchronize());
}

PROMISE("failure: an oarlock error keeps its codes") {
  const Stream stream(device);
  stream.submit({}, [](Task&) { throw Error(ErrorCode::vendor, "refused", 77); });
  CHECK_FAILS(vendor, stream.synchronize()).naming("refused");
  const auto error = error_from(ATTEMPT(stream.synchronize()));
  CHECK(error && error->vendor_code() == 77);
}

PROMISE("failure: the first one stays, and download throws it too") {
  const Stream stream(device);
  const Buffer buffer = stream.allocate(kib);
  break_stream(stream);
  stream.call({}, [] { throw std::runtime_error("second"); });
  CHECK_FAILS(task_failed, stream.synchronize()).naming("boom");
  stream.zero(buffer);
  CHECK_FAILS(task_failed, contents(stream, buffer)).naming("boom");
  CHECK_FAILS(task_failed, stream.synchronize()).naming("boom");
}

PROMISE("failure: events after it throw, and events before it do not") {
  const Stream stream(device);
  const Buffer buffer = buffer_of(stream, noise(kib));
  const Event before = stream.record();
  break_stream(stream);
  const Event after = stream.record();
  CHECK_FAILS(task_failed, after.synchronize()).naming("boom");
  CHECK(after.done());
  before.synchronize();
}

PROMISE("failure: a then-callback receives it") {
  const Stream stream(device);
  const Trail trail;
  break_stream(stream);
  stream.record().then(trail.outcome());
  CHECK_FAILS(task_failed, stream.synchronize());
  CHECK_EQ(trail.text(), "task_failed");
}

PROMISE("failure: it passes along streams that wait, of any backend, and to no other") {
  const Stream stream(device), waiter(device), foreign(stranger_to(device)), bystander(device);
  const Hold hold(stream);
  bystander.wait(stream.record());
  break_stream(stream);
  waiter.wait(stream.record());
  foreign.wait(waiter);
  hold.release();
  CHECK_FAILS(task_failed, foreign.synchronize()).naming("boom");
  CHECK_FAILS(task_failed, waiter.synchronize()).naming("boom");
  bystander.synchronize();
}

PROMISE("failure: it passes to a stream that waits only after it has happened") {
  const Stream stream(device), by_event(device), by_stream(device);
  break_stream(stream);
  const Event event = stream.record();
  CHECK_FAILS(task_failed, stream.synchronize());
  by_event.wait(event);
  by_stream.wait(stream);
  CHECK_FAILS(task_failed, by_event.synchronize());
  CHECK_FAILS(task_failed, by_stream.synchronize());
}

PROMISE("failure: work behind it lets go of what it captured") {
  const Stream stream(device);
  const Trail trail;
  const Hold hold(stream);
  break_stream(stream);
  stream.submit({}, trail.task(""));
  stream.call({}, trail.call(""));
  hold.release();
  CHECK_FAILS(task_failed, stream.synchronize());
  poll_until(stream, [&] { return !trail.captured(); });
}

PROMISE("failure: the device's synchronize throws it for as long as the stream is held") {
  std::optional<Stream> stream(device);
  break_stream(*stream);
  CHECK_FAILS(task_failed, device.synchronize()).naming("boom");
  stream.reset();
  device.synchronize();
}

PROMISE("clear_error: work runs again, and what came before the failure is intact") {
  const Stream stream(device);
  const Buffer kept = buffer_of(stream, noise(kib)), result = stream.allocate(kib);
  break_stream(stream);
  CHECK_FAILS(task_failed, stream.synchronize());
  stream.clear_error();
  stream.synchronize();
  stream.copy(result, kept);
  stream.record().synchronize();
  check_holds(stream, result, noise(kib));
}

PROMISE("clear_error: it forgets a failure that is still on its way") {
  const Stream stream(device);
  const Trail trail;
  const Hold hold(stream);
  break_stream(stream);
  stream.clear_error();
  stream.call({}, trail.call("ran"));
  hold.release();
  stream.synchronize();
  CHECK_EQ(trail.text(), "ran");
}

PROMISE("clear_error: it does not hide a later failure") {
  const Stream stream(device);
  const Hold hold(stream);
  stream.clear_error();
  break_stream(stream);
  hold.release();
  CHECK_FAILS(task_failed, stream.synchronize());
}

PROMISE("clear_error: an event's outcome does not change") {
  const Stream stream(device), waiter(device);
  break_stream(stream);
  const Event failed = stream.record();
  stream.clear_error();
  waiter.wait(stream);
  waiter.synchronize();
  CHECK_FAILS(task_failed, failed.synchronize());
  waiter.wait(failed);
  CHECK_FAILS(task_failed, waiter.synchronize());
}

}  // namespace oarlock::conformance
