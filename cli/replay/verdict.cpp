#include "replay/verdict.hpp"

#include <algorithm>

#include <oarlock/types.hpp>

namespace oarlock::replay {

void require_grounds(const Pool& pool, std::uint64_t bytes, const std::string& place,
                     const Error& failure) {
  const MemoryInfo memory = pool.device().memory();
  const std::uint64_t cap = pool.options().limit_bytes.value_or(memory.total_bytes);
  // A buffer may touch one more page at each end.
  const std::uint64_t taken = pool.stats().reserved_bytes + 2 * memory.granularity_bytes;
  const bool no_room = bytes > cap - std::min(taken, cap);
  const bool too_large = bytes > memory.max_allocation_bytes &&
                         memory.max_allocation_bytes < memory.driver_total_bytes;
  if (no_room || too_large) return;
  throw Error(ErrorCode::out_of_memory,
              place + ": no verdict: " + std::string(pool.device().id()) +
                  ", which replays the trace, ran short of memory before the limit in question "
                  "was reached; free some, or leave out --device. " +
                  failure.what());
}

}  // namespace oarlock::replay
