#include "order/history.hpp"

#include <algorithm>
#include <map>

namespace oarlock::order {

Use::Use(const Moment& moment, std::string_view operation, SourceLine where, bool write,
         std::uint64_t buffer)
    : place{moment.actor, moment.number},
      knowledge(moment.knowledge),
      write(write),
      buffer(buffer),
      where(where),
      operation(operation) {
  ++place.actor->uses;
}

/// One access, looking for a conflict in one tree.
///
/// Reading a buffer that was written in n slices takes n steps, and doing so n times must not take
/// n squared. So a long search goes on to summarize what it passed, and later ones skip that.
class History::Search {
 public:
  Search(const Moment& moment, const Bytes& bytes, const Moment* running) noexcept
      : moment_(moment), bytes_(bytes), running_(running) {}

  std::optional<Conflict> run(const Tree& tree) {
    constexpr std::uint64_t long_search = 32;
    if (const Tree::Node* node = find(tree.root())) {
      const Bytes shared = node->bytes.first_shared(bytes_);
      return Conflict{node->value.use.get(), shared.begin, shared.end};
    }
    if (steps >= long_search) {
      last_step_ = 4 * steps;
      summarize(tree.root());
    }
    return std::nullopt;
  }

  std::uint64_t steps = 0;

 private:
  static bool follows_all(const Moment& moment, const std::vector<Place>& places) noexcept {
    return std::ranges::all_of(places, [&](const Place& place) { return moment.follows(place); });
  }
  [[nodiscard]] bool follows_subtree(const Tree::Node& node) const noexcept {
    return node.value.summary && follows_all(moment_, *node.value.summary);
  }

  const Tree::Node* find(const Tree::Node* node) noexcept {
    if (node == nullptr) return nullptr;
    ++steps;
    if (!node->bounds().touches(bytes_) || follows_subtree(*node)) return nullptr;
    if (const Tree::Node* found = find(node->left.get())) return found;
    if (node->bytes.touches(bytes_) && node->value.use->races_with(moment_, running_)) return node;
    return find(node->right.get());
  }

  // Whether the subtree now has a summary that the moment follows.
  bool summarize(const Tree::Node* node) {
    if (node == nullptr || follows_subtree(*node)) return true;
    if (steps >= last_step_) return false;
    ++steps;
    // Parts are worth a summary only where the search goes. Elsewhere it is all or nothing.
    const bool searched = node->bounds().touches(bytes_);
    bool followed = moment_.follows(node->value.use->place);
    for (const Tree::Node* child : {node->left.get(), node->right.get()}) {
      if (followed || searched) followed &= summarize(child);
    }
    if (!followed) return false;

    std::vector<Place> places;
    raise(places, node->value.use->place);
    for (const Tree::Node* child : {node->left.get(), node->right.get()}) {
      if (child == nullptr) continue;
      for (const Place& place : *child->value.summary) raise(places, place);
    }
    if (!shorten(places)) return false;
    node->value.summary = std::make_unique<const std::vector<Place>>(std::move(places));
    return true;
  }

  static void raise(std::vector<Place>& places, const Place& place) {
    if (place.number <= place.actor->awaited) return;
    const auto same = std::ranges::find(places, place.actor, &Place::actor);
    if (same == places.end()) return places.push_back(place);
    same->number = std::max(same->number, place.number);
  }

  // Many places give way to one that follows them all. The stream's source comes first, since other
  // streams are likely to have waited for it too.
  [[nodiscard]] bool shorten(std::vector<Place>& places) const {
    constexpr std::size_t most_places = 8;
    if (places.size() <= most_places) return true;
    if (!moment_.actor) return false;
    for (const Moment& later : {moment_.actor->source, Moment::now(moment_.actor)}) {
      if (!later.actor || !follows_all(later, places)) continue;
      places = {{later.actor, later.number}};
      return follows_all(moment_, places);
    }
    return false;
  }

