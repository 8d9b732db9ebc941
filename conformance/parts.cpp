// Parts of a buffer, and host memory that is pinned in place.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>

#include "tools.hpp"

namespace oarlock::conformance {
namespace {

Blocks blocks_of(std::size_t bytes, std::initializer_list<std::int32_t> indices,
                 std::size_t pitch = 0) {
  return {bytes, {indices.begin(), indices.size()}, pitch};
}

void copy_these(const Stream& stream, View destination, View source,
                std::initializer_list<Piece> pieces) {
  stream.copy_pieces(destination, source, {pieces.begin(), pieces.size()});
}

Bytes part_of(const Bytes& bytes, std::size_t offset, std::size_t size) {
  return {bytes.data() + offset, bytes.data() + offset + size};
}

/// Null if no file can be made.
std::shared_ptr<const std::uint8_t> mapped_for_reading(const Bytes& bytes) {
  std::FILE* file = std::tmpfile();
  if (file == nullptr) return nullptr;
  const std::size_t size = bytes.size();
  const bool written = std::fwrite(bytes.data(), 1, size, file) == size && std::fflush(file) == 0;
  void* start =
      written ? ::mmap(nullptr, size, PROT_READ, MAP_SHARED, ::fileno(file), 0) : MAP_FAILED;
  std::fclose(file);
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<std::uint8_t*>(start),
          [size](std::uint8_t* pages) { ::munmap(pages, size); }};
}

}  // namespace

PROMISE("parts: a task gets the whole view, whatever part it declares") {
  const Stream stream(device);
  const Trail trail;
  const Buffer buffer = stream.allocate(4 * kib);
  const View view = buffer.slice(kib, 3 * kib);
  const auto whole = std::make_shared<Place>();
  stream.submit({reads(view)}, [=](Task& task) { *whole = place_of(task, view); });
  for (const Access& access :
       {reads(view, blocks_of(256, {7, 3, 7})), writes(view, blocks_of(1, {})),
        writes(view, Strided{2, 16, kib}), reads(view, Strided{})}) {
    stream.submit({access}, [=](Task& task) {
      CHECK(place_of(task, view) == *whole);
      trail.add("+");
    });
  }
  stream.synchronize();
  CHECK_EQ(trail.text(), "++++");
}

PROMISE("parts: one that does not fit its view is refused at the call") {
  const Stream stream(device);
  const Trail trail;
  const Buffer buffer = stream.allocate(2 * kib);
  const auto refused = [&](const Part& part) {
    const Access access{buffer.slice(0, 1000), false, {}, part};
    CHECK_FAILS(invalid_argument, stream.call({access}, trail.call("ran")));
    return CHECK_FAILS(invalid_argument, stream.submit({access}, trail.task("ran")));
  };
  refused(blocks_of(100, {0, 10, 3})).naming("block 10");
  refused(blocks_of(100, {4, -1})).naming("block -1");
  refused(blocks_of(101, {3}, 300)).naming("block 3");
  refused(blocks_of(1001, {0})).naming("block 0");
  refused(blocks_of(1, {4}, SIZE_MAX / 4 + 1)).naming("block 4");
  refused(blocks_of(100, {0}, 99)).naming("99");
  refused(Strided{4, 101, 300}).naming("1001");
  refused(Strided{5, 1, SIZE_MAX / 4 + 1}).naming("2^64");
  refused(Strided{2, 100, 99}).naming("99");
  const View view = buffer.slice(0, 1000);
  stream.call({reads(view, blocks_of(100, {3}, 300)), reads(view, Strided{4, 100, 300})},
              trail.call("fits"));
  stream.synchronize();
  CHECK_EQ(trail.text(), "fits");
}

PROMISE("parts: the checker lets other streams use what lies between, and names a block") {
  const Checking checking;
  const Stream compute(device), swap(device);
  const Buffer cache = compute.allocate(16 * kib), host = swap.allocate_host(4 * kib);
  compute.submit({writes(cache, blocks_of(kib, {9, 2, 10})), reads(cache, Strided{2, 64, 4 * kib})},
                 [](Task&) {});
  copy_these(swap, host, cache, {{0, 3 * kib, kib}, {kib, 11 * kib, kib}, {2 * kib, 0, 64}});
  swap.zero(cache.slice(64, kib));
  CHECK_FAILS(race, copy_these(swap, host, cache, {{0, 3 * kib, kib}, {kib, 10 * kib + 5, 1}}))
      .naming("block 10");
  CHECK_FAILS(race, swap.call({reads(cache, blocks_of(512, {6, 19}))}, [] {}))
      .naming("block 19")
      .naming("block 9");
  CHECK_FAILS(race, swap.zero(cache.slice(4 * kib + 63, 1)));
  compute.call({writes(cache, blocks_of(kib, {5, 12})), writes(host.slice(3 * kib, kib))}, [] {});
  CHECK_FAILS(race, compute.call({writes(cache, blocks_of(kib, {5, 11}))}, [] {
  })).naming("block 11");
}

