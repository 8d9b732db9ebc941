#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>

#include <oarlock/buffer.hpp>
#include <oarlock/function.hpp>
#include <oarlock/stream.hpp>

namespace oarlock::plugin {

struct Block;

/// A range of the memory that Paddle has been given, which it knows only by address.
struct Range {
  std::shared_ptr<Block> block;
  std::size_t offset = 0;
  View view;
};

/// Looks on Paddle's device `index` first, since two devices may use the same addresses. Throws
/// ErrorCode::invalid_argument if the bytes are not all in one allocation. Zero bytes are found
/// anywhere.
[[nodiscard]] Range find_range(int index, const void* address, std::size_t bytes);

/// Runs `enqueue`, which puts work on `stream`, behind other streams' work that conflicts with it.
///
/// Paddle leaves some of this order out: it reads a collective's result with a copy that names no
/// stream, and reuses a temporary that the collective's stream has yet to read. Waiting for the
/// whole device instead would deadlock behind a receive.
void in_order(const Stream& stream, std::initializer_list<Range> written,
              std::initializer_list<Range> read, Function<void()> enqueue);

/// The host's bytes may be changed on return.
void upload(const Stream& stream, const Range& destination, const void* source);
void download(const Stream& stream, void* destination, const Range& source);
void copy(const Stream& stream, const Range& destination, const Range& source);

}  // namespace oarlock::plugin
