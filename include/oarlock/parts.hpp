#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>

#include <oarlock/export.h>
#include <oarlock/handle.hpp>

namespace oarlock {

namespace detail {
class Scatter;
}

/// Block i is the `bytes` that start at i * pitch; a pitch of 0 means dense. The indices are
/// copied, and may repeat. Cheap to copy, and kept by an Access, so one serves every layer of a
/// step. An index outside the view, or a pitch below the size, is ErrorCode::invalid_argument when
/// the work is enqueued.
class OARLOCK_API Blocks : public detail::Handle<const detail::Scatter> {
 public:
  Blocks(std::size_t bytes, std::span<const std::int32_t> indices, std::size_t pitch = 0);

 private:
  friend struct detail::Internal;
  using Handle::Handle;
};

/// `count` runs of `bytes`, `pitch` apart, from the start of the view. A pitch of 0 means dense.
struct Strided {
  std::size_t count = 0, bytes = 0, pitch = 0;
};

/// The bytes of a view that work touches; by default all.
using Part = std::variant<std::monostate, Strided, Blocks>;

/// One copy of Stream::copy_pieces.
struct Piece {
  std::size_t destination = 0, source = 0, bytes = 0;  ///< Offsets into the two views, and a size.
};

}  // namespace oarlock
