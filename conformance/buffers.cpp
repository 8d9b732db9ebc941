#include <cstring>

#include "tools.hpp"

namespace oarlock::conformance {

PROMISE("buffer: it knows its device, kind and exact size") {
  const Stream stream(device);
  const Buffer on_device = stream.allocate(1001), on_host = stream.allocate_host(77);
  CHECK(on_device.device() == device && on_device.kind() == MemoryKind::device);
  CHECK(on_host.device() == device && on_host.kind() == MemoryKind::host);
  CHECK(on_device.size() == 1001 && on_host.size() == 77);
}

PROMISE("buffer: an empty one is valid everywhere, and costs no driver call") {
  const Stream stream(device);
  const Pool pool(device);
  const Buffer empty = pool.allocate(stream, 0), empty_host = stream.allocate_host(0);
  CHECK(empty.size() == 0 && empty.device() == device && empty_host.host<int>().empty());
  stream.zero(empty);
  stream.fill(empty, 1.0);
  stream.copy(empty, empty_host);
  stream.upload(empty, Bytes());
  stream.submit({writes(empty)}, [](Task&) {});
  check_holds(stream, empty.slice(0, 0), {});
  CHECK_EQ(pool.stats().driver_allocations, 0);
}

PROMISE("buffer: it is aligned to 256 bytes, or to what was asked") {
  const Stream stream(device);
  std::vector<Buffer> held;
  for (const std::size_t alignment : {0, 1, 0, 512, 4096, 65536}) {
    const std::size_t least = alignment < 256 ? 256 : alignment;
    held.push_back(stream.allocate(3, {.alignment = alignment}));
    CHECK_EQ(place_of(held.back()).second % least, 0);
    held.push_back(stream.allocate_host(3, {.alignment = alignment}));
    CHECK_EQ(reinterpret_cast<std::uintptr_t>(held.back().data()) % least, 0);
  }
}

PROMISE("buffer: live ones of many sizes keep their own bytes") {
  const Stream stream(device);
  Random random(1);
  std::vector<Buffer> buffers(24);
  for (unsigned round = 0; round < 3 * buffers.size(); ++round) {
    const unsigned slot = round < buffers.size() ? round : random.below(buffers.size());
    buffers[slot] = buffer_of(stream, noise(1 + random.below(2 << random.below(19)), slot));
  }
  for (unsigned slot = 0; slot < buffers.size(); ++slot) {
    check_holds(stream, buffers[slot], noise(buffers[slot].size(), slot));
  }
}

PROMISE("buffer: a move keeps its views valid, and frees what it replaces") {
  const Stream stream(device);
  const Pool pool(device);
  Buffer first = pool.allocate(stream, 100), second = pool.allocate(stream, 300);
  const View view = first;
  stream.upload(view, noise(100));
  second = std::move(first);
  check_holds(stream, view, noise(100));
  CHECK_EQ(pool.stats().in_use_bytes, 100);
}

PROMISE("buffer: it outlives its stream and its pool") {
  const Stream stream(device);
  const Buffer buffer = Pool(device).allocate(Stream(device), kib);
  stream.upload(buffer, noise(kib));
  check_holds(stream, buffer, noise(kib));
}

PROMISE("buffer: dropping it does not block, and work that named it still runs") {
  const Stream stream(device);
  const Buffer result = stream.allocate(kib);
  const Hold hold(stream);
  {
    const Buffer source = buffer_of(stream, noise(kib));
    stream.copy(result, source);
  }
  hold.release();
  check_holds(stream, result, noise(kib));
}

PROMISE("buffer: host memory may be written at once, behind any backlog") {
  const Stream stream(device);
  const Hold hold(stream);
  const Buffer host = stream.allocate_host(kib), result = stream.allocate(kib);
  std::memcpy(host.host<std::uint8_t>().data(), noise(kib).data(), kib);
  stream.copy(result, host);
  hold.release();
  check_holds(stream, result, noise(kib));
}

PROMISE("view: slices nest, and may be empty at the very end") {
  const Stream stream(device);
  const Bytes bytes = noise(1000);
  const Buffer buffer = buffer_of(stream, bytes);
  const View inner = buffer.slice(100, 500).slice(11, 30);
  CHECK(inner.device() == device && inner.kind() == MemoryKind::device);
  CHECK(place_of(inner) == Place(place_of(buffer).first, place_of(buffer).second + 111));
  check_holds(stream, inner, {bytes.begin() + 111, bytes.begin() + 141});
  CHECK_EQ(buffer.slice(1000, 0).size(), 0);
}

PROMISE("view: data() is an address exactly where the device has pointers") {
  const Buffer buffer = Stream(device).allocate(kib);
  if (has(device, Feature::pointers)) {
    CHECK(buffer.data() != nullptr);
  } else {
    CHECK_FAILS(unsupported, buffer.data());
    CHECK(View(buffer).native_memory() != nullptr);
  }
}

PROMISE("view: host() gives the elements of its range") {
  const Buffer buffer = Stream(device).allocate_host(100);
  const std::span<std::int32_t> elements = buffer.slice(8, 40).host<std::int32_t>();
  CHECK(elements.data() == buffer.data<std::int32_t>() + 2);
  CHECK_EQ(elements.size(), 10);
}

}  // namespace oarlock::conformance
