#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>

#include "base/free_list.hpp"
#include "base/spin_lock.hpp"

namespace oarlock::order {

/// The furthest mark on each of many streams: a vector clock whose copies share what they have in
/// common. Immutable, and any thread may use it.
///
/// A Mark has key(), which names its stream; height(), how far along it is; and spent(), whether it
/// has ceased to matter. A spent mark stays spent, as do the lower ones on its stream, and may
/// vanish at any time.
///
/// It is a binary trie on the keys, so adding a mark copies one path. A join skips the branches
/// that both sides share, and the pairs of branches that have been joined before. So chains, fans,
/// trees and rings of n streams cost log n for each wait, where a flat clock would cost n.
template <class Mark>
class Frontier {
 public:
  Frontier() = default;

  /// With the spent marks that have not gone yet.
  [[nodiscard]] std::size_t size() const noexcept { return root_ ? root_->size : 0; }
  [[nodiscard]] bool is_copy_of(const Frontier& other) const noexcept {
    return root_ == other.root_;
  }

  /// Null if there is none.
  [[nodiscard]] const Mark* find(std::uint64_t key) const noexcept {
    const Node* node = root_.get();
    while (node != nullptr && node->bit != 0) node = node->halves()[node->side(key)].get();
    return node != nullptr && node->prefix == key ? &node->mark() : nullptr;
  }

  [[nodiscard]] Frontier joined(const Frontier& other) const {
    return Frontier(join(root_, other.root_));
  }
  [[nodiscard]] Frontier with(Mark mark) const {
    return mark.spent() ? *this : Frontier(join(root_, make<Leaf>(std::move(mark))));
  }

  /// Now and then, without its spent marks; call it once for each wait. The chance falls as the
  /// size grows, so a call costs a few steps on average. A count of calls would not do: each of a
  /// thousand copies would find the sweep due.
  [[nodiscard]] Frontier tidied() const {
    constexpr std::size_t marks_a_call = 4;
    static thread_local std::uint64_t random = 0;
    random = random * 6364136223846793005U + 1442695040888963407U;
    return root_ && (random >> 32) % size() < marks_a_call ? Frontier(sweep(root_)) : *this;
  }

  /// Calls `visit` with each mark that is not known to be spent.
  template <class Visit>
  void for_each(Visit visit) const {
    walk(root_.get(), visit, /*spends=*/false);
  }
  /// The same, for a `spend` that leaves each mark spent. No copy visits them again.
  template <class Spend>
  void spend_all(Spend spend) const noexcept {
    walk(root_.get(), spend, /*spends=*/true);
  }

 private:
  struct Node;
  struct Leaf;
  struct Branch;
  using Shared = std::shared_ptr<const Node>;
  using Halves = std::array<Shared, 2>;

  struct Node {
    Node(std::uint64_t prefix, std::uint64_t bit, std::size_t size) noexcept
        : prefix(prefix), bit(bit), size(size) {}

    [[nodiscard]] bool spans(std::uint64_t key) const noexcept {
      return bit == 0 ? key == prefix : above(bit, key) == prefix;
    }
    [[nodiscard]] std::size_t side(std::uint64_t key) const noexcept {
      return (key & bit) != 0 ? 1 : 0;
    }
    [[nodiscard]] const Mark& mark() const noexcept { return static_cast<const Leaf&>(*this).own; }
    [[nodiscard]] const Halves& halves() const noexcept {
      return static_cast<const Branch&>(*this).own;
    }
    void set_spent() const noexcept { all_spent.store(true, std::memory_order_relaxed); }

    const std::uint64_t prefix;  // what its keys have in common
    const std::uint64_t bit;     // the highest in which they differ; 0 in a leaf
    const std::size_t size;
    // Seen by every copy, so that a join does not bring back what a sweep has dropped.
    mutable std::atomic<bool> all_spent{false};
  };

  struct Leaf : Node {
    explicit Leaf(Mark&& mark) noexcept : Node(mark.key(), 0, 1), own(std::move(mark)) {}

    const Mark own;
  };

