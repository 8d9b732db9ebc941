#pragma once

namespace oarlock::plugin {

/// A function that Paddle's libraries export, but that the wheel may have no header for, by its
/// mangled name. Throws ErrorCode::unsupported if this Paddle lacks it.
[[nodiscard]] void* find_in_paddle(const char* name);

/// Sends Paddle's own calls of that function to `replacement`, and returns the function. Paddle's
/// libraries call even their own functions through the dynamic linker's table, which this edits.
/// No other thread may be in Paddle.
[[nodiscard]] void* redirect_in_paddle(const char* name, void* replacement);

template <class Function>
void redirect(const char* name, Function*& original, Function* replacement) {
  original =
      reinterpret_cast<Function*>(redirect_in_paddle(name, reinterpret_cast<void*>(replacement)));
}

}  // namespace oarlock::plugin