PROMISE("pieces: within one buffer, sources may repeat and interleave with destinations") {
  const Stream stream(device);
  Bytes expected = noise(kib);
  const Buffer buffer = buffer_of(stream, expected);
  const std::array<Piece, 4> pieces{{{512, 64, 64}, {0, 64, 64}, {128, 192, 64}, {kib, kib, 0}}};
  stream.copy_pieces(buffer, buffer, pieces);
  stream.copy_pieces(buffer, buffer, {});
  for (const auto& [to, from, bytes] : pieces) {
    std::memmove(expected.data() + to, expected.data() + from, bytes);
  }
  check_holds(stream, buffer, expected);
}

PROMISE("pieces: those that overlap or leave a view are refused, and nothing is copied") {
  const Stream stream(device);
  const Buffer one = buffer_of(stream, noise(kib, 1)), other = buffer_of(stream, noise(kib, 2));
  const auto refused = [&](View to, View from, std::initializer_list<Piece> pieces) {
    return CHECK_FAILS(invalid_argument, copy_these(stream, to, from, pieces));
  };
  refused(one, other, {{100, 0, 8}, {0, 0, 8}, {93, 500, 8}}).naming("pieces 0 and 2 overlap");
  refused(one, other, {{0, 0, 8}, {0, 0, 8}}).naming("pieces 0 and 1 overlap");
  refused(one, one, {{0, 100, 8}, {107, 200, 8}}).naming("piece 1 writes").naming("piece 0 reads");
  refused(one, one, {{0, 4, 8}}).naming("overlap");
  refused(one.slice(256, 64), one, {{8, 0, 8}, {0, 271, 1}}).naming("overlap");
  refused(one, other, {{0, 0, 8}, {kib - 7, 0, 8}}).naming("piece 1").naming("destination");
  refused(one, other, {{0, SIZE_MAX, 2}}).naming("source");
  refused(one, other, {{8, 8, SIZE_MAX - 3}}).naming("piece 0");
  refused(one, View(), {}).naming("no buffer");
  const auto memory = std::make_shared<Bytes>(kib);
  const auto adopt = [&](std::size_t offset) {
    return Buffer::adopt(stream, memory->data() + offset, 512,
                         {.kind = MemoryKind::host, .release = [memory] {}});
  };
  const Buffer low = adopt(0), high = adopt(256);
  refused(low, high, {{0, 100, 8}, {363, 200, 8}}).naming("overlap");
  copy_these(stream, low, high, {{0, 100, 8}, {364, 200, 8}});
  check_holds(stream, one, noise(kib, 1));
}

PROMISE("pin: a file that is mapped for reading goes to the device") {
  const Stream stream(device);
  const Trail trail;
  const Bytes weights = noise(20 * kib + 3);
  auto file = mapped_for_reading(weights);
  if (!file) skip("no temporary file can be made");
  const std::uint8_t* start = file.get();
  Buffer mapped =
      Buffer::adopt(stream, start, weights.size(),
                    {.kind = MemoryKind::host,
                     .release = [file = std::move(file), trail] { trail.add("released"); },
                     .pin = true});
  const Buffer on_device = stream.allocate(weights.size());
  const Hold hold(stream);
  stream.copy(on_device, mapped);
  mapped = {};
  give_a_moment(stream);
  CHECK_EQ(trail.text(), "");
  hold.release();
  stream.synchronize();
  CHECK_EQ(trail.text(), "released");
  check_holds(stream, on_device, weights);
}

PROMISE("pin: pins that overlap or repeat all work, whichever goes first") {
  const Stream stream(device);
  constexpr std::size_t size = 48 * kib;
  const Bytes original = noise(size);
  const auto memory = std::make_shared<Bytes>(original);
  const Buffer on_device = stream.allocate(size);
  Random random(7);
  struct Adopted {
    Buffer buffer;
    std::size_t offset = 0;
  };
  std::array<Adopted, 4> adopted;
  for (int round = 0; round < 40; ++round) {
    const std::size_t offset = random.below(8) * 3 * kib, bytes = (1 + random.below(8)) * 3 * kib;
    AdoptOptions options{MemoryKind::host, [memory] {}, {}, random.below(5) != 0};
    adopted[random.below(adopted.size())] = {
        Buffer::adopt(stream, memory->data() + offset, bytes, std::move(options)), offset};
    const auto& [host, at] = adopted[random.below(adopted.size())];
    if (host.size() == 0) continue;
    const View there = on_device.slice(0, host.size());
    const std::size_t half = host.size() / 2;
    stream.copy(there, host);
    stream.zero(host);
    copy_these(stream, host, there, {{half, half, half}, {0, 0, half - 64}});
    stream.copy(host, there, Rows{2, half, 0, 0});
    check_holds(stream, there, part_of(original, at, host.size()));
    check_same(*memory, original);
  }
}

}  // namespace oarlock::conformance
