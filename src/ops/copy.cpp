#include <oarlock/stream.hpp>

#include "base/format.hpp"
#include "command/sink.hpp"
#include "ops/transfer.hpp"

namespace oarlock {

void Stream::copy(View destination, View source, Rows rows, SourceLine where) const {
  detail::Sink& stream = detail::Sink::of(*this);
  detail::Claims claims(stream);
  const detail::Span to = claims.add_rows({destination, true, where}, "the copy's destination",
                                          rows.count, rows.bytes, rows.destination_pitch);
  const detail::Span from = claims.add_rows({source, false, where}, "the copy's source", rows.count,
                                            rows.bytes, rows.source_pitch);
  if (from.extent() == 0) return;
  if (overlap(to, from)) {
    base::fail(ErrorCode::invalid_argument,
               "the copy's destination ({} bytes at offset {}) and source ({} bytes at offset {}) "
               "overlap in {}; copy through another buffer",
               to.extent(), detail::Internal::offset(destination), from.extent(),
               detail::Internal::offset(source), claims.items()[0].describe());
  }
  stream.enqueue(detail::one_shot<detail::CopyCommand>("copy", to, from), &claims);
}

void Stream::copy_bytes(View destination, View source, SourceLine where) const {
  if (destination.size() != source.size()) {
    base::fail(ErrorCode::invalid_argument,
               "the copy's destination has {} bytes and its source {}; slice them to one size",
               destination.size(), source.size());
  }
  copy(destination, source, Rows{.count = 1, .bytes = source.size()}, where);
}

}  // namespace oarlock
