#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "memory/location.hpp"

// Copies and fills of host memory, on a stream's threads when they are large enough to gain.
namespace oarlock::detail {

class Sink;

struct Pattern {
  /// Keeps the shortest period: vendors fill narrow patterns best.
  Pattern(const void* pattern, std::uint32_t width) noexcept;

  std::array<std::byte, 8> repeated;
  std::uint32_t bytes;
};

/// The spans have the same rows.
void copy_on_host(const Sink& stream, const Span& destination, const Span& source);
void copy_pieces_on_host(const Sink& stream, std::byte* destination, const std::byte* source,
                         std::span<const OarlockBackendPiece> pieces);
void fill_on_host(const Sink& stream, std::byte* destination, std::uint64_t bytes,
                  const Pattern& pattern);

}  // namespace oarlock::detail
