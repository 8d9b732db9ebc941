#include <array>
#include <cstring>

#include "tools.hpp"

namespace oarlock::conformance {

namespace {

struct Side {
  Device device;
  MemoryKind kind = MemoryKind::device;
};

struct Shape {
  std::size_t destination_offset, source_offset;
  Rows rows;  // one row with no pitches stands for the plain copy
};

constexpr std::array<Shape, 7> odd_shapes{{{0, 0, {1, 1}},
                                           {1, 0, {1, 3}},
                                           {0, 3, {1, 255}},
                                           {256, 512, {1, 4096}},
                                           {7, 13, {1, 4097}},
                                           {255, 1, {1, 65537}},
                                           {5, 9, {1, 0}}}};
constexpr std::array<Shape, 7> strided_shapes{{{0, 0, {8, 256, 512, 1024}},
                                               {3, 5, {7, 13, 17, 29}},
                                               {1, 0, {9, 33, 0, 50}},
                                               {0, 1, {9, 33, 50, 0}},
                                               {2, 2, {6, 10, 0, 0}},
                                               {0, 0, {100, 1, 3, 2}},
                                               {4, 4, {1, 20, 64, 32}}}};
constexpr std::array<Shape, 1> large_shape{{{3, 1, {1, several_chunks}}}};
// Rows that straddle the staging chunks, and rows that are longer than one.
constexpr std::array<Shape, 2> large_strided_shapes{
    {{1, 2, {45, 100003, 100019, 100043}}, {0, 0, {2, 4 * mib + 5, 4 * mib + 64, 0}}}};

/// The stream's copy changes exactly the bytes that the same copy on the host changes.
void check_copies(Device runner, Side to, Side from, std::span<const Shape> shapes) {
  const Stream stream(runner), to_stream(to.device), from_stream(from.device);
  for (const auto& [to_at, from_at, rows] : shapes) {
    const std::size_t to_pitch = rows.destination_pitch != 0 ? rows.destination_pitch : rows.bytes;
    const std::size_t from_pitch = rows.source_pitch != 0 ? rows.source_pitch : rows.bytes;
    const std::size_t to_span = (rows.count - 1) * to_pitch + rows.bytes;
    const std::size_t from_span = (rows.count - 1) * from_pitch + rows.bytes;
    Bytes expected = noise(to_at + to_span + 9, 1);
    const Bytes original = noise(from_at + from_span + 9, 2);
    const Buffer destination = buffer_of(to_stream, expected, to.kind);
    const Buffer source = buffer_of(from_stream, original, from.kind);
    stream.wait(to_stream);
    stream.wait(from_stream);
    if (rows.count == 1 && rows.source_pitch == 0) {
      stream.copy(destination.slice(to_at, to_span), source.slice(from_at, from_span));
    } else {
      stream.copy(destination.slice(to_at, to_span), source.slice(from_at, from_span), rows);
    }
    for (std::size_t row = 0; row < rows.count; ++row) {
      std::memcpy(&expected[to_at + row * to_pitch], &original[from_at + row * from_pitch],
                  rows.bytes);
    }
    to_stream.wait(stream);
    check_holds(to_stream, destination, expected);
  }
}

/// Pieces in slots of `slot` bytes, in no order, of which some are neighbours. Even slots are
/// aligned as every vendor likes, and odd ones have ragged pieces.
void check_pieces(Device runner, Side to, Side from, std::size_t count, std::size_t slot) {
  const Stream stream(runner), to_stream(to.device), from_stream(from.device);
  Bytes expected = noise(count * slot + 64, 1);
  const Bytes original = noise(count * slot + 128, 2);
  const Buffer destination = buffer_of(to_stream, expected, to.kind);
  const Buffer source = buffer_of(from_stream, original, from.kind);
  stream.wait(to_stream);
  stream.wait(from_stream);
  Random random(slot);
  std::vector<Piece> pieces;
  for (std::size_t index = 0; index < count; ++index) {
    const std::size_t bytes = slot % 2 == 0 ? slot : random.below(slot + 1);
    const std::size_t origin = index % 4 < 2 ? index : random.below(count);
    if (index % 8 != 7) pieces.push_back({index * slot, origin * slot, bytes});
    std::swap(pieces.back(), pieces[random.below(pieces.size())]);
  }
  stream.copy_pieces(destination.slice(64, count * slot), source.slice(128, count * slot), pieces);
  for (const auto& [to_at, from_at, bytes] : pieces) {
    std::memcpy(&expected[64 + to_at], &original[128 + from_at], bytes);
  }
  pieces.assign(pieces.size(), {});  // the call has copied them
  to_stream.wait(stream);
  check_holds(to_stream, destination, expected);
}

void check_small_pieces(Device runner, Side to, Side from) {
  check_pieces(runner, to, from, 90, 128);
  check_pieces(runner, to, from, 12, 37);
}

void check_small_copies(Device runner, Side to, Side from) {
  check_small_pieces(runner, to, from);
  check_copies(runner, to, from, odd_shapes);
  check_copies(runner, to, from, strided_shapes);
}

void check_both_ways(Device device, Side other, std::span<const Shape> shapes) {
  check_copies(device, {device}, other, shapes);
  check_copies(device, other, {device}, shapes);
}

void check_small_copies_with(Device device, Device other) {
  for (const Device runner : {device, other}) {
    check_small_copies(runner, {device}, {other});
    check_small_copies(runner, {other}, {device});
  }
}

}  // namespace

PROMISE("copy: on the device, at odd offsets and sizes") {
  check_copies(device, {device}, {device}, odd_shapes);
}

PROMISE("copy: on the device, in rows") {
  check_copies(device, {device}, {device}, strided_shapes);
}

PROMISE("copy: on the device, larger than the staging chunks") {
  check_copies(device, {device}, {device}, large_shape);
}

PROMISE("copy: to and from host memory, at odd offsets and sizes") {
  check_both_ways(device, {device, MemoryKind::host}, odd_shapes);
}

PROMISE("copy: to and from host memory, in rows") {
  check_both_ways(device, {device, MemoryKind::host}, strided_shapes);
}

PROMISE("copy: from host memory to host memory") {
  check_small_copies(device, {device, MemoryKind::host}, {device, MemoryKind::host});
}

PROMISE("pieces: on the device, and to and from host memory") {
  check_small_pieces(device, {device}, {device});
  check_small_pieces(device, {device}, {device, MemoryKind::host});
  check_small_pieces(device, {device, MemoryKind::host}, {device});
}

PROMISE("pieces: so many bytes that threads share them") {
  check_pieces(device, {device}, {device}, 12, 600 * kib + 1);
}

PROMISE("copy: to and from a second device, on either's stream") {
  check_small_copies_with(device, sibling_of(device));
}

PROMISE("copy: to and from a second device's host memory") {
  check_both_ways(device, {sibling_of(device), MemoryKind::host}, odd_shapes);
}

PROMISE("copy: to a second device, larger than the staging chunks") {
  check_copies(device, {sibling_of(device)}, {device}, large_shape);
}

PROMISE("copy: to and from the cpu device, on either's stream") {
  check_small_copies_with(device, Device("cpu"));
}

PROMISE("copy: to and from another accelerator, on either's stream") {
  check_small_copies_with(device, spare_accelerator());
}

PROMISE("copy: to and from another accelerator, larger than the staging chunks") {
  check_both_ways(device, {spare_accelerator()}, large_shape);
}

PROMISE("copy: to another accelerator, in rows that cross the staging chunks") {
  check_copies(device, {spare_accelerator()}, {device}, large_strided_shapes);
}

PROMISE("copy: on a stream whose device owns neither side") {
  check_small_copies(stranger_to(device), {device}, {device});
}

PROMISE("copy: between adjacent ranges of one buffer") {
  const Stream stream(device);
  Bytes expected = noise(1002);
  const Buffer buffer = buffer_of(stream, expected);
  stream.copy(buffer.slice(501, 501), buffer.slice(0, 501));
  std::memcpy(&expected[501], expected.data(), 501);
  check_holds(stream, buffer, expected);
}

PROMISE("copy: between interleaved rows of one buffer") {
  const Stream stream(device);
  Bytes expected = noise(100);
  const Buffer buffer = buffer_of(stream, expected);
  stream.copy(buffer.slice(10, 90), buffer.slice(0, 90), {5, 10, 20, 20});
  for (std::size_t at = 0; at < 100; at += 20) std::memcpy(&expected[at + 10], &expected[at], 10);
  check_holds(stream, buffer, expected);
}

PROMISE("copy: no rows, or empty ones, change nothing") {
  const Stream stream(device);
  const Buffer to = buffer_of(stream, noise(100, 1)), from = buffer_of(stream, noise(100, 2));
  stream.copy(to, from, {.count = 0, .bytes = 10});
  stream.copy(to, from, {.count = 5, .bytes = 0});
  check_holds(stream, to, noise(100, 1));
}

PROMISE("upload: the source may change as soon as it returns") {
  const Stream stream(device);
  for (const std::size_t size : {std::size_t{5}, 100 * kib, several_chunks}) {
    const Buffer buffer = stream.allocate(size);
    Bytes source = noise(size);
    const Hold hold(stream);
    stream.upload(buffer, source);
    std::memset(source.data(), 0, size);
    hold.release();
    check_holds(stream, buffer, noise(size));
  }
}

PROMISE("upload: more than may be staged at once still arrives, in order") {
  const Stream stream(device);
  const Buffer buffer = stream.allocate(4 * mib), firsts = stream.allocate(18);
  Bytes source = noise(buffer.size());
  const Bytes marks = noise(firsts.size(), 1);
  const Hold hold(stream, a_moment);
  for (std::size_t round = 0; round < marks.size(); ++round) {
    source[0] = marks[round];
    stream.upload(buffer, source);
    stream.copy(firsts.slice(round, 1), buffer.slice(0, 1));
  }
  check_holds(stream, firsts, marks);
}

PROMISE("upload: it and download take any plain range, at any address") {
  const Stream stream(device);
  const Buffer buffer = stream.allocate(101);
  const std::array<double, 3> numbers{1.5, -2, 1e300};
  std::array<double, 3> back{};
  stream.upload(buffer.slice(3, 24), numbers);
  stream.download(back, buffer.slice(3, 24));
  CHECK(back == numbers);
  std::string text = "........";
  stream.upload(buffer.slice(96, 5), std::string_view("xhello").substr(1));
  stream.download(std::span(text).subspan(1, 5), buffer.slice(96, 5));
  CHECK_EQ(text, ".hello..");
}

PROMISE("download: it waits for the work in front of it") {
  const Stream stream(device);
  const Buffer buffer = buffer_of(stream, noise(kib));
  const Hold hold(stream, a_moment);
  stream.fill(buffer, std::uint8_t{9});
  check_holds(stream, buffer, Bytes(kib, 9));
}

}  // namespace oarlock::conformance
