#pragma once

#include <cstdio>
#include <cstdlib>

namespace oarlock::base {

/// On in debug and sanitizer builds.
#ifdef OARLOCK_ASSERTIONS
inline constexpr bool asserting = true;
#else
inline constexpr bool asserting = false;
#endif

// Not through the log, whose handler is user code: locks may be held.
[[noreturn]] inline void assertion_failed(const char* what, const char* file, int line) noexcept {
  std::fprintf(stderr, "oarlock: %s:%d: assertion failed: %s\n", file, line, what);
  std::abort();
}

}  // namespace oarlock::base

/// For the library's own invariants. What a program can get wrong is an Error instead.
#define OARLOCK_ASSERT(condition)             \
  (!::oarlock::base::asserting || (condition) \
       ? void()                               \
       : ::oarlock::base::assertion_failed(#condition, __FILE__, __LINE__))
