#include "graph/operation.hpp"

namespace oarlock::detail {

// The claims come first in the block, so `outside` names it even when there are none.
Operation::~Operation() {
  if (outside.data() == nullptr) return;
  std::destroy(outside.begin(), outside.end());
  Slabs::deallocate(const_cast<Claim*>(outside.data()));
}

void Operation::take(OperationLists& lists, Slabs& slabs) {
  const std::size_t numbers = lists.after.size() + lists.temporaries.size();
  auto* claims = static_cast<Claim*>(
      slabs.allocate(lists.outside.size() * sizeof(Claim) + numbers * sizeof(std::uint32_t)));
  for (Claim& claim : lists.outside) claim.origin = &origin;
  Claim* claims_end = std::uninitialized_move(lists.outside.begin(), lists.outside.end(), claims);
  auto* first = reinterpret_cast<std::uint32_t*>(claims_end);
  std::uint32_t* second = std::uninitialized_copy(lists.after.begin(), lists.after.end(), first);
  outside = {claims, claims_end};
  after = {first, second};
  temporaries = {
      second, std::uninitialized_copy(lists.temporaries.begin(), lists.temporaries.end(), second)};
  lists.clear();
}

}  // namespace oarlock::detail
