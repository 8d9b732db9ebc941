#include "order/memory_map.hpp"

#include <algorithm>

namespace oarlock::order {

void MemoryMap::Patch::absorb(Patch& other) noexcept {
  history.absorb(other.history);
  other.tenants.take_all([&](Tenants::Owned node) {
    node->value.tenant->patch_ = this;
    tenants.insert(std::move(node));
  });
  start = std::min(start, other.start);
  end = std::max(end, other.end);
}

void MemoryMap::Patch::forget_vacant(std::uint64_t from, std::uint64_t until) noexcept {
  while (from < until) {
    std::uint64_t held_until = from;  // by the tenants that begin no later
    std::uint64_t next_held = until;
    for (const Tenants::Node* node = tenants.root(); node != nullptr;) {
      if (node->bytes.begin > from) {
        next_held = std::min(next_held, node->bytes.begin);
        node = node->left.get();
      } else {
        held_until =
            std::max({held_until, node->bytes.end, node->left ? node->left->hull.last : 0});
        node = node->right.get();
      }
    }
    if (held_until == from) history.forget(from, next_held);
    from = held_until == from ? next_held : held_until;
  }
}

void MemoryMap::enter(Tenant& tenant, Space space, std::uint64_t begin, std::uint64_t end) {
  auto node = std::make_unique<Tenants::Node>(Bytes{begin, end}, Tenancy{&tenant});
  const Start start{space, begin};
  const auto last = patches_.lower_bound({space, end});
  auto first = last;
  for (; first != patches_.begin(); --first) {
    const Patch& patch = std::prev(first)->second;
    if (patch.start.first != space || patch.end <= begin) break;
  }

  Patch* patch = nullptr;
  if (first == last) {
    patch = &patches_.try_emplace(last, start)->second;
    patch->start = start;
  } else {
    // The largest takes in the others, so that nothing moves more than log n times.
    const auto largest = std::max_element(first, last, [](const auto& one, const auto& other) {
      return one.second.size() < other.second.size();
    });
    patch = &largest->second;
    for (auto other = first; other != last; ++other) {
      if (other != largest) patch->absorb(other->second);
    }
    patches_.erase(first, largest);
    patches_.erase(std::next(largest), last);
    auto entry = patches_.extract(largest);
    entry.key() = patch->start = std::min(patch->start, start);
    patches_.insert(last, std::move(entry));
  }
  patch->end = std::max(patch->end, end);
  tenant.patch_ = patch;
  tenant.begin_ = begin;
  tenant.end_ = end;
  tenant.id_ = ++last_id_;
  patch->tenants.insert(std::move(node));
}

void MemoryMap::leave(Tenant& tenant, bool freed) noexcept {
  Patch& patch = *tenant.patch_;
  if (patch.tenants.size() == 1) {
    patches_.erase(patches_.find(patch.start));
    return;
  }
  patch.tenants.erase({{tenant.begin_, tenant.end_}, {&tenant}});
  if (freed) return patch.history.forget(tenant.begin_, tenant.end_);
  patch.forget_vacant(tenant.begin_, tenant.end_);
}

void MemoryMap::clear_histories() noexcept {
  for (auto& [start, patch] : patches_) patch.history.clear();
}

}  // namespace oarlock::order
