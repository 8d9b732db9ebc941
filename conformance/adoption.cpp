#include "tools.hpp"

namespace oarlock::conformance {

Buffer adopt_memory_of(const Stream& stream, View owner, AdoptOptions options) {
  const Place place = place_of(owner);
  Buffer adopted;
  skip_if_unsupported([&] {
    adopted =
        place.first == nullptr
            ? Buffer::adopt(stream, owner.data(), owner.size(), std::move(options))
            : Buffer::adopt(stream, place.first, place.second + owner.size(), std::move(options));
  });
  return adopted;
}

PROMISE("adopt: device memory is used in place") {
  const Stream stream(device);
  const Buffer owner = buffer_of(stream, noise(kib, 1));
  const Buffer adopted = adopt_memory_of(stream, owner);
  const View same = adopted.slice(adopted.size() - kib, kib);
  check_holds(stream, same, noise(kib, 1));
  stream.upload(same, noise(kib, 2));
  check_holds(stream, owner, noise(kib, 2));
}

PROMISE("adopt: ordinary host memory takes part in copies, in stream order") {
  const Stream stream(device);
  const auto memory = std::make_shared<Bytes>(2 * kib + 1);
  const Buffer host = Buffer::adopt(stream, memory->data() + 1, 2 * kib,
                                    {.kind = MemoryKind::host, .release = [memory] {}});
  const Buffer middle = stream.allocate(kib);
  stream.upload(host.slice(0, kib), noise(kib));
  stream.copy(middle, host.slice(0, kib));
  stream.copy(host.slice(kib, kib), middle);
  stream.synchronize();
  check_same({memory->begin() + 1 + kib, memory->end()}, noise(kib));
}

PROMISE("adopt: memory given through a const pointer can only be read") {
  const Stream stream(device);
  const auto memory = std::make_shared<const Bytes>(noise(kib));
  const Buffer constant = Buffer::adopt(stream, memory->data(), kib,
                                        {.kind = MemoryKind::host, .release = [memory] {}});
  const Buffer other = stream.allocate(kib);
  CHECK_FAILS(invalid_argument, stream.zero(constant));
  CHECK_FAILS(invalid_argument, stream.copy(constant, other));
  CHECK_FAILS(invalid_argument, stream.upload(constant, *memory));
  CHECK_FAILS(invalid_argument, stream.call({writes(constant)}, [] {}));
  CHECK_FAILS(invalid_argument, constant.host<std::uint8_t>());
  CHECK(constant.host<const std::uint8_t>().data() == memory->data());
  stream.copy(other, constant);
  check_holds(stream, other, noise(kib));
}

PROMISE("adopt: release runs once, after the last work that named the memory") {
  const Stream stream(device), reader(device);
  const Trail trail;
  const Buffer owner = stream.allocate(kib);
  Buffer adopted = adopt_memory_of(stream, owner, {.release = trail.call("released")});
  const Hold hold(reader);
  reader.call({reads(adopted)}, trail.call("read "));
  adopted = {};
  give_a_moment(reader);
  CHECK_EQ(trail.text(), "");
  hold.release();
  poll_until(reader, [&] { return !trail.captured(); });
  CHECK_EQ(trail.text(), "read released");
}

PROMISE("adopt: a null address is refused, and release does not run") {
  const Trail trail;
  CHECK_FAILS(invalid_argument,
              Buffer::adopt(Stream(device), static_cast<void*>(nullptr), kib,
                            {.kind = MemoryKind::host, .release = trail.call("ran")}));
  CHECK(trail.text().empty() && !trail.captured());
}

/// The vendor's default stream stands for one that another library made.
static Stream adopt_default_stream(Device device, Function<void()> release = {}) {
  std::optional<Stream> adopted;
  skip_if_unsupported([&] { adopted = Stream::adopt(device, nullptr, {}, std::move(release)); });
  return *adopted;
}

PROMISE("adopt: a stream adopted twice is one stream") {
  const Stream adopted = adopt_default_stream(device);
  CHECK(adopted.device() == device && adopt_default_stream(device) == adopted);
}

PROMISE("adopt: a stream that native() gave out comes back in order with its owner") {
  const Stream owner(device);
  const Buffer buffer = buffer_of(owner, noise(kib));
  void* const native = owner.native();
  if (native == nullptr) skip("the device has no streams of its own");
  std::optional<Stream> adopted;
  skip_if_unsupported([&] { adopted = Stream::adopt(device, native); });
  CHECK(adopted->native() == native);
  check_holds(*adopted, buffer, noise(kib));
}

PROMISE("adopt: a stream's work is ordered behind the host and behind other streams") {
  const Stream adopted = adopt_default_stream(device), producer(device);
  const Trail trail;
  const Buffer source = producer.allocate(kib), result = adopted.allocate(kib);
  const Hold hold(producer, a_moment);
  producer.upload(source, noise(kib));
  producer.call({}, trail.call("produced "));
  adopted.wait(producer);
  adopted.call({}, trail.call("called"));
  adopted.copy(result, source);
  CHECK_EQ(trail.text(), "produced called");
  check_holds(adopted, result, noise(kib));
}

PROMISE("adopt: a stream's release runs once, after its last handle has gone") {
  const Trail trail;
  {
    const Stream adopted = adopt_default_stream(device, trail.call("released"));
    const Buffer buffer = buffer_of(adopted, noise(kib));
    give_a_moment(adopted);
    CHECK_EQ(trail.text(), "");
  }
  device.synchronize();
  poll_until(Stream(device), [&] { return !trail.captured(); });
  CHECK_EQ(trail.text(), "released");
}

}  // namespace oarlock::conformance
