#include "tools.hpp"

namespace oarlock::conformance {

PROMISE("pool: it counts the bytes asked for, their peak, and the allocations") {
  const Stream stream(device);
  const Pool pool(device, {.name = "counted"});
  const Buffer kept = pool.allocate(stream, 1000);
  static_cast<void>(pool.allocate(stream, 501));
  const PoolStats stats = pool.stats();
  CHECK_EQ(stats.in_use_bytes, 1000);
  CHECK_EQ(stats.peak_in_use_bytes, 1501);
  CHECK_EQ(stats.allocations, 2);
  CHECK(stats.reserved_bytes >= 1501 && stats.peak_reserved_bytes >= stats.reserved_bytes);
  CHECK(device.memory().reserved_bytes >= stats.reserved_bytes);
  pool.reset_peaks();
  CHECK_EQ(pool.stats().peak_in_use_bytes, 1000);
}

PROMISE("pool: a workload that repeats settles, and then makes no driver calls") {
  const Stream stream(device);
  for (const bool virtual_memory : {true, false}) {
    const Pool pool(device, {.virtual_memory = virtual_memory});
    const auto repeat = [&](int rounds) {
      for (int round = 0; round < rounds; ++round) {
        const Buffer small = pool.allocate(stream, 700), large = pool.allocate(stream, 3 * mib);
        stream.zero(small);
        stream.copy(large.slice(mib, 700), small);
      }
      return pool.stats().driver_allocations;
    };
    const std::uint64_t settled = repeat(3);
    CHECK(settled > 0);
    CHECK_EQ(repeat(20), settled);
  }
}

PROMISE("pool: memory keeps working when idle pieces move to make room") {
  const Stream stream(device);
  const bool can_move = has(device, Feature::virtual_memory);
  const Pool pool(device, {.limit_bytes = (can_move ? 16 : 64) * mib});
  std::vector<Buffer> buffers;
  while (buffers.size() < 4) buffers.push_back(pool.allocate(stream, 3 * mib));
  stream.upload(buffers[1].slice(0, kib), noise(kib, 1));
  for (const std::size_t index : {0, 2}) buffers[index] = {};
  const Buffer joined = pool.allocate(stream, 5 * mib);
  stream.upload(joined.slice(5 * mib - kib, kib), noise(kib, 2));
  check_holds(stream, joined.slice(5 * mib - kib, kib), noise(kib, 2));
  check_holds(stream, buffers[1].slice(0, kib), noise(kib, 1));
  CHECK(pool.stats().driver_pieces > 0);
}

PROMISE("pool: freed memory counts as pending until the work on it has ended") {
  const Stream stream(device), reader(device);
  const Pool pool(device);
  const Hold hold(reader);
  {
    const Buffer freed = pool.allocate(stream, mib);
    reader.call({reads(freed)}, [] {});
  }
  CHECK(pool.stats().pending_bytes >= mib);
  hold.release();
  reader.synchronize();
  stream.synchronize();
  CHECK_EQ(pool.stats().pending_bytes, 0);
}

PROMISE("pool: uploads and downloads work when the program has filled the host pool") {
  const Stream stream(device);
  const Pool usual = device.pool(MemoryKind::host);
  device.set_pool(Pool(device, {.kind = MemoryKind::host, .limit_bytes = 2 * mib}));
  const Buffer all = stream.allocate_host(2 * mib);
  const Buffer uploaded = buffer_of(stream, noise(mib));
  const Bytes back = contents(stream, uploaded);
  device.set_pool(usual);
  check_same(back, noise(mib));
}

PROMISE("pool: it stays usable after refusing a request over its limit") {
  const Stream stream(device);
  const Pool pool(device, {.name = "tight", .limit_bytes = 16 * mib});
  const Buffer held = pool.allocate(stream, 10 * mib, {.label = "weights"});
  CHECK_FAILS(out_of_memory, pool.allocate(stream, 7 * mib))
      .naming("7 MiB")
      .naming("16 MiB")
      .naming("weights");
  CHECK(!pool.try_allocate(stream, 7 * mib));
  CHECK_EQ(pool.stats().in_use_bytes, 10 * mib);
  CHECK(pool.try_allocate(stream, 2 * mib));
}

PROMISE("pool: cached memory makes way for a larger request under the limit") {
  const Stream stream(device);
  for (const bool virtual_memory : {true, false}) {
    const Pool pool(device, {.limit_bytes = 16 * mib, .virtual_memory = virtual_memory});
    for (const std::size_t bytes : {8 * mib, 12 * mib}) {
      const Buffer buffer = pool.allocate(stream, bytes);
      stream.zero(buffer.slice(bytes - kib, kib));
    }
    CHECK(pool.stats().peak_reserved_bytes <= 16 * mib);
  }
}

PROMISE("pool: its initial size is reserved at once, and may equal its limit") {
  const Pool pool(device, {.limit_bytes = 8 * mib, .initial_bytes = 8 * mib});
  const PoolStats before = pool.stats();
  CHECK_EQ(before.reserved_bytes, 8 * mib);
  CHECK_EQ(pool.allocate(Stream(device), 6 * mib).size(), 6 * mib);
  CHECK_EQ(pool.stats().driver_allocations, before.driver_allocations);
}

PROMISE("pool: growth stops at the limit when the request fits") {
  const Pool pool(device, {.limit_bytes = 8 * mib, .growth_bytes = 64 * mib});
  CHECK_EQ(pool.allocate(Stream(device), 5 * mib).size(), 5 * mib);
  CHECK(pool.stats().peak_reserved_bytes <= 8 * mib);
}

PROMISE("pool: trim waits for pending frees, then gives everything back") {
  const Stream stream(device);
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::host}) {
    const Pool pool(device, {.kind = kind});
    const Hold hold(stream, a_moment);
    {
      const Buffer buffer = pool.allocate(stream, 3 * mib);
      stream.zero(buffer);
    }
    pool.trim();
    CHECK_EQ(pool.stats().reserved_bytes, 0);
  }
}

