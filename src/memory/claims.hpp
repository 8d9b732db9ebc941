#pragma once

#include <string>

#include "base/small_vector.hpp"
#include "memory/buffer_record.hpp"
#include "memory/origin.hpp"

namespace oarlock::detail {

/// Memory that an operation declares, checked and resolved.
struct Claim {
  Access access;
  Location location;
  std::uint64_t row_bytes = 0, pitch = 0;  ///< Set when only rows of the view are touched.
  const Origin* origin = nullptr;          ///< In a replay, the operation that declared it.

  [[nodiscard]] BufferRecord& record() const noexcept { return *Internal::record(access.view); }
  [[nodiscard]] std::size_t size() const noexcept { return access.view.size(); }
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

  /// Throws for a stale or default view, and for a write to read-only memory. `use` names the view
  /// in the message. The reference lasts until the next add.
  Claim& add(const Access& access, std::string_view use);
  /// As add, for `count` rows from the start of the view, which must hold them.
  Span add_rows(const Access& access, std::string_view use, std::uint64_t count,
                std::uint64_t bytes, std::uint64_t pitch);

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
    for (const Claim& claim : items_) claim.record().unpin();
    items_.clear();
  }

  SourceLine replayed_at;  ///< For claims that have an origin.

 private:
  const Region* stand_in_ = nullptr;
  bool any_temporary_ = false;
  base::SmallVector<Claim, 6> items_;
};

enum class Reach {
  library,  ///< The device's own memory, or a peer's.
  task,     ///< Host memory too, where the device can get at it.
};

/// Throws ErrorCode::invalid_argument unless the stream's work can use the memory in place.
void check_reachable(Progress& stream, const Claim& claim, Reach reach);

}  // namespace oarlock::detail
