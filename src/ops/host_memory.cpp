#include "ops/host_memory.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/sizes.hpp"
#include "command/sink.hpp"

namespace oarlock::detail {
namespace {

constexpr std::uint64_t least_piece = 512 * base::kib;

// body(begin, end) over `count` items of `item_bytes`. Pieces are few and large, because memcpy and
// memset bypass the cache only for large sizes.
template <class Body>
void in_pieces(const Sink& stream, std::uint64_t count, std::uint64_t item_bytes, Body body) {
  if (count * item_bytes < 4 * least_piece) return body(0, count);
  const cpu::ThreadPool& pool = stream.threads();
  const auto pieces = 2 * static_cast<std::uint64_t>(pool.placement().threads);
  std::uint64_t grain = std::max({count / pieces, least_piece / item_bytes, std::uint64_t{1}});
  if (item_bytes == 1) grain = base::round_up(grain, 4 * base::kib);
  pool.parallel_for(count, body, grain);
}

void repeat_pattern(std::byte* destination, std::uint64_t bytes, const Pattern& pattern) {
  if (pattern.bytes == 1) {
    std::memset(destination, static_cast<int>(pattern.repeated[0]), bytes);
    return;
  }
  std::array<std::byte, 64> line;
  for (std::size_t at = 0; at < line.size(); at += 8)
    std::memcpy(&line[at], pattern.repeated.data(), 8);
  std::byte* const end = destination + bytes;
  for (; end - destination >= 64; destination += 64) std::memcpy(destination, line.data(), 64);
  std::memcpy(destination, line.data(), end - destination);
}

}  // namespace

Pattern::Pattern(const void* pattern, std::uint32_t width) noexcept {
  const auto spread = [&](auto part) -> std::uint64_t {
    std::memcpy(&part, pattern, sizeof part);
    return part * (UINT64_MAX / std::numeric_limits<decltype(part)>::max());
  };
  const std::uint64_t word = width == 1   ? spread(std::uint8_t{})
                             : width == 2 ? spread(std::uint16_t{})
                             : width == 4 ? spread(std::uint32_t{})
                                          : spread(std::uint64_t{});
  while (width > 1 && std::rotl(word, static_cast<int>(4 * width)) == word) width /= 2;
  std::memcpy(repeated.data(), &word, sizeof word);
  bytes = width;
}

void copy_on_host(const Sink& stream, const Span& destination, const Span& source) {
  if (source.count == 1) {
    return in_pieces(stream, source.bytes, 1, [&](std::uint64_t begin, std::uint64_t end) {
      std::memcpy(destination.start.address() + begin, source.start.address() + begin, end - begin);
    });
  }
  in_pieces(stream, source.count, source.bytes, [&](std::uint64_t begin, std::uint64_t end) {
    for (std::uint64_t row = begin; row < end; ++row) {
      std::memcpy(destination.row(row).address(), source.row(row).address(), source.bytes);
    }
  });
}

void copy_pieces_on_host(const Sink& stream, std::byte* destination, const std::byte* source,
                         std::span<const OarlockBackendPiece> pieces) {
  std::uint64_t total = 0;
  for (const OarlockBackendPiece& piece : pieces) total += piece.bytes;
  // Each thread takes a share of the bytes, as if the pieces lay end to end.
  in_pieces(stream, total, 1, [&](std::uint64_t begin, std::uint64_t end) {
    std::uint64_t passed = 0;
    for (const OarlockBackendPiece& piece : pieces) {
      const std::uint64_t start = std::exchange(passed, passed + piece.bytes);
      if (passed <= begin) continue;
      if (start >= end) break;
      const std::uint64_t skipped = std::max(begin, start) - start;
      std::memcpy(destination + piece.destination + skipped, source + piece.source + skipped,
                  std::min(end, passed) - start - skipped);
    }
  });
}

void fill_on_host(const Sink& stream, std::byte* destination, std::uint64_t bytes,
                  const Pattern& pattern) {
  in_pieces(stream, bytes, 1, [&](std::uint64_t begin, std::uint64_t end) {
    repeat_pattern(destination + begin, end - begin, pattern);
  });
}

}  // namespace oarlock::detail
