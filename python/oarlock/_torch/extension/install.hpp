// The two translation units are apart so that they compile side by side.
#pragma once

#include <torch/library.h>

namespace oarlock::pytorch {

/// Its registrations last for ever. The namespace "_" takes a fallback.
inline torch::Library& library(const char* name, c10::DispatchKey key) {
  return *new torch::Library(torch::Library::IMPL, name, key, __FILE__, __LINE__);
}

void install_autocast();

}  // namespace oarlock::pytorch
