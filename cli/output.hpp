#pragma once

#include <cstdio>
#include <string_view>

namespace oarlock::cli {

/// The command's standard output.
class Output {
 public:
  /// With `exclusive`, whatever else the process prints there goes to standard error from now on,
  /// as when a vendor's library reports on its compiler.
  explicit Output(bool exclusive);

  /// False if it fails, having said why.
  [[nodiscard]] bool write(std::string_view text) const;

 private:
  std::FILE* file_ = stdout;  // null if standard output is closed
};

}  // namespace oarlock::cli