PROMISE("pool: trim leaves live buffers alone") {
  const Stream stream(device);
  const Pool pool(device);
  Buffer before = pool.allocate(stream, 3 * mib);
  const Buffer live = pool.allocate(stream, mib + 1);
  stream.upload(live, noise(live.size()));
  before = {};
  pool.trim();
  check_holds(stream, live, noise(live.size()));
}

PROMISE("pool: a request that no device could meet is out of memory") {
  const Stream stream(device);
  for (const std::size_t bytes : {SIZE_MAX, SIZE_MAX - 255, SIZE_MAX / 2 + 1}) {
    CHECK_FAILS(out_of_memory, stream.allocate(bytes));
    CHECK_FAILS(out_of_memory, stream.allocate_host(bytes));
  }
  CHECK_EQ(stream.allocate(kib).size(), kib);
}

PROMISE("pool: streams allocate from the one that is set, and older buffers stay valid") {
  const Stream stream(device);
  const Pool original = device.pool(), replacement(device);
  const Buffer older = buffer_of(stream, noise(kib));
  device.set_pool(replacement);
  const bool replaced = device.pool() == replacement;
  const Buffer newer = stream.allocate(kib);
  device.set_pool(original);
  CHECK(replaced && device.pool(MemoryKind::host) != replacement);
  CHECK_EQ(replacement.stats().in_use_bytes, kib);
  stream.copy(newer, older);
  check_holds(stream, newer, noise(kib));
}

namespace {

/// Limits the device to 16 MiB more than it must hold, then puts back the limit that it found.
class TightLimit {
 public:
  explicit TightLimit(Device device) : device_(device), total_before_(device.memory().total_bytes) {
    device.pool().trim();
    device.pool(MemoryKind::host).trim();
    bytes = device.memory().reserved_bytes + 16 * mib;
    device.set_memory_limit(bytes);
  }
  TightLimit(const TightLimit&) = delete;
  TightLimit& operator=(const TightLimit&) = delete;
  ~TightLimit() {
    static_cast<void>(error_from([&] {
      device_.set_memory_limit(std::nullopt);
      if (device_.memory().total_bytes != total_before_) device_.set_memory_limit(total_before_);
    }));
  }

  std::uint64_t bytes = 0;

 private:
  Device device_;
  std::uint64_t total_before_;
};

}  // namespace

PROMISE("limit: the device's covers every pool and workspace together") {
  const TightLimit limit(device);
  const Stream stream(device);
  CHECK_EQ(device.memory().total_bytes, limit.bytes);
  const Buffer held = Pool(device).allocate(stream, 10 * mib);
  CHECK(device.memory().available_bytes <= limit.bytes - 10 * mib);
  CHECK_FAILS(out_of_memory, stream.allocate(8 * mib));
  stream.submit({}, [](Task& task) { static_cast<void>(task.workspace(8 * mib)); });
  CHECK_FAILS(out_of_memory, stream.synchronize());
  CHECK(device.memory().reserved_bytes <= limit.bytes);
}

PROMISE("limit: one pool's cache makes way for another pool") {
  const TightLimit limit(device);
  const Stream stream(device);
  const Pool first(device), second(device);
  static_cast<void>(first.allocate(stream, 10 * mib));
  CHECK_EQ(second.allocate(stream, 10 * mib).size(), 10 * mib);
  CHECK(device.memory().reserved_bytes <= limit.bytes);
}

}  // namespace oarlock::conformance
