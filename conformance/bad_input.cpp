#include "tools.hpp"

namespace oarlock::conformance {

namespace {

/// An idle stream and two buffers, which a refused call must leave as they were.
struct Scene {
  explicit Scene(Device device) : stream(device) { stream.synchronize(); }

  Message refuses(Action action, SourceLine where = SourceLine::here()) const {
    const auto in_use = [&] {
      return stream.device().pool().stats().in_use_bytes +
             stream.device().pool(MemoryKind::host).stats().in_use_bytes;
    };
    const std::uint64_t before = in_use();
    Message message = check_fails(ErrorCode::invalid_argument, action, where);
    check(stream.done() && trail.text().empty(), "nothing to be enqueued", where);
    check(in_use() <= before && !trail.captured(), "nothing to leak", where);
    check_holds(stream, first, noise(1000, 1), where);
    check_holds(stream, second, noise(1000, 2), where);
    stream.synchronize();
    return message;
  }

  /// Every operation that takes a view refuses this one.
  void refuses_everywhere(View bad) const {
    const View good = first.slice(0, bad.size());
    Bytes bytes(bad.size());
    refuses(ATTEMPT(stream.zero(bad)));
    refuses(ATTEMPT(stream.copy(bad, good)));
    refuses(ATTEMPT(stream.copy(good, bad)));
    refuses(ATTEMPT(stream.copy(good, bad, {1, bad.size()})));
    refuses(ATTEMPT(stream.upload(bad, bytes)));
    refuses(ATTEMPT(stream.download(bytes, bad)));
    refuses(ATTEMPT(stream.submit({writes(good), reads(bad)}, trail.task("ran"))));
    refuses(ATTEMPT(stream.call({writes(good), reads(bad)}, trail.call("ran"))));
    refuses(ATTEMPT(bad.device()));
    refuses(ATTEMPT(bad.host<char>()));
  }

