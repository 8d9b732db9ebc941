#include "command/declared_views.hpp"

#include <algorithm>

namespace oarlock::detail {
namespace {

bool starts_before(const View& one, const View& other) noexcept {
  if (Internal::record(one) == Internal::record(other)) {
    return Internal::offset(one) < Internal::offset(other);
  }
  return std::less<>()(Internal::record(one), Internal::record(other));
}

// For an `inner` that does not start before `outer`.
bool holds(const View& outer, const View& inner) noexcept {
  return Internal::record(outer) == Internal::record(inner) &&
         Internal::generation(outer) == Internal::generation(inner) &&
         Internal::offset(inner) + inner.size() <= Internal::offset(outer) + outer.size();
}

}  // namespace

DeclaredViews::DeclaredViews(const Claims& claims) {
  views_.reserve(claims.items().size());
  for (const Claim& claim : claims.items()) views_.push_back({claim.access.view, claim.location});
  if (views_.size() < 2) return;
  std::sort(views_.begin(), views_.end(), [](const Resolved& one, const Resolved& other) {
    return starts_before(one.view, other.view);
  });
  std::size_t last = 0;
  for (std::size_t next = 1; next < views_.size(); ++next) {
    if (!holds(views_[last].view, views_[next].view)) views_[++last] = views_[next];
  }
  while (views_.size() > last + 1) views_.pop_back();
}

DeclaredViews::DeclaredViews(const DeclaredViews& other, const Relocation& moved) {
  for (const Resolved& one : other.views_) views_.push_back({one.view, moved(one.location)});
}

std::optional<Location> DeclaredViews::find(View view) const noexcept {
  // Of those that start no later, the last also ends last.
  const Resolved* after = std::partition_point(
      views_.begin(), views_.end(),
      [&](const Resolved& declared) { return !starts_before(view, declared.view); });
  if (after == views_.begin() || !holds(after[-1].view, view)) return std::nullopt;
  return after[-1].location + (Internal::offset(view) - Internal::offset(after[-1].view));
}

}  // namespace oarlock::detail
