#pragma once

#include <cstdint>
#include <deque>
#include <future>

#include <oarlock/pool.hpp>
#include <oarlock/stream.hpp>

namespace oarlock::replay {

/// Stands in for a device that is behind its host: each free waits for a callback on its stream,
/// which ends only after `frees` later frees, or when the pool waits for memory.
class Lag {
 public:
  explicit Lag(std::uint64_t frees) : frees_(frees) {}
  Lag(const Lag&) = delete;
  Lag& operator=(const Lag&) = delete;
  ~Lag();

  [[nodiscard]] Buffer allocate(const Pool& pool, const Stream& stream, std::size_t bytes,
                                AllocateOptions options);
  void free(Buffer buffer, const Stream& stream);

 private:
  struct Pending {
    std::promise<void> gate;
    Event passed;
  };

  void complete_oldest(std::uint64_t count);

  std::uint64_t frees_;
  std::deque<Pending> pending_;
};

}  // namespace oarlock::replay
