// What one process can show of sharing. A buffer that is opened after its maker's has gone is
// imported as in any other process, and a timed event's outcome always comes through its ticket.
#include "tools.hpp"

namespace oarlock::conformance {
namespace {

Event through_a_ticket(const Stream& stream) {
  return Event::open(stream.record({.timing = true}).share());
}

}  // namespace

PROMISE("sharing: memory that is not shareable is refused") {
  const Stream stream(device);
  const Buffer plain = stream.allocate(kib, {.label = "plain"});
  CHECK_FAILS(invalid_argument, plain.share()).naming("plain").naming("shareable");
  CHECK_FAILS(invalid_argument, Buffer().share());
  CHECK_FAILS(unsupported, stream.allocate_host(kib, {.shareable = true}));
  if (has(device, Feature::shareable_memory)) return;
  CHECK_FAILS(unsupported, stream.allocate(kib, {.shareable = true})).naming("shareable_memory: ");
}

PROMISE("sharing: a buffer is zeroed, aligned, and shared without a wait for its stream") {
  need(device, Feature::shareable_memory);
  const Stream stream(device), other(device);
  for (const std::size_t size : {std::size_t{0}, kib + 1, 2 * mib + 1}) {
    static_cast<void>(buffer_of(stream, noise(size)));
    const Hold hold(stream);
    const Buffer made = stream.allocate(size, {.alignment = 8 * mib, .shareable = true});
    const Buffer opened = Buffer::open(other, made.share());
    CHECK_EQ(opened.size(), size);
    CHECK(!has(device, Feature::pointers) || place_of(opened).second % (8 * mib) == 0);
    check_holds(other, opened, Bytes(size));
  }
}

PROMISE("sharing: a ticket keeps the memory, and what it opens can be shared onward") {
  need(device, Feature::shareable_memory);
  const Stream stream(device);
  std::optional<Ticket> ticket;
  for (const unsigned turn : {0, 1, 2}) {
    {
      const Buffer buffer = ticket ? Buffer::open(stream, std::move(*ticket))
                                   : stream.allocate(mib, {.shareable = true});
      check_holds(stream, buffer, turn == 0 ? Bytes(mib) : noise(mib, turn - 1));
      stream.upload(buffer, noise(mib, turn));
      ticket = buffer.share();
    }
    stream.synchronize();
    device.pool().trim();
    CHECK(ticket->device() == device);
  }
}

PROMISE("sharing: a buffer counts against its pool's limit until its work has ended") {
  need(device, Feature::shareable_memory);
  const Stream stream(device);
  const Pool pool(device, {.limit_bytes = 8 * mib});
  static_cast<void>(pool.allocate(stream, 6 * mib));
  Buffer buffer = pool.allocate(stream, 6 * mib, {.label = "cache", .shareable = true});
  CHECK_EQ(pool.stats().in_use_bytes, 6 * mib);
  CHECK_FAILS(out_of_memory, pool.allocate(stream, 4 * mib)).naming("cache");
  CHECK_FAILS(out_of_memory, pool.allocate(stream, 4 * mib, {.shareable = true}));
  for (const bool shareable : {true, false}) {
    const Hold hold(stream);
    stream.zero(buffer);
    buffer = {};
    CHECK_EQ(pool.stats().pending_bytes, 6 * mib);
    CHECK(!pool.try_allocate(stream, 6 * mib, {.wait = false, .shareable = true}));
    hold.release();
    buffer = pool.allocate(stream, 6 * mib, {.shareable = shareable});
  }
  buffer = {};
  pool.trim();
  CHECK_EQ(pool.stats().reserved_bytes, 0);
}

PROMISE("sharing: a ticket opens only as its own kind, on its own device or a peer") {
  need(device, Feature::shareable_memory);
  const Stream stream(device);
  const Buffer buffer = stream.allocate(kib, {.shareable = true});
  stream.upload(buffer, noise(kib));
  stream.synchronize();
  CHECK_FAILS(invalid_argument, Event::open(buffer.share())).naming("Buffer::open");
  CHECK_FAILS(invalid_argument, Buffer::open(stream, Event().share())).naming("Event::open");
  CHECK_FAILS(invalid_argument, Buffer::open(Stream(stranger_to(device)), buffer.share()));
  if (error_from(ATTEMPT(Device(device.backend(), 1)))) return;
  const Stream beside(Device(device.backend(), device.index() == 0 ? 1 : 0));
  if (!beside.device().can_access(device)) {
    CHECK_FAILS(invalid_argument, Buffer::open(beside, buffer.share())).naming("peer");
    return;
  }
  const Buffer opened = Buffer::open(beside, buffer.share());
  check_holds(beside, opened, noise(kib));
}

PROMISE("sharing: an opened event holds back waits and callbacks until its work has ended") {
  const Stream stream(device), other(device);
  const Trail trail;
  const Hold hold(stream);
  stream.call({}, trail.call("a"));
  const Event opened = through_a_ticket(stream), onward = Event::open(opened.share());
  other.wait(onward);
  other.call({}, trail.call("b"));
  CHECK(!opened.done());
  CHECK_FAILS(timeout, opened.synchronize(a_moment));
  give_a_moment(other);
  hold.release();
  other.synchronize();
  CHECK_EQ(trail.text(), "ab");
  opened.then(trail.outcome());
  poll_until(other, [&] { return trail.text() == "abok"; });
}

PROMISE("sharing: an opened event carries the failure, and completes with no other waiter") {
  const Stream stream(device), other(device);
  break_stream(stream);
  const Event opened = through_a_ticket(stream);
  CHECK_FAILS(task_failed, opened.synchronize()).naming("boom");
  CHECK_FAILS(task_failed, Event::open(opened.share()).synchronize()).naming("boom");
  other.wait(opened);
  CHECK_FAILS(task_failed, other.synchronize()).naming("boom");
  CHECK_FAILS(task_failed, stream.synchronize());
}

PROMISE("sharing: a recording's temporaries and events are refused") {
  const Stream stream(device);
  const Recording recording(device);
  const Buffer temporary = recording.stream().allocate(kib);
  CHECK_FAILS(invalid_argument, temporary.share());
  CHECK_FAILS(invalid_argument, recording.stream().record().share());
  CHECK_FAILS(invalid_argument, recording.stream().allocate(kib, {.shareable = true}));
  CHECK_FAILS(invalid_argument,
              device.pool().allocate(recording.stream(), kib, {.shareable = true}));
  CHECK_FAILS(invalid_argument, recording.stream().wait(through_a_ticket(stream)));
}

}  // namespace oarlock::conformance
