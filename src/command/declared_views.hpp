#pragma once

#include <optional>

#include "memory/claims.hpp"

namespace oarlock::detail {

/// The views that a task declared, as they were when it was enqueued. It finds them there even
/// after their Buffers have gone.
class DeclaredViews {
 public:
  explicit DeclaredViews(const Claims& claims);
  DeclaredViews(const DeclaredViews& other, const Relocation& moved);

  /// Where a view starts, if it lies within one of them. Takes log n steps.
  [[nodiscard]] std::optional<Location> find(View view) const noexcept;

 private:
  struct Resolved {
    View view;
    Location location;
  };

  base::SmallVector<Resolved, 4> views_;  // by buffer and offset; none lies within an earlier one
};

}  // namespace oarlock::detail