  const Moment& moment_;
  const Bytes& bytes_;
  const Moment* running_;
  std::uint64_t last_step_ = 0;
};

template <class AnyUses, class Visit>
void History::for_each_tree(AnyUses& uses, Visit visit) {
  if (uses.plain.size() != 0) visit(uses.plain);
  for (auto& strided : uses.strided) visit(strided.tree);
}

std::size_t History::Uses::size() const noexcept {
  std::size_t count = 0;
  for_each_tree(*this, [&](const Tree& tree) { count += tree.size(); });
  return count;
}

std::size_t History::size() const noexcept {
  std::size_t count = uses_[0].size() + uses_[1].size();
  for (const Sheet& sheet : sheets_) count += sheet.size();
  return count;
}

std::optional<Conflict> History::conflict(const Moment& moment, const Bytes& bytes, bool write,
                                          const Moment* running) const {
  if (const auto found = conflict_in_trees(moment, bytes, write, running)) return found;
  for (const Sheet& sheet : sheets_) {
    if (!write && !sheet.latest().write) continue;
    if (const auto found = sheet.conflict(moment, bytes, running)) return found;
  }
  return std::nullopt;
}

std::optional<Conflict> History::conflict_in_trees(const Moment& moment, const Bytes& bytes,
                                                   bool write, const Moment* running) const {
  std::optional<Conflict> found;
  const auto look_in = [&](const Tree& tree) {
    if (found) return;
    Search search(moment, bytes, running);
    found = search.run(tree);
    steps_ += search.steps;
  };
  for_each_tree(uses_[1], look_in);
  if (write) for_each_tree(uses_[0], look_in);
  return found;
}

void History::add(const Bytes& bytes, std::shared_ptr<const Use> use) {
  Uses& uses = uses_[use->write ? 1 : 0];
  const auto insert = [](Tree& tree, const Bytes& part, std::shared_ptr<const Use> user) {
    tree.insert(std::make_unique<Tree::Node>(part, Record{std::move(user)}));
  };
  if (bytes.pitch == 0) return insert(uses.plain, bytes, std::move(use));
  const auto own = std::ranges::find(uses.strided, bytes.pitch, &Uses::Strided::pitch);
  if (own != uses.strided.end()) return insert(own->tree, bytes, std::move(use));
  if (std::ranges::distance(uses.strided) < most_pitches) {
    uses.strided.push_front({bytes.pitch});
    return insert(uses.strided.front().tree, bytes, std::move(use));
  }
  for (Bytes row = bytes.run_from(0); !row.empty(); row = bytes.run_from(row.end)) {
    insert(uses.plain, row, use);
  }
}

// Puts back the parts of a node that lie outside the range; false if the host has no memory for it.
bool History::keep_outside(Tree& tree, const Tree::Node& node, const Bytes& range) noexcept try {
  const Bytes& old = node.bytes;
  std::array parts{old, Bytes{}, Bytes{}};
  parts[0].end = range.begin;
  parts[1] = old.run_from(range.end);
  if (old.pitch != 0 && !parts[1].empty()) {  // the rest of one row, and then the other rows
    parts[2] = {old.run_from(parts[1].end).begin, old.end, old.row_bytes, old.pitch};
    parts[1].row_bytes = parts[1].end - parts[1].begin;
    parts[1].pitch = old.pitch;
  }
  for (const Bytes& part : parts) {
    if (!part.empty()) tree.insert(std::make_unique<Tree::Node>(part, Record{node.value.use}));
  }
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

void History::supersede(const Moment& moment, const Bytes& bytes, bool write) noexcept {
  thin_out_trees(moment, bytes, write);
  if (sheets_.empty()) return;
  sheets_.remove_if([&](const Sheet& sheet) {
    const Use& latest = sheet.latest();
    return latest.awaited() || ((write || !latest.write) && bytes.covers(sheet.hull()) &&
                                moment.is_after(latest.place));
  });
}

void History::thin_out_trees(const Moment& moment, const Bytes& bytes, bool write) noexcept {
  const auto thin_out = [&](Tree& tree) {
    int misses_left = 16;  // many streams may be reading these bytes in no order
    const auto choose = [&](const Tree::Node& old) {
      const bool earlier = moment.is_after(old.value.use->place);
      if (earlier && ((bytes.pitch | old.bytes.pitch) == 0 || bytes.covers(old.bytes))) {
        return Tree::Choice::take;
      }
      return --misses_left > 0 ? Tree::Choice::keep : Tree::Choice::stop;
    };
    tree.take(bytes, choose, [&](Tree::Owned old) {
      if (!bytes.covers(old->bytes) && !keep_outside(tree, *old, bytes))
        tree.insert(std::move(old));
    });
  };
  for_each_tree(uses_[0], thin_out);
  if (write) for_each_tree(uses_[1], thin_out);
  if (--accesses_before_sweep_ == 0) {
    for (Uses& uses : uses_) {
      for_each_tree(uses, sweep);
      uses.strided.remove_if([](const Uses::Strided& one) { return one.tree.size() == 0; });
    }
    accesses_before_sweep_ = uses_[0].size() + uses_[1].size() + 64;
  }
}

std::vector<Moment> History::last_uses(std::uint64_t buffer, const Bytes& bytes) const {
  std::map<std::uint64_t, const Use*> latest;  // by actor
  const auto note = [&](const Use& use) {
    if (use.buffer != buffer) return;
    const Use*& known = latest[use.place.key()];
    if (known == nullptr || known->place.number < use.place.number) known = &use;
  };
  const auto note_node = [&](const Tree::Node& node) { note(*node.value.use); };
  for (const Uses& uses : uses_) {
    for_each_tree(uses, [&](const Tree& tree) { tree.visit(bytes, note_node); });
  }
  for (const Sheet& sheet : sheets_) {
    for (const auto& use : sheet.uses()) note(*use);
  }
  std::vector<Moment> moments;
  moments.reserve(latest.size());
  for (const auto& [actor, use] : latest) {
    moments.push_back({use->place.actor, use->place.number, use->knowledge});
  }
  return moments;
}

void History::forget(std::uint64_t begin, std::uint64_t end) noexcept {
  const Bytes range{begin, end};
  for (Sheet& sheet : sheets_) sheet.forget({begin, end});
  sheets_.remove_if([](const Sheet& sheet) { return sheet.size() == 0; });
  for (Uses& uses : uses_) {
    for_each_tree(uses, [&](Tree& tree) {
      // Short of memory, it had better forget too much than report a race that is none.
      tree.take(
          range, [](const Tree::Node&) { return Tree::Choice::take; },
          [&](const Tree::Owned& old) { keep_outside(tree, *old, range); });
    });
  }
}

void History::absorb(History& other) noexcept {
  sheets_.splice(sheets_.end(), other.sheets_);
  const auto move_all = [](Tree& from, Tree& to) {
    from.take_all([&](Tree::Owned node) { to.insert(std::move(node)); });
  };
  for (std::size_t kind = 0; kind < uses_.size(); ++kind) {
    move_all(other.uses_[kind].plain, uses_[kind].plain);
    auto& mine = uses_[kind].strided;
    for (auto& theirs = other.uses_[kind].strided; !theirs.empty();) {
      const auto same = std::ranges::find(mine, theirs.front().pitch, &Uses::Strided::pitch);
      if (same == mine.end()) {
        mine.splice_after(mine.before_begin(), theirs, theirs.before_begin());
      } else {
        move_all(theirs.front().tree, same->tree);
        theirs.pop_front();
      }
    }
  }
}

// Uses of the same bytes are neighbours, with each stream's latest first.
void History::sweep(Tree& tree) noexcept {
  const Tree::Node* previous = nullptr;
  std::size_t dropped_streams = 0;
  const auto choose = [&](const Tree::Node& node) {
    const Place& place = node.value.use->place;
    if (place.number <= place.actor->awaited) return Tree::Choice::take;
    const Tree::Node* later = std::exchange(previous, &node);
    const bool same_bytes = later != nullptr && later->bytes == node.bytes;
    if (!same_bytes) dropped_streams = 0;
    const bool repeated = same_bytes && later->value.use->place.actor == place.actor &&
                          later->value.use->place.number >= place.number;
    const bool too_old =
        !repeated && place.actor->retired && ++dropped_streams > most_dropped_readers;
    return repeated || too_old ? Tree::Choice::take : Tree::Choice::keep;
  };
  tree.take(Tree::everything, choose, [](const Tree::Owned& /*gone*/) {});
}

}  // namespace oarlock::order
