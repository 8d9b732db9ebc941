#pragma once

#include <optional>

namespace oarlock::detail::collectives {

/// What a launcher left in the environment.
struct Launcher {
  /// Nullopt if the process was not started by one.
  static std::optional<Launcher> find();

  const char* variable;
  std::optional<int> size;
};

}  // namespace oarlock::detail::collectives
