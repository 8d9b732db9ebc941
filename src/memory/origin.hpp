#pragma once

#include <memory>
#include <string>

#include <oarlock/types.hpp>

namespace oarlock::detail {

/// Which operation of which graph some work is, for errors, race reports and the trace.
struct Origin {
  std::string operation;
  std::shared_ptr<const std::string> graph;  ///< Its name; "outer/inner" for one within another.
  std::size_t number = 0;                    ///< From 1; 0 for the replay as a whole.
  SourceLine where;                          ///< That recorded it.

  /// `operation 3 of graph "decode", recorded at model.cpp:40`.
  [[nodiscard]] std::string describe() const;
};

}  // namespace oarlock::detail
