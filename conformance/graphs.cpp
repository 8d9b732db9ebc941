#include <algorithm>
#include <atomic>
#include <stdexcept>

#include "tools.hpp"

namespace oarlock::conformance {
namespace {

/// Runs body(options) with the vendor's graphs, where the device has them, and without.
template <class Body>
void in_both_ways(Device device, Body body) {
  body(GraphOptions{.name = "emulated", .native = false});
  if (device.supports(Feature::graphs) == Support::native) body(GraphOptions{.name = "native"});
}

/// Copies `source` to `target` through a temporary.
void copy_through(const Stream& stream, View target, View source) {
  const Buffer temporary = stream.allocate(source.size());
  stream.copy(temporary, source);
  stream.copy(target, temporary);
}

Graph graph_that_copies(Device device, GraphOptions options, View target, View source) {
  Recording recording(device, std::move(options));
  copy_through(recording.stream(), target, source);
  return recording.finish();
}

}  // namespace

PROMISE("graph: nothing runs until a replay, and each reads its buffers anew") {
  CHECK(device.supports(Feature::graphs) != Support::none);
  in_both_ways(device, [&](const GraphOptions& options) {
    const Stream stream(device);
    const Buffer source = buffer_of(stream, noise(kib)), target = buffer_of(stream, noise(kib, 1));
    const Graph graph = graph_that_copies(device, options, target, source);
    CHECK(graph.device() == device);
    CHECK_EQ(graph.info().operations, 2);
    CHECK(graph.info().memory_bytes >= kib);
    const bool queues_copies = device.supports(Feature::async_copy) == Support::native;
    CHECK_EQ(graph.info().vendor_graphs, options.native && queues_copies ? 1 : 0);
    check_holds(stream, target, noise(kib, 1));
    for (const unsigned seed : {2, 3}) {
      stream.upload(source, noise(kib, seed));
      stream.replay(graph);
      check_holds(stream, target, noise(kib, seed));
    }
  });
}

PROMISE("graph: patterns and uploaded bytes are those of the recording") {
  in_both_ways(device, [&](const GraphOptions& options) {
    const Stream stream(device);
    const Buffer target = stream.allocate(2 * kib);
    Recording recording(device, options);
    Bytes sent = noise(kib), expected = sent;
    recording.stream().fill(target, std::uint16_t{0x0707});
    recording.stream().upload(target.slice(0, kib), sent);
    sent.assign(kib, 0);
    const Graph graph = recording.finish();
    expected.resize(2 * kib, 7);
    for (int replays = 0; replays < 2; ++replays) {
      stream.zero(target);
      stream.replay(graph);
      check_holds(stream, target, expected);
    }
  });
}

PROMISE("graph: fills and rows at odd offsets, replayed back to back on streams of each priority") {
  in_both_ways(device, [&](const GraphOptions& options) {
    const Stream stream(device);
    Bytes expected = noise(kib);
    const Buffer target = buffer_of(stream, expected);
    stream.synchronize();
    Recording recording(device, options);
    // Each replay moves two rows along by one place.
    for (const std::size_t from : {129, 1}) {
      recording.stream().copy(
          target.slice(from + 128, 100), target.slice(from, 100),
          {.count = 2, .bytes = 36, .destination_pitch = 64, .source_pitch = 64});
    }
    recording.stream().fill(target.slice(3, 40), std::uint32_t{0x04030201});
    const Graph graph = recording.finish();
    for (const Priority priority : {Priority::normal, Priority::high, Priority::low}) {
      const Stream other(device, {.priority = priority});
      other.wait(stream);
      for (int replays = 0; replays < 2; ++replays) {
        other.replay(graph);
        for (const std::size_t row : {129, 193, 1, 65}) {
          std::copy_n(&expected[row], 36, &expected[row + 128]);
        }
        for (std::size_t index = 0; index < 40; ++index) expected[3 + index] = index % 4 + 1;
      }
      check_holds(other, target, expected);
    }
  });
}

PROMISE("graph: calls, host memory, rows and other devices keep their order") {
  in_both_ways(device, [&](const GraphOptions& options) {
    const Stream stream(device), far(stranger_to(device));
    const Buffer source = stream.allocate(kib), target = stream.allocate(kib);
    const Buffer host = stream.allocate_host(kib), other = stream.allocate_host(kib);
    const Buffer away = far.allocate(kib);
    const View seen = other;
    Recording recording(device, options);
    {
      const Stream inside = recording.stream();
      const Buffer wide = inside.allocate(2 * kib);
      inside.copy(wide, source, {.count = 4, .bytes = 256, .destination_pitch = 512});
      inside.copy(host, wide, {.count = 4, .bytes = 256, .source_pitch = 512});
      inside.copy(other, host);
      inside.call({writes(seen)}, [seen] { ++seen.host<std::uint8_t>()[5]; });
      inside.copy(away, other);
      inside.copy(wide.slice(0, kib), away);
      inside.copy(target, wide.slice(0, kib));
    }
    const Graph graph = recording.finish();
    for (const unsigned seed : {1, 2}) {
      Bytes expected = noise(kib, seed);
      stream.upload(source, expected);
      stream.replay(graph);
      ++expected[5];
      check_holds(stream, target, expected);
    }
  });
}

PROMISE("graph: branches keep their waits, and the replay ends when all have") {
  in_both_ways(device, [&](const GraphOptions& options) {
    constexpr int branches = 3;
    const Stream stream(device);
    const Buffer source = stream.allocate(kib), target = stream.allocate(branches * kib);
    Recording recording(device, options);
    const Buffer shared = recording.stream().allocate(kib);
    recording.stream().copy(shared, source);
    const Event ready = recording.stream().record();
    for (int branch = 0; branch < branches; ++branch) {
      recording.stream(branch).wait(ready);
      copy_through(recording.stream(branch), target.slice(branch * kib, kib), shared);
    }
    const Graph graph = recording.finish();
    CHECK(graph.info().memory_bytes >= (branches + 1) * kib);
    for (const unsigned seed : {1, 2}) {
      stream.upload(source, noise(kib, seed));
      stream.replay(graph);
      for (int branch = branches; branch-- > 0;) {
        check_holds(stream, target.slice(branch * kib, kib), noise(kib, seed));
      }
    }
  });
}

PROMISE("graph: a product of temporaries is that of each replay's inputs") {
  in_both_ways(device, [&](const GraphOptions& options) {
    using Square = std::array<float, 4>;
    const Stream stream(device);
    const Buffer factor = stream.allocate(sizeof(Square)), result = stream.allocate(sizeof(Square));
    Recording recording(device, options);
    const Stream inside = recording.stream();
    const Buffer square = inside.allocate(sizeof(Square));
    const auto multiply = [&](View c, View a) {
      gemm(inside, {c, 2, 2}, {a, 2, 2}, {factor, 2, 2}, {.allow_reduced_precision = true});
    };
    if (!has(device, Feature::gemm))
      return void(CHECK_FAILS(unsupported, multiply(square, factor)));
    multiply(square, factor);
    multiply(result, square);
    const Graph graph = recording.finish();
    for (const float x : {1.F, 2.F}) {
      stream.upload(factor, Square{x, 1, 0, 1});
      stream.replay(graph);
      Square cube{};
      stream.download(cube, result);
      CHECK(cube == Square{x * x * x, x * x + x + 1, 0, 1});
    }
  });
}

PROMISE("graph: a task finds its temporaries apart from each other and from its workspace") {
  in_both_ways(device, [&](const GraphOptions& options) {
    const Stream stream(device);
    const Trail trail;
    Recording recording(device, options);
    {
      const Buffer one = recording.stream().allocate(kib), other = recording.stream().allocate(kib);
      recording.stream().submit({writes(one), writes(other)},
                                [trail, one = View(one), other = View(other)](Task& task) {
                                  const Place scratch = place_of(task, task.workspace(kib));
                                  CHECK(!overlap(place_of(task, one), place_of(task, other), kib));
                                  CHECK(!overlap(place_of(task, one), scratch, kib));
                                  trail.add("ran");
                                });
    }
    CHECK_EQ(trail.text(), "");
    stream.replay(recording.finish());
    stream.synchronize();
    CHECK_EQ(trail.text(), "ran");
  });
}

PROMISE("graph: replays of graphs that share memory never overlap, on any streams") {
  in_both_ways(device, [&](GraphOptions options) {
    const Stream first(device), second(device);
    const Buffer source = buffer_of(first, noise(kib)), target = first.allocate(kib);
    const Buffer other_source = buffer_of(second, noise(kib, 1)), other = second.allocate(kib);
    options.pool = Pool(device);
    const Graph one = graph_that_copies(device, options, target, source);
    const std::uint64_t alone = options.pool->stats().in_use_bytes;
    options.share_memory = one;
    const Graph two = graph_that_copies(device, options, other, other_source);
    CHECK_EQ(options.pool->stats().in_use_bytes, alone);
    const Hold hold(first);
    first.replay(one);
    second.replay(two);
    give_a_moment(second);
    CHECK(!second.done());
    hold.release();
    check_holds(second, other, noise(kib, 1));
    check_holds(first, target, noise(kib));
  });
}

PROMISE("graph: it may be dropped, and its buffers too, while a replay is pending") {
  in_both_ways(device, [&](GraphOptions options) {
    const Stream stream(device), other(device);
    const Pool pool = options.pool.emplace(device);
    const Buffer target = stream.allocate(kib);
    Buffer source = pool.allocate(other, kib);
    other.upload(source, noise(kib));
    other.synchronize();
    const Hold hold(stream);
    stream.replay(graph_that_copies(device, options, target, source));
    source = {};
    const Buffer next = pool.allocate(other, kib);
    other.zero(next);
    give_a_moment(other);
    hold.release();
    check_holds(stream, target, noise(kib));
    other.synchronize();
    poll_until(stream, [&] { return pool.stats().in_use_bytes == kib; });
  });
}

PROMISE("graph: another graph becomes part of it, with temporaries of its own") {
  in_both_ways(device, [&](const GraphOptions& options) {
    const Stream stream(device);
    const Buffer first = stream.allocate(kib), second = stream.allocate(kib);
    const Buffer source = buffer_of(stream, noise(kib)), target = stream.allocate(2 * kib);
    Recording recording(device, options);
    {
      const Graph inner = graph_that_copies(device, options, second, first);
      const Stream inside = recording.stream();
      const Buffer kept = inside.allocate(kib);
      inside.copy(kept, source);
      inside.fill(first, std::uint8_t{9});
      inside.replay(inner);
      inside.copy(target.slice(0, kib), second);
      inside.copy(first, kept);
      inside.replay(inner);
      inside.copy(target.slice(kib, kib), second);
    }
    const Graph outer = recording.finish();
    CHECK_EQ(outer.info().operations, 9);
    stream.replay(outer);
    check_holds(stream, target.slice(0, kib), Bytes(kib, 9));
    check_holds(stream, target.slice(kib, kib), noise(kib));
  });
}

PROMISE("graph: a collective runs at each replay") {
  in_both_ways(device, [&](const GraphOptions& options) {
    const Stream stream(device);
    const Buffer source = stream.allocate(kib), target = stream.allocate(kib);
    Recording recording(device, options);
    {
      const Communicator rank = Communicator::local({device}, {patience})[0];
      const Buffer gathered = recording.stream().allocate(kib);
      rank.all_gather(recording.stream(), gathered, source);
      recording.stream().copy(target, gathered);
    }
    const Graph graph = recording.finish();
    for (const unsigned seed : {1, 2}) {
      stream.upload(source, noise(kib, seed));
      stream.replay(graph);
      check_holds(stream, target, noise(kib, seed));
    }
  });
}

PROMISE("graph: a failure on any branch names its operation, and the next replay starts afresh") {
  in_both_ways(device, [&](const GraphOptions& options) {
    const Stream stream(device);
    const Buffer target = buffer_of(stream, noise(kib)), beside = stream.allocate(kib);
    const auto fails = std::make_shared<std::atomic<bool>>(true);
    Recording recording(device, options);
    recording.stream(0).zero(beside);
    recording.stream(1).call(
        {}, [fails] { CHECK(!*fails); }, "the culprit");
    recording.stream(1).zero(target);
    const Graph graph = recording.finish();
    stream.replay(graph);
    CHECK_FAILS(task_failed, stream.synchronize())
        .naming("the culprit (operation 2 of graph \"" + options.name)
        .naming("graphs.cpp:");
    stream.clear_error();
    check_holds(stream, target, noise(kib));
    *fails = false;
    stream.replay(graph);
    check_holds(stream, target, Bytes(kib, 0));
  });
}

PROMISE("graph: what needs a result or a moment is refused, and the recording goes on") {
  const Stream stream(device);
  const Buffer target = stream.allocate(kib);
  Recording recording(device), another(device);
  const Stream inside = recording.stream();
  const Buffer temporary = inside.allocate(kib, {.label = "scratch"});
  const Event event = inside.record();
  Bytes bytes(kib);
  CHECK_FAILS(invalid_argument, inside.download(bytes, target)).naming("live stream");
  CHECK_FAILS(invalid_argument, inside.synchronize());
  CHECK_FAILS(invalid_argument, inside.done());
  CHECK_FAILS(invalid_argument, inside.native());
  CHECK_FAILS(invalid_argument, inside.record({.timing = true}));
  CHECK_FAILS(invalid_argument, inside.allocate_host(kib));
  CHECK_FAILS(invalid_argument, inside.clear_error());
  CHECK_FAILS(invalid_argument, inside.set_handle("any", nullptr));
  CHECK_FAILS(invalid_argument, device.pool().allocate_raw(inside, kib));
  CHECK_FAILS(invalid_argument, Buffer::adopt(inside, bytes.data(), kib, {MemoryKind::host}));
  CHECK_FAILS(invalid_argument, Context({inside}, {}).synchronize());
  CHECK_FAILS(invalid_argument, hand_over(target, inside, stream));
  CHECK_FAILS(invalid_argument, record_use(target, inside));
  CHECK_FAILS(invalid_argument, event.done());
  CHECK_FAILS(invalid_argument, event.synchronize());
  CHECK_FAILS(invalid_argument, event.then([](const Error* /*error*/) {}));
  for (const Stream& outside : {stream, another.stream()}) {
    CHECK_FAILS(invalid_argument, outside.wait(event));
    CHECK_FAILS(invalid_argument, outside.wait(inside));
    CHECK_FAILS(invalid_argument, inside.wait(outside));
    CHECK_FAILS(invalid_argument, inside.wait(outside.record()));
    CHECK_FAILS(invalid_argument, outside.zero(temporary)).naming("scratch");
  }
  CHECK_FAILS(invalid_argument, temporary.data()).naming("temporary");
  CHECK_FAILS(invalid_argument, View(temporary).native_memory());
  CHECK_FAILS(invalid_argument, synchronize_uses(temporary));
  CHECK_FAILS(invalid_argument, inside.call({reads(temporary)}, [] {}));
  CHECK_FAILS(invalid_argument, recording.stream(-1));
  CHECK(temporary.device() == device);

  inside.fill(temporary, std::uint8_t{3});
  inside.copy(target, temporary);
  const Graph graph = recording.finish();
  CHECK_EQ(graph.info().operations, 2);
  CHECK_FAILS(invalid_argument, inside.zero(target)).naming("finished");
  CHECK_FAILS(invalid_argument, recording.finish());
  CHECK_FAILS(invalid_argument, Stream(stranger_to(device)).replay(graph)).naming(device.id());
  stream.replay(graph);
  check_holds(stream, target, Bytes(kib, 3));
}

PROMISE("graph: a replay is refused once a buffer has gone, even if its memory is in use again") {
  in_both_ways(device, [&](const GraphOptions& options) {
    const Stream stream(device);
    const Buffer source = buffer_of(stream, noise(kib));
    Buffer target = stream.allocate(kib, {.label = "logits"});
    const Graph graph = graph_that_copies(device, options, target, source);
    target = {};
    target = buffer_of(stream, noise(kib, 1));
    CHECK_FAILS(invalid_argument, stream.replay(graph)).naming("logits").naming("graphs.cpp:");
    check_holds(stream, target, noise(kib, 1));
  });
}

}  // namespace oarlock::conformance
