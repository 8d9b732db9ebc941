#include <algorithm>

#include "tools.hpp"

namespace oarlock::conformance {
namespace {

/// A reservation in a pool of its own, with sizes in pages.
struct Cache {
  Cache(Device device, std::size_t pages, std::size_t limit_pages = 0)
      : page(page_of(device)),
        stream(device),
        pool(device,
             {.limit_bytes = limit_pages != 0 ? std::optional(limit_pages * page) : std::nullopt}),
        buffer(pool.reserve(stream, pages * page, {.label = "cache"})) {}

  static std::size_t page_of(Device device) {
    need(device, Feature::virtual_memory);
    if (Pool(device).reserve(Stream(device), 1).committed_bytes() != 0) {
      skip("the driver declines to reserve addresses");
    }
    return device.memory().page_bytes;
  }
  [[nodiscard]] View pages(std::size_t first, std::size_t count = 1) const {
    return buffer.slice(first * page, count * page);
  }
  [[nodiscard]] View start_of(std::size_t index) const { return pages(index).slice(0, kib); }

  std::size_t page;
  Stream stream;
  Pool pool;
  Buffer buffer;
};

}  // namespace

PROMISE("reserve: without virtual memory it is an allocation that stays committed") {
  CHECK_EQ(device.memory().page_bytes != 0, has(device, Feature::virtual_memory));
  const Stream stream(device);
  const Pool pool(device, {.virtual_memory = !has(device, Feature::virtual_memory)});
  const Buffer buffer = pool.reserve(stream, 3 * mib);
  stream.upload(buffer.slice(0, kib), noise(kib));
  stream.decommit(buffer);
  CHECK_EQ(buffer.committed_bytes(), 3 * mib);
  CHECK(stream.try_commit(buffer));
  CHECK_EQ(pool.stats().in_use_bytes, 3 * mib);
  check_holds(stream, buffer.slice(0, kib), noise(kib));
}

PROMISE("reserve: it grows, sleeps and wakes at one address, and counts only its pages") {
  const Cache cache(device, 4096);
  const Stream &stream = cache.stream, other(device);
  const std::size_t page = cache.page;
  const Place place = place_of(cache.buffer);
  CHECK_EQ(cache.pool.stats().reserved_bytes, 0);
  stream.commit(cache.start_of(1));
  other.upload(cache.start_of(1), noise(kib));
  stream.commit(cache.buffer.slice(page - 1, page + 2));
  CHECK_EQ(cache.buffer.committed_bytes(), 3 * page);
  CHECK_EQ(cache.buffer.slice(3 * page - 5, 9).committed_bytes(), 5);
  CHECK_EQ(cache.pool.stats().in_use_bytes, 3 * page);
  stream.decommit(cache.buffer.slice(page + 1, 2 * page));
  CHECK_EQ(cache.buffer.committed_bytes(), 2 * page);
  check_holds(other, cache.start_of(1), noise(kib));

  stream.decommit(cache.buffer);
  CHECK_EQ(cache.pool.stats().in_use_bytes, 0);
  cache.pool.trim();
  CHECK_EQ(cache.pool.stats().reserved_bytes, 0);
  stream.commit(cache.pages(4095));
  stream.upload(cache.start_of(4095), noise(kib, 1));
  check_holds(stream, cache.start_of(4095), noise(kib, 1));
  CHECK(place_of(cache.buffer) == place);
}

PROMISE("reserve: a cache that grows under a limit reaches it, and a refusal changes nothing") {
  const Cache cache(device, 64, 8);
  static_cast<void>(cache.pool.allocate(cache.stream, 3 * cache.page));  // leaves idle memory
  std::size_t pages = 0;
  while (cache.stream.try_commit(cache.pages(0, pages + 3))) pages += 3;
  CHECK_EQ(pages, 6);
  CHECK_FAILS(out_of_memory, cache.stream.commit(cache.pages(5, 4)))
      .naming("cannot commit")
      .naming("\"cache\"");
  CHECK_EQ(cache.buffer.committed_bytes(), 6 * cache.page);
  CHECK_EQ(cache.pool.stats().refusals, 2);
  cache.stream.commit(cache.pages(0, 8));
  CHECK_EQ(cache.pool.stats().peak_reserved_bytes, 8 * cache.page);
}

PROMISE("reserve: decommitted pages go elsewhere only after earlier work on any stream") {
  const Cache cache(device, 4, 1);
  const Stream reader(device);
  const Buffer copy = reader.allocate(kib);
  cache.stream.commit(cache.pages(0));
  reader.upload(cache.start_of(0), noise(kib));
  const Hold hold(reader);
  reader.copy(copy, cache.start_of(0));
  cache.stream.decommit(cache.buffer);
  CHECK_EQ(cache.pool.stats().pending_bytes, cache.page);
  CHECK(!cache.stream.try_commit(cache.pages(2)));
  CHECK(!cache.pool.try_allocate(cache.stream, cache.page / 2, {.wait = false}));
  hold.release();
  cache.stream.commit(cache.pages(2));
  cache.stream.zero(cache.start_of(2));
  check_holds(reader, copy, noise(kib));
}

PROMISE("reserve: work on pages that are committed again follows the work from before") {
  const Cache cache(device, 2);
  const Stream reader(device), writer(device), bystander(device);
  const Buffer copy = reader.allocate(kib);
  cache.stream.commit(cache.buffer);
  reader.upload(cache.start_of(0), noise(kib));
  const Hold hold(reader);
  reader.copy(copy, cache.start_of(0));
  cache.stream.decommit(cache.pages(0));
  CHECK(cache.stream.try_commit(cache.pages(0)));
  writer.upload(cache.start_of(0), noise(kib, 1));
  bystander.zero(cache.start_of(1));
  bystander.synchronize(patience);
  give_a_moment(writer);
  hold.release();
  check_holds(reader, copy, noise(kib));
  check_holds(writer, cache.start_of(0), noise(kib, 1));
}

PROMISE("reserve: work that needs uncommitted bytes is refused at the call") {
  const Cache cache(device, 4);
  const Stream& stream = cache.stream;
  const std::size_t page = cache.page;
  for (const std::size_t index : {0, 2}) stream.commit(cache.pages(index));
  const View edge = cache.buffer.slice(page - 8, 16);
  const Buffer plain = buffer_of(stream, noise(16));
  Bytes bytes(16);
  const auto refused = [&](Action action) {
    check_fails(ErrorCode::invalid_argument, action).naming("not committed").naming("\"cache\"");
  };
  refused(ATTEMPT(stream.copy(edge, plain)));
  refused(ATTEMPT(stream.copy(plain, edge)));
  refused(ATTEMPT(stream.copy(cache.buffer, plain, {2, 8, page})));
  refused(ATTEMPT(stream.zero(edge)));
  refused(ATTEMPT(stream.upload(edge, bytes)));
  refused(ATTEMPT(stream.download(bytes, edge)));
  refused(ATTEMPT(
      stream.copy_pieces(cache.buffer, plain, std::vector<Piece>{{0, 0, 8}, {page, 8, 8}})));
  refused(ATTEMPT(Communicator::local({device})[0].broadcast(stream, edge, 0)));
  refused(ATTEMPT(stream.call({reads(cache.buffer, Blocks(page, std::vector{2, 3}))}, [] {})));
  refused(ATTEMPT(stream.submit({writes(cache.buffer, Strided{2, 8, page})}, [](Task&) {})));
  if (device.backend() == "cpu") refused(ATTEMPT(edge.host<char>()));
  if (has(device, Feature::gemm))
    refused(ATTEMPT(gemm(stream, {edge, 2, 2}, {plain, 2, 2}, {plain, 2, 2})));

  stream.submit({writes(cache.buffer)},
                [all = View(cache.buffer)](Task& task) { CHECK(task.data(all) != nullptr); });
  stream.call({reads(cache.buffer, Blocks(page, std::vector{2, 0}))}, [] {});
  stream.copy(cache.buffer, plain, {2, 8, 2 * page});
  stream.zero(plain);
  stream.copy_pieces(plain, cache.buffer, std::vector<Piece>{{0, 0, 8}, {8, 2 * page, 8}});
  check_holds(stream, plain, noise(16));
}

PROMISE("reserve: a graph survives growth, and is refused while it lacks pages") {
  const Cache cache(device, 4);
  const Stream& stream = cache.stream;
  const Buffer source = buffer_of(stream, noise(kib));
  stream.commit(cache.pages(0, 2));
  Recording recording(device);
  const Stream recorded = recording.stream();
  CHECK_FAILS(invalid_argument, cache.pool.reserve(recorded, kib)).naming("live stream");
  CHECK_FAILS(invalid_argument, recorded.commit(cache.buffer)).naming("live stream");
  CHECK_FAILS(invalid_argument, recorded.decommit(cache.buffer)).naming("live stream");
  CHECK_FAILS(invalid_argument, recorded.zero(cache.start_of(3))).naming("not committed");
  recorded.copy(cache.start_of(0), source);
  recorded.submit({reads(cache.buffer, Blocks(cache.page, std::vector{0, 1}))}, [](Task&) {});
  const Graph graph = recording.finish();
  const auto only = [&](int index) {
    return reads(cache.buffer, Blocks(cache.page, std::vector{index}));
  };

  stream.commit(cache.pages(2));
  stream.replay(graph);
  stream.decommit(cache.pages(1));
  CHECK_FAILS(invalid_argument, stream.replay(graph)).naming("\"cache\"");
  CHECK_FAILS(invalid_argument, stream.replay(graph, {only(1)})).naming("not committed");
  const Stream other(device);
  other.wait(stream);
  const Hold hold(other);
  other.replay(graph, {only(0)});
  stream.decommit(cache.buffer);
  CHECK_FAILS(invalid_argument, stream.replay(graph, {only(0)})).naming("not committed");
  CHECK(cache.pool.stats().pending_bytes >= 2 * cache.page);
  hold.release();
  other.synchronize();
  cache.pool.trim();
  stream.commit(cache.buffer);
  stream.replay(graph);
  check_holds(stream, cache.start_of(0), noise(kib));
}

PROMISE("pool: a request that may not wait fails where it would have") {
  const Stream stream(device), reader(device);
  const Pool pool(device, {.limit_bytes = 8 * mib});
  const Hold hold(reader);
  {
    const Buffer freed = pool.allocate(stream, 6 * mib);
    reader.call({reads(freed)}, [] {});
  }
  CHECK_FAILS(out_of_memory, pool.allocate(stream, 6 * mib, {.wait = false})).naming("`wait`");
  hold.release();
  reader.synchronize();
  CHECK(pool.try_allocate(stream, 6 * mib, {.wait = false}));
}

PROMISE("pool: it keeps what it is guaranteed, lists its labels, and is listed by its device") {
  const Stream stream(device);
  const Pool pool(device, {.guaranteed_bytes = 8 * mib});
  const std::uint64_t pieces = pool.stats().driver_pieces;
  pool.trim();
  CHECK(pool.stats().reserved_bytes >= 8 * mib);
  const Buffer buffers[] = {pool.allocate(stream, 100, {.label = "few"}),
                            pool.allocate(stream, 2 * mib, {.label = "most"}),
                            pool.allocate(stream, 200, {.label = "few"})};
  CHECK_EQ(pool.stats().driver_pieces, pieces);
  const std::vector<LabelUsage> usage = pool.usage();
  CHECK_EQ(usage.size(), 2);
  CHECK(usage[0].label == "most" && usage[1].bytes == 300 && usage[1].buffers == 2);
  CHECK_EQ(std::ranges::count(device.pools(), pool), 1);
}

}  // namespace oarlock::conformance
