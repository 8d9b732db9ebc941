#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "order/frontier.hpp"
#include "order/timeline.hpp"

namespace oarlock::order {

/// How far along other timelines one stream has waited: a sparse vector clock. Immutable, so that
/// events share it. Complete entries are dropped, so short-lived streams cost nothing later.
class Clock {
 public:
  struct Entry {
    const Point& point;  ///< It lasts as long as the clock.
    /// The tick of this stream's wait that reached the point. Where the stream follows more than a
    /// few others at once, it may be that of a later wait.
    Tick since = 0;
    /// The last point whose failure a wait here is known to take; the pool's waits take none.
    Tick asked = 0;
  };
  /// Null is the empty clock.
  using Shared = std::shared_ptr<const Clock>;

  /// Nothing if `clock` has nothing on the timeline.
  static std::optional<Entry> find(const Shared& clock, const Timeline& timeline) noexcept;

  /// `clock` after its owner waited, at its own tick `now`, for `point`, whose clock was `theirs`.
  static Shared after_wait(const Shared& clock, const Timeline& owner, Tick now, const Point& point,
                           const Shared& theirs, bool carries_failure);
  /// `clock` once its owner has forgotten the failures that its waits carried.
  static Shared after_clearing(const Shared& clock);

  [[nodiscard]] std::size_t size() const noexcept { return reached_.size(); }

 private:
  struct Mark {
    Point point;

    [[nodiscard]] std::uint64_t key() const noexcept { return point.timeline->id(); }
    [[nodiscard]] Tick height() const noexcept { return point.tick; }
    [[nodiscard]] bool spent() const noexcept { return point.complete(); }
  };
  /// What only the owner can say of a mark. The marks themselves are shared with other streams.
  struct Note {
    std::uint64_t timeline;
    Tick tick, since, asked;
  };
  static constexpr std::size_t most_notes = 32;

  void note(const Point& point, Tick now, Tick asked, const Clock& before);
  void shorten_notes() noexcept;

  std::uint64_t owner_ = 0;
  Frontier<Mark> reached_;
  std::vector<Note> notes_;  // oldest first
  Tick since_unnoted_ = 0;   // by then the owner had reached every mark that has no note
};

}  // namespace oarlock::order
