#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <vector>

#include <oarlock/function.hpp>

#include "device/progress.hpp"

namespace oarlock::detail {

/// How long work may stand still before a pool takes it to be waiting for the program itself.
inline constexpr std::chrono::seconds stall_time{1};

/// The queued work that freed memory waits for, by stream. It keeps those streams alive, so it must
/// outlive any lock.
class Backlog {
 public:
  struct Item {
    order::Point first;    ///< Some of the memory is free of this stream from here on,
    order::Tick last = 0;  ///< and all of it from here.
    std::uint64_t bytes = 0;

    Progress& stream() const noexcept { return Progress::of(first); }
  };

  void add(Progress& stream, order::Tick first, order::Tick last, std::uint64_t bytes = 0);
  [[nodiscard]] bool empty() const noexcept { return items.empty(); }
  [[nodiscard]] std::uint64_t bytes() const noexcept;
  [[nodiscard]] std::vector<order::Point> last_points() const;

  /// Asks the vendors how far the streams have come.
  void poll() const noexcept;

  struct Outcome {
    bool stalled = false;  ///< No stream has moved for as long as the patience.
    /// The id of a stream that no waiting would bring further, as when it is being captured.
    std::optional<std::uint64_t> hopeless{};
  };
  /// Waits until any stream reaches its first point. It takes them in turn, since one may be held
  /// up by the very thread that is waiting. Throws an interruption.
  Outcome await(Timeout patience, Function<void()> on_progress) const;

  std::map<std::uint64_t, Item> items;  ///< By the stream's id.
};

/// The streams that one pool has waited for in vain. It does not wait for them again until they
/// move, nor for any stream until one of them does.
class Stalls {
 public:
  void note(const Backlog& stalled);
  /// Takes those streams out of the pool's whole backlog.
  void discount(Backlog& backlog);

 private:
  base::Mutex<base::Rank::fields> mutex_;
  std::map<std::uint64_t, order::Tick> stuck_at_;  // by the stream's id
  bool none_has_moved_ = false;
};

}  // namespace oarlock::detail
