#pragma once

#include <string>

#include "base/small_vector.hpp"
#include "memory/buffer_record.hpp"
#include "memory/origin.hpp"
#include "memory/scatter.hpp"
#include "order/bytes.hpp"

namespace oarlock::detail {

/// Memory that an operation declares, checked and resolved. Its access says all that it touches, so
/// adding that again gives the same claim.
struct Claim {
  Access access;
  Location location;               ///< Of the whole view.
  const Origin* origin = nullptr;  ///< In a replay, the operation that declared it.
  std::uint64_t hold = 0;          ///< From Reservation::hold, if it has one.

  [[nodiscard]] BufferRecord& record() const noexcept { return *Internal::record(access.view); }
  [[nodiscard]] std::size_t size() const noexcept { return access.view.size(); }
  [[nodiscard]] bool is_part() const noexcept { return access.part.index() != 0; }
  /// Null unless it touches blocks or pieces.
  [[nodiscard]] const Scatter* scatter() const noexcept {
    const Blocks* blocks = std::get_if<Blocks>(&access.part);
    return blocks != nullptr ? Internal::state(*blocks).get() : nullptr;
  }
  /// What it touches, from the start of the view. For a scatter, the hull of that.
  [[nodiscard]] order::Bytes bytes() const noexcept;
  /// How many that is; repeated blocks may count again.
  [[nodiscard]] std::uint64_t touched_bytes() const noexcept;
  /// Calls visit(begin, end) for each run of bytes that it touches, from the start of the view.
  /// None is empty. They come in no order and may repeat, so this neither sorts nor allocates.
  template <class Visit>
  void for_each_run(Visit visit) const {
    if (const Scatter* many = scatter()) return many->for_each_run(visit);
    const order::Bytes rows = bytes();
    if (rows.empty()) return;
    if (rows.pitch == 0) return visit(rows.begin, rows.end);
    for (std::uint64_t row = 0;; row += rows.pitch) {
      visit(row, row + rows.row_bytes);
      if (row + rows.row_bytes == rows.end) return;
    }
  }
  /// `buffer "weights" (4 KiB on cuda:0)`.
  [[nodiscard]] std::string describe() const;
};

/// Pins the buffers that an operation names until it has its tick, so that a free on another thread
/// comes either before it, and is refused, or after it, and waits for it.
class Claims {
 public:
  /// Refuses every temporary of a recording.
  Claims() noexcept = default;
  /// For work whose command can be relocated: takes the temporaries of the stream's recording.
  explicit Claims(const Progress& stream) noexcept : stand_in_(stream.stand_in()) {}
  /// For a question that needs no memory: takes any temporary.
  struct AnyTemporary {};
  explicit Claims(AnyTemporary /*tag*/) noexcept : any_temporary_(true) {}
  Claims(const Claims&) = delete;
  Claims& operator=(const Claims&) = delete;
  ~Claims() { release(); }

  /// Throws for a stale or default view, for a write to read-only memory, and for a part that does
  /// not fit. `use` names the view in the message. The reference lasts until the next add.
  Claim& add(const Access& access, std::string_view use);
  /// As add, for `count` rows from the start of the view, which must hold them.
  Span add_rows(const Access& access, std::string_view use, std::uint64_t count,
                std::uint64_t bytes, std::uint64_t pitch);

  /// Says that the claim at `index` touches only these of its view's bytes, which all lie in it.
  void narrow(std::size_t index, std::vector<order::Range> ranges);

  void remove_last() noexcept {
    items().back().record().unpin();
    items_.pop_back();
  }

  [[nodiscard]] std::span<const Claim> items() const noexcept {
    return {items_.data(), items_.size()};
  }

  /// Makes `stream` wait for whoever had the memory before these buffers, and makes room for
  /// note_uses.
  void follow_previous_owners(Progress& stream) const;
  void note_uses(Progress& stream, order::Tick tick) const noexcept;
  void release() noexcept {
    if (names_reservation_) [[unlikely]] {
      end_holds();
    }
    for (const Claim& claim : items_) claim.record().unpin();
    items_.clear();
  }

  SourceLine replayed_at;  ///< For claims that have an origin.

  // ---- Reservations: reserved_claims.cpp ----

  /// Which claims must have all their bytes committed.
  enum class Need : char {
    all,    ///< The work is oarlock's own.
    parts,  ///< It is the program's, which may declare a whole reservation and touch less.
    none,   ///< Its maker has checked.
  };
  Need need = Need::all;

  [[nodiscard]] bool names_reservation() const noexcept { return names_reservation_; }
  /// Keeps the pages that are committed now from going elsewhere before release().
  void hold_pages() noexcept;
  /// Throws ErrorCode::invalid_argument.
  void require_committed(std::string_view operation) const;
  /// Makes `stream` wait for the work that had these pages before their last decommit.
  void follow_earlier_users(Progress& stream) const;
  /// All three, for work that is about to get its tick.
  void admit_reserved(Progress& stream, std::string_view operation);

 private:
  const Region* stand_in_ = nullptr;
  bool any_temporary_ = false;
  void end_holds() noexcept;

  bool names_reservation_ = false;
  base::SmallVector<Claim, 6> items_;
};

/// For those bytes of the claim's buffer, which `who` needs.
[[noreturn]] void refuse_uncommitted(const Claim& claim, std::uint64_t begin, std::uint64_t end,
                                     std::string_view who);

enum class Reach {
  library,  ///< The device's own memory, or a peer's.
  task,     ///< Host memory too, where the device can get at it.
};

/// Throws ErrorCode::invalid_argument unless the stream's work can use the memory in place.
void check_reachable(Progress& stream, const Claim& claim, Reach reach);

}  // namespace oarlock::detail