  struct Branch : Node {
    Branch(std::uint64_t bit, Shared&& low, Shared&& high) noexcept
        : Node(above(bit, low->prefix), bit, low->size + high->size),
          own{std::move(low), std::move(high)} {}

    Shared recall_join(const Shared& other) const noexcept {
      const std::lock_guard held(lock);
      const bool same = !partner.owner_before(other) && !other.owner_before(partner);
      return same ? result.lock() : nullptr;
    }
    void remember_join(const Shared& other, const Shared& both) const noexcept {
      const std::lock_guard held(lock);
      partner = other;
      result = both;
    }

    mutable base::SpinLock lock;
    mutable std::weak_ptr<const Node> partner, result;  // of its latest join
    const Halves own;
  };

  explicit Frontier(Shared root) noexcept : root_(std::move(root)) {}

  static std::uint64_t above(std::uint64_t bit, std::uint64_t key) noexcept {
    return key & ~(bit | (bit - 1));
  }

  template <class Kind, class... Args>
  static Shared make(Args&&... args) {
    return std::allocate_shared<Kind>(base::CachingAllocator<Kind>(), std::forward<Args>(args)...);
  }

  static bool is_spent(const Node* node) noexcept {
    return node == nullptr || node->all_spent.load(std::memory_order_relaxed) ||
           (node->bit == 0 && node->mark().spent());
  }

  /// `branch` with those halves, of which either may be null.
  static Shared rebuilt(const Shared& branch, Halves halves) {
    if (halves == branch->halves()) return branch;
    if (halves[0] && halves[1]) {
      return make<Branch>(branch->bit, std::move(halves[0]), std::move(halves[1]));
    }
    if (!halves[0] && !halves[1]) branch->set_spent();
    return std::move(halves[halves[0] ? 0 : 1]);
  }

  static Shared join(const Shared& one, const Shared& other) {
    if (is_spent(one.get())) return is_spent(other.get()) ? nullptr : other;
    if (one == other || is_spent(other.get())) return one;
    const Shared& wide = one->bit >= other->bit ? one : other;
    const Shared& narrow = one->bit >= other->bit ? other : one;
    if (!wide->spans(narrow->prefix)) {
      const bool rising = one->prefix < other->prefix;
      return make<Branch>(std::bit_floor(one->prefix ^ other->prefix), Shared(rising ? one : other),
                          Shared(rising ? other : one));
    }
    if (wide->bit == 0) return one->mark().height() >= other->mark().height() ? one : other;
    if (wide->bit == narrow->bit) return join_alike(one, other);
    Halves halves = wide->halves();
    Shared& half = halves[wide->side(narrow->prefix)];
    half = &wide == &one ? join(half, narrow) : join(narrow, half);
    return rebuilt(wide, std::move(halves));
  }

  // Two branches over the same keys.
  static Shared join_alike(const Shared& one, const Shared& other) {
    constexpr std::size_t worth_remembering = 8;
    const auto& first = static_cast<const Branch&>(*one);
    const auto& second = static_cast<const Branch&>(*other);
    const bool remembers = std::min(first.size, second.size) >= worth_remembering;
    if (remembers) {
      if (Shared both = second.recall_join(one)) return both;
      if (Shared both = first.recall_join(other)) return both;
    }
    Halves halves{join(first.own[0], second.own[0]), join(first.own[1], second.own[1])};
    const Shared& model = halves != first.own && halves == second.own ? other : one;
    Shared both = rebuilt(model, std::move(halves));
    if (!both) second.set_spent();
    if (remembers) {
      first.remember_join(other, both);
      second.remember_join(one, both);
    }
    return both;
  }

  static Shared sweep(const Shared& node) {
    if (is_spent(node.get())) return nullptr;
    if (node->bit == 0) return node;
    return rebuilt(node, {sweep(node->halves()[0]), sweep(node->halves()[1])});
  }

  template <class Visit>
  static void walk(const Node* node, Visit& visit, bool spends) {
    if (is_spent(node)) return;
    if (node->bit == 0) return visit(node->mark());
    for (const Shared& half : node->halves()) walk(half.get(), visit, spends);
    if (spends) node->set_spent();
  }

  Shared root_;
};

}  // namespace oarlock::order
