#pragma once

#include <oarlock/error.hpp>

namespace oarlock::hooks {

/// Throws c10::OutOfMemoryError, the only error that PyTorch recovers from. Where the process has
/// no PyTorch that shares our std::string, it throws an Error with the same words.
[[noreturn]] void throw_out_of_memory(const Error& cause);

}  // namespace oarlock::hooks
