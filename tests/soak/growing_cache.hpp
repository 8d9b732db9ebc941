#pragma once

#include "harness.hpp"

namespace oarlock::soak {

/// Takes a reservation's pages through each of their states. If it returns, its result was right.
inline void grow_and_shrink(const Stream& stream, const Stream& other, const Pool& pool) {
  const Buffer cache = pool.reserve(stream, 6 * mib);
  const View first = cache.slice(0, kib), last = cache.slice(4 * mib, kib);
  const Bytes sent = Dice(3).bytes(kib);
  stream.commit(last);
  other.submit({writes(last)}, [](Task& /*task*/) {});
  stream.decommit(cache);
  stream.commit(cache);
  stream.upload(first, sent);
  stream.copy(last, first);
  stream.decommit(cache.slice(0, 4 * mib));
  Bytes result(kib);
  stream.download(result, last);
  require_bytes(result.data(), sent, "a reservation");
}

}  // namespace oarlock::soak
