#pragma once

#include <atomic>
#include <list>
#include <map>

#include "graph/operation.hpp"

namespace oarlock::detail {

/// A buffer that was allocated outside a recording, and that its work names.
struct OutsideBuffer {
  /// Its record, and the generation of that.
  using Key = std::pair<std::uintptr_t, std::uint64_t>;
  static Key key_of(View view) noexcept {
    return {reinterpret_cast<std::uintptr_t>(Internal::record(view)), Internal::generation(view)};
  }

  View whole;
  std::string description;  ///< For when it has gone.
};
using OutsideBuffers = std::map<OutsideBuffer::Key, OutsideBuffer>;

/// The entries of one replay's `only`, which have been checked.
class Narrowing {
 public:
  explicit Narrowing(std::span<const Claim> entries);

  /// Calls `visit` with the index of each entry whose view overlaps the claim's.
  template <class Visit>
  void for_each_over(const Claim& claim, Visit visit) const {
    const auto key = OutsideBuffer::key_of(claim.access.view);
    const std::uint64_t begin = Internal::offset(claim.access.view);
    auto next =
        std::ranges::lower_bound(sorted_, std::pair(key, begin + claim.size()), {},
                                 [](const Item& item) { return std::pair(item.key, item.begin); });
    while (claim.size() != 0 && next != sorted_.begin() && (--next)->key == key &&
           next->reach > begin) {
      if (next->end > begin) visit(next->index);
    }
  }

 private:
  struct Item {
    OutsideBuffer::Key key;
    std::uint64_t begin, end, reach;  // `reach` is the furthest end so far in its buffer
    std::size_t index;
  };

  std::vector<Item> sorted_;
};

/// What a graph reads and writes outside itself.
class Footprint {
 public:
  Footprint() = default;
  Footprint(const Operations& operations, const OutsideBuffers& buffers);

  [[nodiscard]] std::size_t buffer_count() const noexcept { return buffers_.size(); }
  /// Claims each buffer once, and whole. Throws unless all of them can still be used.
  void pin(Claims& claims) const;
  /// Claims each entry, and throws for one that promises more than was recorded.
  void claim_only(std::span<const Access> only, Claims& claims) const;
  /// Throws unless the pages that a replay needs are committed, and keeps them for as long as the
  /// `pins`, which start with those of pin().
  void require_committed(std::span<const Access> only, Claims& pins) const;
  /// Claims exactly what the race checker is to judge. `claims` is empty, and the buffers pinned.
  void declare(std::span<const Access> only, Claims& claims) const;

 private:
  /// Sorted, and none touches the next.
  using Ranges = std::vector<std::pair<std::uint64_t, std::uint64_t>>;
  struct Used {
    OutsideBuffer buffer;
    const Origin* first = nullptr;
    Ranges touched{}, written{};
  };
  struct Declared {
    const Claim* claim;
    bool replaceable;
  };
  /// A buffer that is a reservation.
  struct Reserved {
    struct Need {
      Declared declared;
      bool had_some;  // of its view was committed when the graph was made
    };

    std::size_t buffer = 0;
    std::vector<Need> needs;
    /// The Reservation::hold at which all were last met. They stay so until that changes.
    mutable std::atomic<std::uint64_t> all_there_at{0};
  };

  void find_reservations();
  [[nodiscard]] const Used* find(View view) const noexcept;

  std::vector<Used> buffers_;       // by key
  std::vector<Declared> declared_;  // in the order of recording, without repeats
  std::list<Reserved> reserved_;
};

}  // namespace oarlock::detail