  Stream stream;
  Buffer first = buffer_of(stream, noise(1000, 1)), second = buffer_of(stream, noise(1000, 2));
  Trail trail;
};

}  // namespace

#define REFUSES(...) scene.refuses(ATTEMPT(__VA_ARGS__))

PROMISE("bad input: a malformed id is named") {
  const std::string backend(device.backend());
  for (const char* suffix : {":", ":x", ":1x", ":-1", ":0:0", ":0.0", ":0,1"}) {
    CHECK_FAILS(invalid_argument, Device(backend + suffix)).naming(backend + suffix);
  }
  CHECK_FAILS(invalid_argument, Device(""));
  CHECK_FAILS(invalid_argument, Device(":0"));
}

PROMISE("bad input: an absent device or backend is named, with what exists") {
  CHECK_FAILS(not_found, Device(device.backend(), 9999))
      .naming("9999")
      .naming(std::string(device.backend()) + ":0");
  CHECK_FAILS(not_found, Device("abacus:0")).naming("abacus").naming(device.backend());
}

PROMISE("bad input: a slice out of range names its numbers") {
  const Scene scene(device);
  REFUSES(scene.first.slice(990, 11)).naming("990").naming("11").naming("1000");
  REFUSES(scene.first.slice(1001, 0)).naming("1001");
  REFUSES(scene.first.slice(100, 50).slice(0, 51)).naming("51").naming("50");
  REFUSES(scene.first.slice(2, SIZE_MAX));
  REFUSES(scene.first.slice(SIZE_MAX, 2));
}

PROMISE("bad input: sizes that differ are both named") {
  const Scene scene(device);
  Bytes bytes(999);
  REFUSES(scene.stream.copy(scene.first, scene.second.slice(0, 999))).naming("1000").naming("999");
  REFUSES(scene.stream.copy(scene.first.slice(0, 999), scene.second)).naming("1000").naming("999");
  REFUSES(scene.stream.upload(scene.first, bytes)).naming("1000").naming("999");
  REFUSES(scene.stream.download(bytes, scene.first)).naming("1000").naming("999");
}

PROMISE("bad input: a copy whose ranges overlap is refused") {
  const Scene scene(device);
  const View low = scene.first.slice(100, 300), high = scene.first.slice(399, 300);
  REFUSES(scene.stream.copy(low, high)).naming("100").naming("399");
  REFUSES(scene.stream.copy(high, low));
  REFUSES(scene.stream.copy(low, low));
  REFUSES(scene.stream.copy(scene.first.slice(9, 500), scene.first, {5, 10, 20, 20}));
  REFUSES(scene.stream.copy(scene.first.slice(10, 500), scene.first, {5, 10, 30, 20}));
}

PROMISE("bad input: rows that do not fit their views or pitches are refused") {
  const Scene scene(device);
  const auto copy = [&](Rows rows) { scene.stream.copy(scene.first, scene.second, rows); };
  REFUSES(copy({10, 11, 110, 0})).naming("1000");
  REFUSES(copy({10, 11, 0, 110})).naming("1000");
  REFUSES(copy({2, 30, 29, 0})).naming("30").naming("29");
  REFUSES(copy({SIZE_MAX / 2 + 2, 2, 0, 0}));
  REFUSES(copy({3, 1, SIZE_MAX / 2 + 1, 0}));
}

PROMISE("bad input: a pattern that does not divide the range is refused") {
  const Scene scene(device);
  REFUSES(scene.stream.fill(scene.first.slice(0, 999), 1.0F)).naming("999").naming("4");
  struct Three {
    char bytes[3];
  };
  REFUSES(scene.stream.fill(scene.first.slice(0, 999), Three{})).naming("3");
}

PROMISE("bad input: a stale view is refused, even when its memory has a new owner") {
  const Scene scene(device);
  Buffer buffer = scene.stream.allocate(1000);
  const View stale = buffer;
  buffer = {};
  buffer = buffer_of(scene.stream, noise(1000, 3));
  scene.stream.synchronize();
  scene.refuses_everywhere(stale);
  CHECK_EQ(stale.slice(10, 20).size(), 20);
  check_holds(scene.stream, buffer, noise(1000, 3));
}

PROMISE("bad input: a default view is refused") { Scene(device).refuses_everywhere(View()); }

PROMISE("bad input: memory that the device cannot reach is refused, naming both devices") {
  const Device other = stranger_to(device);
  if (device.can_access(other)) skip("the device can access " + std::string(other.id()));
  const Scene scene(device);
  const Buffer foreign = Stream(other).allocate(1000);
  REFUSES(scene.stream.submit({reads(foreign)}, scene.trail.task("ran")))
      .naming(device.id())
      .naming(other.id());
}

PROMISE("bad input: empty work is refused") {
  const Scene scene(device);
  REFUSES(scene.stream.submit({}, {}));
  REFUSES(scene.stream.call({}, {}));
  REFUSES(Event().then({}));
}

PROMISE("bad input: an alignment that is no power of two is named") {
  const Scene scene(device);
  REFUSES(scene.stream.allocate(100, {.alignment = 768})).naming("768");
}

PROMISE("bad input: host() refuses a range that is not whole, aligned elements") {
  const Buffer host = Stream(device).allocate_host(100);
  CHECK_FAILS(invalid_argument, host.slice(0, 99).host<std::int32_t>()).naming("99");
  CHECK_FAILS(invalid_argument, host.slice(1, 96).host<std::int32_t>());
}

PROMISE("bad input: a pool of another device is refused") {
  const Scene scene(device);
  const Pool foreign(stranger_to(device));
  REFUSES(foreign.allocate(scene.stream, 100)).naming(device.id()).naming(foreign.device().id());
  REFUSES(device.set_pool(foreign)).naming(foreign.device().id());
}

PROMISE("bad input: since() refuses events without timing, or of two devices") {
  need(device, Feature::event_timing);
  const Stream stream(device);
  const Event timed = stream.record({.timing = true}), plain = stream.record();
  CHECK_FAILS(invalid_argument, plain.since(timed));
  CHECK_FAILS(invalid_argument, timed.since(plain));
  CHECK_FAILS(invalid_argument, timed.since(Event()));
  CHECK_FAILS(invalid_argument, timed.since(Stream(stranger_to(device)).record({.timing = true})));
}

PROMISE("bad input: a context refuses bad counts, bad indices and mixed devices") {
  const Context context(device);
  CHECK_FAILS(invalid_argument, context.compute(17)).naming("17");
  CHECK_FAILS(invalid_argument, context.transfer(2)).naming("2");
  CHECK_FAILS(invalid_argument, context.transfer(-1)).naming("-1");
  CHECK_FAILS(invalid_argument, Context(device, {.compute_streams = 0}));
  CHECK_FAILS(invalid_argument, Context(device, {.transfer_streams = -1}));
  CHECK_FAILS(invalid_argument, Context(std::vector<Stream>(), {context.transfer()}));
  CHECK_FAILS(invalid_argument, Context({context.compute()}, {Stream(stranger_to(device))}));
}

PROMISE("bad input: gemm refuses matrices that do not fit each other or their memory") {
  need(device, Feature::gemm);
  const Scene scene(device);
  const View out = scene.first, in = scene.second;
  const auto multiply = [&](Matrix c, Matrix a, Matrix b) { gemm(scene.stream, c, a, b); };
  REFUSES(multiply({out, 2, 3}, {in, 2, 17}, {in, 19, 3})).naming("17").naming("19");
  REFUSES(multiply({out, 2, 13}, {in, 2, 4}, {in, 4, 11})).naming("13").naming("11");
  REFUSES(multiply({out, 20, 20}, {in, 20, 2}, {in, 2, 20})).naming("1000");
  REFUSES(multiply({out, 2, 14, DataType::f32, 13}, {in, 2, 4}, {in, 4, 14})).naming("13");
  REFUSES(multiply({out, -2, 3}, {in, -2, 4}, {in, 4, 3})).naming("-2");
  REFUSES(multiply({out, 5, 3, DataType::f32, INT64_MAX / 2 + 1}, {in, 5, 4}, {in, 4, 3}));
  REFUSES(multiply({out, 4, 4}, {out, 4, 4}, {in, 4, 4}));
}

PROMISE("bad input: gemm refuses memory that the device cannot reach") {
  need(device, Feature::gemm);
  const Device other = stranger_to(device);
  if (device.can_access(other)) skip("the device can access " + std::string(other.id()));
  const Scene scene(device);
  const Buffer foreign = Stream(other).allocate(64);
  REFUSES(gemm(scene.stream, {scene.first, 4, 4}, {foreign, 4, 4}, {scene.second, 4, 4}))
      .naming(other.id());
}

#undef REFUSES

}  // namespace oarlock::conformance
