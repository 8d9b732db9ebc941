#include "scenes.hpp"

#include <algorithm>
#include <future>
#include <numeric>
#include <random>

namespace oarlock::bench {
namespace {

/// A stream that stands still, so that all that follows it stays pending.
class Stalled {
 public:
  explicit Stalled(const Stage& stage) : stream(stage.device), stage_(stage) {
    stream.call({}, [opened = gate_.get_future()] { opened.wait(); });
  }

  [[nodiscard]] Stream follower() const {
    Stream next(stage_.device);
    next.wait(stream);
    return next;
  }
  [[nodiscard]] std::vector<Stream> followers() const {
    std::vector<Stream> all;
    while (all.size() < stage_.count) all.push_back(follower());
    return all;
  }
  void finish() {
    stage_.look();
    gate_.set_value();
    stage_.device.synchronize();
    stage_.look();
  }

  const Stream stream;

 private:
  const Stage& stage_;
  std::promise<void> gate_;
};

template <class Make>
auto many(const Stage& stage, Make make) {
  std::vector<decltype(make())> all;
  while (all.size() < stage.count) all.push_back(make());
  return all;
}

std::vector<std::size_t> shuffled(std::size_t count) {
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::minstd_rand());
  return order;
}

void idle_streams(const Stage& stage) {
  const auto streams = many(stage, [&] { return Stream(stage.device); });
  stage.look();
}

void chain(const Stage& stage) {
  Stalled stalled(stage);
  Stream last = stalled.stream;
  for (std::size_t index = 0; index < stage.count; ++index) {
    const Stream next(stage.device);
    next.wait(last);
    const Buffer own = next.allocate(256);
    next.zero(own);
    last = next;
  }
  stalled.finish();
}

void fan(const Stage& stage) {
  Stalled stalled(stage);
  const Stream hub(stage.device);
  const Buffer table = hub.allocate(4 * stage.count);
  std::size_t offset = 0;
  for (const Stream& writer : stalled.followers()) {
    writer.zero(table.slice(std::exchange(offset, offset + 4), 4));
    hub.wait(writer);
  }
  for (std::size_t index = 0; index < stage.count; ++index) {
    const Stream reader(stage.device);
    reader.wait(hub);
    reader.submit({reads(table)}, [](Task&) {});
  }
  stalled.finish();
}

void tree(const Stage& stage) {
  Stalled stalled(stage);
  const auto streams = stalled.followers();
  for (std::size_t child = stage.count - 1; child > 0; --child) {
    streams[(child - 1) / 2].wait(streams[child]);
  }
  for (std::size_t child = 1; child < stage.count; ++child) {
    streams[child].wait(streams[(child - 1) / 2]);
  }
  stalled.finish();
}

void ring(const Stage& stage) {
  Stalled stalled(stage);
  const auto streams = stalled.followers();
  for (std::size_t turn = 1; turn < 3 * stage.count; ++turn) {
    streams[turn % stage.count].wait(streams[(turn - 1) % stage.count]);
  }
  stalled.finish();
}

void dead_streams(const Stage& stage) {
  auto kept = many(stage, [&] {
    const Stream stream(stage.device);
    Buffer buffer = stream.allocate(1024);
    stream.zero(buffer);
    stage.device.synchronize();
    return buffer;
  });
  stage.look();
  kept.clear();
  stage.device.pool().trim();
  stage.look();
}

void adopted_streams(const Stage& stage) {
  const auto owners = many(stage, [&] { return Stream(stage.device); });
  for (const Stream& owner : owners) {
    if (void* native = owner.native()) static_cast<void>(Stream::adopt(stage.device, native));
  }
  stage.look();
}

void events(const Stage& stage) {
  Stalled stalled(stage);
  const auto all = many(stage, [&] { return stalled.stream.record(); });
  stalled.finish();
  for (const Event& event : all) event.synchronize();
}

void waits(const Stage& stage) {
  Stalled stalled(stage);
  const std::array pair{stalled.stream, Stream(stage.device)};
  for (std::size_t turn = 0; turn < stage.count; ++turn) pair[1 - turn % 2].wait(pair[turn % 2]);
  stalled.finish();
}

void callbacks(const Stage& stage) {
  Stalled stalled(stage);
  for (std::size_t index = 0; index < stage.count; ++index) {
    stalled.stream.record().then([](const Error*) {});
  }
  stalled.finish();
}

void callbacks_of_streams(const Stage& stage) {
  Stalled stalled(stage);
  for (const Stream& stream : stalled.followers()) stream.record().then([](const Error*) {});
  stalled.finish();
}

void pools(const Stage& stage) {
  const Stream stream(stage.device);
  auto buffers = many(stage, [&] { return Pool(stage.device).allocate(stream, 256); });
  stage.look();
  buffers.clear();
  stage.device.synchronize();
  stage.look();
}

void buffers(const Stage& stage) {
  const Stream stream(stage.device);
  auto all = many(stage, [&] { return stream.allocate(256); });
  for (const Buffer& buffer : all) stream.zero(buffer);
  stream.synchronize();
  stage.look();
  for (const std::size_t index : shuffled(stage.count)) all[index] = {};
}

void adopted_buffers(const Stage& stage) {
  Stalled stalled(stage);
  const Buffer whole = stalled.stream.allocate(stage.count + 64);
  auto* start = whole.data<char>();
  for (const std::size_t offset : shuffled(stage.count)) {
    const Buffer window = Buffer::adopt(stalled.stream, start + offset, 64);
    stalled.stream.zero(window);
  }
  stalled.finish();
}

void pending_frees(const Stage& stage) {
  Stalled stalled(stage);
  const Stream owner(stage.device);
  for (std::size_t index = 0; index < stage.count; ++index) {
    const Buffer freed = owner.allocate(4096);
    stalled.stream.zero(freed);
  }
  stalled.finish();
}

void declared_views(const Stage& stage) {
  const Stream stream(stage.device);
  const Buffer whole = stream.allocate(stage.count);
  std::vector<Access> all;
  for (const std::size_t at : shuffled(stage.count)) all.push_back(writes(whole.slice(at, 1)));
  stream.submit(all, [&](Task& task) {
    for (const Access& access : all) *task.data<char>(access.view) = 1;
    stage.look();
  });
  stream.synchronize();
}

void workspaces(const Stage& stage) {
  const Stream stream(stage.device);
  for (int round = 0; round < 2; ++round) {
    stream.submit({}, [&](Task& task) {
      for (std::size_t index = 0; index < stage.count; ++index) {
        *task.data<char>(task.workspace(256)) = 1;
      }
      stage.look();
    });
  }
  stream.synchronize();
}

void scattered_slices(const Stage& stage) {
  const Stream stream(stage.device);
  const Buffer whole = stream.allocate(8 * stage.count);
  for (const std::size_t at : shuffled(stage.count)) {
    stream.zero(whole.slice(8 * at, 4));
    stream.submit({reads(whole)}, [](Task&) {});
  }
  stage.look();
  stream.synchronize();
}

// Every other column skips every other row, so there are two pitches.
void columns(const Stage& stage) {
  constexpr std::size_t rows = 64;
  const std::array pair{Stream(stage.device), Stream(stage.device)};
  const Buffer matrix = pair[0].allocate(rows * stage.count), column = pair[0].allocate(rows);
  for (const std::size_t at : shuffled(stage.count)) {
    const std::size_t step = 1 + at % 2;
    pair[at / 2 % 2].copy(matrix.slice(at, matrix.size() - at), column,
                          {rows / step, 1, step * stage.count, 0});
  }
  stage.look();
  stage.device.synchronize();
}

constexpr Scene all_scenes[] = {
    {"streams, idle", 100, idle_streams},
    {"streams in a chain", 100, chain},
    {"streams in a fan", 100, fan},
    {"streams in a tree", 100, tree},
    {"streams in a ring", 100, ring},
    {"streams, dead", 100, dead_streams},
    {"streams, adopted", 100, adopted_streams},
    {"events", 1000, events},
    {"waits", 1000, waits},
    {"callbacks", 1000, callbacks},
    {"callbacks, a stream each", 100, callbacks_of_streams},
    {"pools", 10, pools},
    {"buffers", 1000, buffers},
    {"buffers, adopted", 200, adopted_buffers},
    {"pending frees", 200, pending_frees},
    {"ranges of one task", 1000, declared_views},
    {"ranges, workspaces", 100, workspaces},
    {"ranges, scattered", 1000, scattered_slices},
    {"ranges, columns", 100, columns},
};

}  // namespace

std::span<const Scene> scenes() { return all_scenes; }

}  // namespace oarlock::bench
