#pragma once

// Only format.cpp holds fmt's implementation, so no other file may refer to its assert handler.
#define FMT_ASSERT(condition, message) static_cast<void>(sizeof(condition))
#if __has_include(<fmt/base.h>)  // from fmt 11, where core.h is no longer the light header
#include <fmt/base.h>
#else
#include <fmt/core.h>
#endif

#include <string>

#include <oarlock/error.hpp>

namespace oarlock::base {

std::string format_erased(fmt::string_view pattern, fmt::format_args arguments);

template <class Checked>
fmt::string_view text_of(const Checked& pattern) noexcept {
#if FMT_VERSION >= 100000
  return pattern.get();
#else
  return pattern;
#endif
}

/// fmt::format for numbers, strings and `const void*`.
template <class... Args>
[[nodiscard]] std::string format(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return format_erased(text_of(pattern), fmt::make_format_args(args...));
}

/// Throws an Error with a formatted message.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code,
                                                 fmt::format_string<const Args&...> pattern,
                                                 const Args&... args) {
  throw Error(code, format_erased(text_of(pattern), fmt::make_format_args(args...)));
}

}  // namespace oarlock::base
