#pragma once

#include <forward_list>
#include <list>
#include <optional>
#include <vector>

#include "order/bytes_tree.hpp"
#include "order/sheet.hpp"

namespace oarlock::order {

/// The uses of some memory that later work could still race with.
///
/// A use goes once the host has waited for it, or once a later use stands for it: one that comes
/// after it, on the same bytes, and writes if it wrote. So the size depends on the memory and the
/// number of streams, not on how long the program runs. A use that stays longer changes no verdict,
/// so they go only where that is cheap.
class History {
 public:
  /// Of dropped streams that read the very same bytes with nothing waiting for them, this many of
  /// the latest stay.
  static constexpr std::size_t most_dropped_readers = 256;

  /// A use that an access at `moment` would race with. If the access is made by an operation that
  /// was enqueued earlier and is `running` now, later uses that wait for it are fine.
  [[nodiscard]] std::optional<Conflict> conflict(const Moment& moment, const Bytes& bytes,
                                                 bool write, const Moment* running = nullptr) const;
  /// Adds an access. If this throws, cancel the use.
  void add(const Bytes& bytes, std::shared_ptr<const Use> use);
  /// Once the operation at `moment` has added all of its accesses: drops what one stands for.
  void supersede(const Moment& moment, const Bytes& bytes, bool write) noexcept;

  /// The same three, for an access to many ranges. There is at least one.
  [[nodiscard]] std::optional<Conflict> conflict(const Moment& moment, const Scattered& bytes,
                                                 bool write) const;
  void add(const Scattered& bytes, const std::shared_ptr<const Use>& use);
  void supersede(const Moment& moment, const Scattered& bytes, bool write) noexcept;

  /// Moments that between them come after every use through that buffer, which spans `bytes`.
  [[nodiscard]] std::vector<Moment> last_uses(std::uint64_t buffer, const Bytes& bytes) const;

  /// Drops the uses of a range, whose memory has been freed.
  void forget(std::uint64_t begin, std::uint64_t end) noexcept;
  void clear() noexcept {
    uses_ = {};
    sheets_.clear();
  }
  /// Moves all of the other's uses here.
  void absorb(History& other) noexcept;

  [[nodiscard]] std::size_t size() const noexcept;
  /// How many nodes conflict() has looked at so far.
  [[nodiscard]] std::uint64_t steps() const noexcept { return steps_; }

 private:
  struct Record {
    std::shared_ptr<const Use> use;
    /// What follows these few places follows every use in the subtree. Null until that is needed.
    mutable std::unique_ptr<const std::vector<Place>> summary{};

    [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> rank() const noexcept {
      return {use->place.key(), use->place.number};
    }
    void changed_below() noexcept { summary.reset(); }
  };
  using Tree = BytesTree<Record>;

  /// The reads, or the writes.
  struct Uses {
    struct Strided {
      std::uint64_t pitch;
      Tree tree{};
    };

    [[nodiscard]] std::size_t size() const noexcept;

    Tree plain;
    std::forward_list<Strided> strided;
  };
  /// Every access looks in each pitch's tree, so further pitches go into the plain one, row by row.
  static constexpr std::ptrdiff_t most_pitches = 8;

  /// An access to fewer ranges than this goes into the plain tree, one by one.
  static constexpr std::size_t least_for_sheet = 16;
  /// Every access looks at each sheet, so beyond these the oldest goes into the plain tree too.
  static constexpr std::size_t most_sheets = 128;

  class Search;

  [[nodiscard]] std::optional<Conflict> conflict_in_trees(const Moment& moment, const Bytes& bytes,
                                                          bool write, const Moment* running) const;
  void thin_out_trees(const Moment& moment, const Bytes& bytes, bool write) noexcept;
  void merge_sheets(const Actor& actor, bool write);
  void dissolve_oldest_sheet();

  template <class AnyUses, class Visit>
  static void for_each_tree(AnyUses& uses, Visit visit);
  static bool keep_outside(Tree& tree, const Tree::Node& node, const Bytes& range) noexcept;
  static void sweep(Tree& tree) noexcept;

  std::array<Uses, 2> uses_;  // by whether they write
  std::list<Sheet> sheets_;   // oldest first
  std::size_t accesses_before_sweep_ = 16;
  mutable std::uint64_t steps_ = 0;
};

}  // namespace oarlock::order
