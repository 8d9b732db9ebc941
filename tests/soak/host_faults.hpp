// Makes the host's `new` and its starting of threads fail.
#pragma once

#include <cstdint>

namespace oarlock::soak {

/// While it lives, the `nth` call of operator new fails.
class NewFailure {
 public:
  enum class Kind { once, from_then_on };

  /// With `only_ours`, just the calls that liboarlock makes itself count: a fake cannot bear it.
  NewFailure(std::int64_t nth, Kind kind, bool only_ours);
  NewFailure(const NewFailure&) = delete;
  NewFailure& operator=(const NewFailure&) = delete;
  ~NewFailure() { end(); }

  /// Says whether it struck.
  static bool end() noexcept;
};

/// From now on one in `period` of the library's threads cannot start, or none for 0.
void refuse_threads(unsigned period);

/// The harness's own allocations and threads never fail while one lives on their thread.
class Spared {
 public:
  Spared() noexcept;
  Spared(const Spared&) = delete;
  Spared& operator=(const Spared&) = delete;
  ~Spared();
};

}  // namespace oarlock::soak
