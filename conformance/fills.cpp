#include <cstring>

#include "tools.hpp"

namespace oarlock::conformance {

template <class Pattern>
static void check_fill(const Stream& stream, MemoryKind kind, Pattern pattern, std::size_t offset,
                       std::size_t count) {
  const std::size_t bytes = count * sizeof(Pattern);
  Bytes expected = noise(offset + bytes + 9);
  const Buffer buffer = buffer_of(stream, expected, kind);
  stream.fill(buffer.slice(offset, bytes), pattern);
  std::uint8_t* const start = &expected[offset];
  std::memcpy(start, &pattern, sizeof(Pattern));
  for (std::size_t done = sizeof(Pattern); done < bytes; done *= 2) {
    std::memcpy(start + done, start, done < bytes - done ? done : bytes - done);
  }
  check_holds(stream, buffer, expected);
}

template <class Pattern>
static void check_fills(Device device, MemoryKind kind, Pattern pattern) {
  const Stream stream(device);
  for (const std::size_t offset : {0, 1, 2, 4, 263}) {
    for (const std::size_t count : {1, 3, 1025}) check_fill(stream, kind, pattern, offset, count);
  }
}

PROMISE("fill: one byte, at any offset and count") {
  check_fills(device, MemoryKind::device, std::uint8_t{0xa7});
}

PROMISE("fill: two bytes, at any offset and count") {
  check_fills(device, MemoryKind::device, std::uint16_t{0x01f2});
}

PROMISE("fill: four bytes, at any offset and count") {
  check_fills(device, MemoryKind::device, -1.2345F);
}

PROMISE("fill: eight bytes, at any offset and count") {
  check_fills(device, MemoryKind::device, std::uint64_t{0x0102030405060708});
}

PROMISE("fill: eight bytes that repeat a shorter pattern") {
  const Stream stream(device);
  for (const std::uint64_t pattern :
       {0x0101010101010101U, 0x0102010201020102U, 0x0102030401020304U}) {
    for (const std::size_t offset : {0, 3})
      check_fill(stream, MemoryKind::device, pattern, offset, 33);
  }
}

PROMISE("fill: host memory") {
  check_fills(device, MemoryKind::host, std::uint64_t{0x0102030405060708});
}

PROMISE("fill: larger than the staging chunks") {
  check_fill(Stream(device), MemoryKind::device, std::uint64_t{0x0102030405060708}, 3,
             several_chunks / 8);
}

PROMISE("fill: zero clears its range and no more") {
  const Stream stream(device);
  Bytes expected = noise(1000);
  const Buffer buffer = buffer_of(stream, expected);
  stream.zero(buffer.slice(3, 991));
  std::memset(&expected[3], 0, 991);
  check_holds(stream, buffer, expected);
}

}  // namespace oarlock::conformance
