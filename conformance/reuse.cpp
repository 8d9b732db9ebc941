#include <cstring>

#include "tools.hpp"

namespace oarlock::conformance {

/// A slow stream reads a slice of a buffer, which is freed; `next` asks for its size and writes.
static void check_slow_reader(const Pool& pool, const Stream& owner, const Stream& reader,
                              const Stream& next, std::size_t bytes) {
  const Buffer seen = reader.allocate(kib);
  Buffer first = pool.allocate(owner, bytes);
  owner.fill(first, std::uint8_t{1});
  owner.synchronize();
  // At its limit the pool may rightly wait for the reader.
  const Hold hold(reader, pool.options().limit_bytes ? Timeout(4 * a_moment) : std::nullopt);
  reader.copy(seen, first.slice(bytes / 2, kib));
  first = {};

  const Buffer second = pool.allocate(next, bytes);
  if (second.kind() == MemoryKind::host) {
    std::memset(second.data(), 2, bytes);
  } else {
    next.fill(second, std::uint8_t{2});
  }
  give_a_moment(next);
  hold.release();
  check_holds(reader, seen, Bytes(kib, 1));
  check_holds(next, second.slice(bytes / 2, kib), Bytes(kib, 2));
}

PROMISE("reuse: a slow reader sees the old bytes when the owner's stream allocates again") {
  const Stream owner(device);
  for (const std::size_t bytes : {4 * kib, 3 * mib}) {
    check_slow_reader(Pool(device), owner, Stream(device), owner, bytes);
  }
}

PROMISE("reuse: a slow reader sees the old bytes when a third stream allocates") {
  check_slow_reader(Pool(device), Stream(device), Stream(device), Stream(device), mib);
}

PROMISE("reuse: a slow owner sees the old bytes when another stream allocates") {
  const Stream owner(device);
  check_slow_reader(Pool(device), owner, owner, Stream(device), mib);
}

PROMISE("reuse: a slow reader of another backend sees the old bytes") {
  const Stream owner(device);
  check_slow_reader(Pool(device), owner, Stream(stranger_to(device)), owner, mib);
}

PROMISE("reuse: a slow reader of host memory sees the old bytes when the caller writes at once") {
  const Stream owner(device);
  for (const Stream& reader : {owner, Stream(device)}) {
    check_slow_reader(Pool(device, {.kind = MemoryKind::host}), owner, reader, owner, mib);
  }
}

PROMISE("reuse: a slow reader sees the old bytes when the limit leaves no other memory") {
  const Stream owner(device);
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::host}) {
    const Pool pool(device, {.kind = kind, .limit_bytes = 8 * mib});
    check_slow_reader(pool, owner, Stream(device), Stream(device), 5 * mib);
  }
}

PROMISE("reuse: a stream's first use of a buffer waits for the memory's previous owner") {
  const Pool pool(device);
  const Stream owner(device), other(device);
  const Hold hold(owner);
  {
    const Buffer first = pool.allocate(owner, mib);
    owner.fill(first, std::uint8_t{1});
  }
  const Buffer second = pool.allocate(owner, mib);
  other.fill(second, std::uint8_t{2});
  give_a_moment(other);
  hold.release();
  owner.synchronize();
  check_holds(other, second, Bytes(mib, 2));
}

PROMISE("reuse: waiting for the previous owner does not wait for its later work") {
  const Pool pool(device);
  const Stream owner(device), other(device);
  {
    const Buffer first = pool.allocate(owner, mib);
    owner.zero(first);
  }
  const Buffer second = pool.allocate(owner, mib);
  const Hold hold(owner);
  other.fill(second, std::uint8_t{2});
  other.synchronize(patience);
  check_holds(other, second, Bytes(mib, 2));
}

PROMISE("reuse: memory from a failed stream does not carry the failure") {
  const Pool pool(device, {.limit_bytes = 8 * mib});
  const Stream failed(device), next(device);
  const Hold hold(failed, a_moment);
  break_stream(failed);
  {
    const Buffer first = pool.allocate(failed, 5 * mib);
    failed.zero(first);
  }
  const Buffer second = pool.allocate(next, 5 * mib);
  next.upload(second.slice(0, kib), noise(kib));
  check_holds(next, second.slice(0, kib), noise(kib));
  CHECK_FAILS(task_failed, failed.synchronize());
}

PROMISE("reuse: a random program on three streams ends as it would on one") {
  struct Slot {
    Buffer buffer;
    Bytes model;
    Event last_use;
  };
  constexpr std::size_t bytes = 16 * kib;
  const std::vector<Stream> streams{Stream(device), Stream(device), Stream(device)};
  std::vector<Slot> slots(6);
  Random random(7);
  for (std::size_t step = 0; step < 400; ++step) {
    const Stream& stream = streams[random.below(streams.size())];
    Slot& to = slots[step < slots.size() ? step : random.below(slots.size())];
    Slot& from = slots[random.below(slots.size())];
    const std::size_t choice = step < slots.size() || &to == &from ? 0 : random.below(8);
    if (choice < 2) {  // nothing but the pool orders this behind the old buffer's users
      const Stream& home = streams[random.below(streams.size())];
      to.buffer = {};
      to.buffer = random.below(4) == 0 ? home.allocate_host(bytes) : home.allocate(bytes);
      to.model = Bytes(bytes, step);
      stream.fill(to.buffer, to.model[0]);
    } else if (choice < 7) {
      const std::size_t size = 1 + random.below(bytes / 2);
      const std::size_t to_at = random.below(bytes - size), from_at = random.below(bytes - size);
      stream.wait(to.last_use);
      stream.wait(from.last_use);
      stream.copy(to.buffer.slice(to_at, size), from.buffer.slice(from_at, size));
      std::memcpy(&to.model[to_at], &from.model[from_at], size);
      from.last_use = stream.record();
    } else {
      stream.wait(to.last_use);
      check_holds(stream, to.buffer, to.model);
    }
    to.last_use = stream.record();
  }
  device.synchronize();
  for (const Slot& slot : slots) check_holds(streams[0], slot.buffer, slot.model);
}

}  // namespace oarlock::conformance
