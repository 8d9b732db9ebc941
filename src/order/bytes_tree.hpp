#pragma once

#include <memory>
#include <tuple>

#include "base/free_list.hpp"
#include "order/bytes.hpp"

namespace oarlock::order {

/// Values on ranges of bytes, which may overlap, and which all have one pitch. It is a treap in
/// which each node knows a shape that holds all below it. Ranges with a pitch are sorted by column
/// first, so the columns and tiles of a matrix take one node each, and are found in log n steps.
///
/// A Value has rank(), which orders those on the same bytes, and changed_below(), which is called
/// when a node joins or leaves its subtree. Only making a node allocates.
template <class Value>
class BytesTree {
 public:
  struct Node;
  using Owned = std::unique_ptr<Node>;

  struct Node final {
    Node(const Bytes& bytes, Value value) noexcept : bytes(bytes), value(std::move(value)) {}

    static void* operator new(std::size_t /*bytes*/) {
      return base::BlockCache<sizeof(Node)>::allocate();
    }
    static void operator delete(void* block) noexcept {
      base::BlockCache<sizeof(Node)>::deallocate(block);
    }

    /// Holds every byte of the subtree.
    [[nodiscard]] Bytes bounds() const noexcept {
      const std::uint64_t width = columns.last - columns.first;
      if (width >= bytes.pitch) return {hull.first, hull.last};
      return {hull.first - hull.first % bytes.pitch + columns.first, hull.last, width, bytes.pitch};
    }

    struct Extent {
      std::uint64_t first = 0, last = 0;
    };
    Extent hull, columns;
    Owned left, right;
    Bytes bytes;
    std::uint32_t priority = 0;
    Value value;
  };

  enum class Choice { keep, take, stop };

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] const Node* root() const noexcept { return root_.get(); }

  void insert(Owned node) noexcept {
    random_ = random_ * 6364136223846793005U + 1442695040888963407U;
    node->priority = static_cast<std::uint32_t>(random_ >> 32);
    insert(root_, std::move(node));
    ++size_;
  }

  /// Erases the node with these bytes and this rank. There must be one.
  void erase(const Node& node) noexcept {
    erase(root_, node);
    --size_;
  }

  /// Shows `see` the nodes that touch `bytes`.
  template <class See>
  void visit(const Bytes& bytes, See& see) const {
    visit(root_.get(), bytes, see);
  }

  /// Shows `choose` the nodes that touch `bytes`, last first. Then it hands those that were taken
  /// to `receive`, which may insert.
  template <class Choose, class Receive>
  void take(const Bytes& bytes, Choose choose, Receive receive) noexcept {
    Owned taken;
    bool stopped = false;
    take(root_, bytes, choose, taken, stopped);
    while (taken) {
      Owned node = std::exchange(taken, std::move(taken->right));
      receive(std::move(node));
    }
  }
  template <class Receive>
  void take_all(Receive receive) noexcept {
    take(
        everything, [](const Node&) { return Choice::take; }, receive);
  }

  static constexpr Bytes everything{0, UINT64_MAX};

 private:
  static std::uint64_t column_of(const Bytes& bytes) noexcept {
    return bytes.pitch == 0 ? 0 : bytes.begin % bytes.pitch;
  }

  static bool before(const Node& one, const Node& other) noexcept {
    const auto place = [](const Bytes& bytes) {
      return std::tuple(column_of(bytes), bytes.begin, bytes.end, bytes.row_bytes);
    };
    return one.bytes == other.bytes ? one.value.rank() < other.value.rank()
                                    : place(one.bytes) < place(other.bytes);
  }

  static void update(Node& node) noexcept {
    const std::uint64_t column = column_of(node.bytes);
    node.hull = {node.bytes.begin, node.bytes.end};
    node.columns = {column, column + node.bytes.row_bytes};
    if (node.left) widen(node, *node.left);
    if (node.right) widen(node, *node.right);
    node.value.changed_below();
  }
  static void widen(Node& node, const Node& child) noexcept {
    node.hull = {std::min(node.hull.first, child.hull.first),
                 std::max(node.hull.last, child.hull.last)};
    node.columns = {std::min(node.columns.first, child.columns.first),
                    std::max(node.columns.last, child.columns.last)};
  }

  static void split(Owned tree, const Node& pivot, Owned& low, Owned& high) noexcept {
    if (!tree) return;
    const bool goes_low = before(*tree, pivot);
    Owned& inner = goes_low ? tree->right : tree->left;
    split(std::move(inner), pivot, goes_low ? inner : low, goes_low ? high : inner);
    update(*tree);
    (goes_low ? low : high) = std::move(tree);
  }

  static Owned concatenate(Owned low, Owned high) noexcept {
    if (!low || !high) return low ? std::move(low) : std::move(high);
    if (low->priority > high->priority) {
      low->right = concatenate(std::move(low->right), std::move(high));
      update(*low);
      return low;
    }
    high->left = concatenate(std::move(low), std::move(high->left));
    update(*high);
    return high;
  }

  static void insert(Owned& tree, Owned node) noexcept {
    if (tree && tree->priority >= node->priority) {
      Owned& half = before(*node, *tree) ? tree->left : tree->right;
      insert(half, std::move(node));
    } else {
      split(std::move(tree), *node, node->left, node->right);
      tree = std::move(node);
    }
    update(*tree);
  }

  template <class See>
  static void visit(const Node* node, const Bytes& bytes, See& see) {
    if (node == nullptr || !node->bounds().touches(bytes)) return;
    visit(node->left.get(), bytes, see);
    if (node->bytes.touches(bytes)) see(*node);
    visit(node->right.get(), bytes, see);
  }

  static Owned unlink(Owned& tree) noexcept {
    Owned node = std::move(tree);
    tree = concatenate(std::move(node->left), std::move(node->right));
    return node;
  }

  static void erase(Owned& tree, const Node& node) noexcept {
    if (!before(node, *tree) && !before(*tree, node)) return unlink(tree).reset();
    erase(before(node, *tree) ? tree->left : tree->right, node);
    update(*tree);
  }

  template <class Choose>
  void take(Owned& tree, const Bytes& bytes, Choose& choose, Owned& taken, bool& stopped) noexcept {
    if (!tree || stopped || !tree->bounds().touches(bytes)) return;
    const std::size_t old_size = size_;
    take(tree->right, bytes, choose, taken, stopped);
    const Choice choice = !stopped && tree->bytes.touches(bytes) ? choose(*tree) : Choice::keep;
    stopped |= choice == Choice::stop;
    take(tree->left, bytes, choose, taken, stopped);
    if (choice == Choice::take) {
      Owned node = unlink(tree);
      node->right = std::move(taken);
      taken = std::move(node);
      --size_;
    } else if (size_ != old_size) {
      update(*tree);
    }
  }

  Owned root_;
  std::size_t size_ = 0;
  std::uint64_t random_ = 0;
};

}  // namespace oarlock::order
