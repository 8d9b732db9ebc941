// Happens-before over the ordering that a program asked for. It knows nothing of what has really
// finished, so its verdict is the same on every run. Not thread-safe: one lock covers all of it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <oarlock/types.hpp>

#include "order/interval_map.hpp"

namespace oarlock::order {

struct Actor;

/// How far along each actor something is known to come after. Immutable; null is nothing.
using Knowledge =
    std::shared_ptr<const std::vector<std::pair<std::shared_ptr<Actor>, std::uint64_t>>>;

/// A stream, as the detector sees it. Its operations are numbered from 1.
struct Actor {
  std::string name;
  std::uint64_t operations = 0;
  std::uint64_t awaited = 0;  ///< The host has waited for this many.
  Knowledge knowledge{};
  std::size_t tracks = 0;  ///< In how many histories it is.
  bool retired = false;
};

/// A place on an actor, with all that comes before it. A default one is before everything.
struct Moment {
  std::shared_ptr<Actor> actor;
  std::uint64_t number = 0;
  Knowledge knowledge{};

  static Moment now(const std::shared_ptr<Actor>& actor) {
    return {actor, actor->operations, actor->knowledge};
  }
  /// How many of the other actor's operations come before this, the host's waits included.
  [[nodiscard]] std::uint64_t knows(const Actor& other) const noexcept;
};

/// `knowledge` and all that comes before `moment`, less what can no longer matter to `owner`.
Knowledge joined(const Knowledge& knowledge, const Moment& moment, const Actor* owner);

/// The host has waited for `moment`, so all that is enqueued from now on comes after it.
void host_waited(const Moment& moment) noexcept;

/// One access by one operation.
struct Use {
  std::string operation;
  SourceLine where;
  bool write = false;
  Knowledge knowledge;  ///< Its actor's, at the time.
};

struct Conflict {
  std::shared_ptr<Actor> actor;
  std::shared_ptr<const Use> use;
  std::uint64_t begin = 0, end = 0;
};

/// The uses of one buffer that later work could still race with.
///
/// A use goes once the host has waited for it, or once a later use stands for it: one that comes
/// after it, on the same bytes, and writes if it wrote. So the size depends on the buffer and the
/// number of streams, not on how long the program runs.
class History {
 public:
  /// Beyond this many streams that were dropped with nothing waiting for them, the oldest go.
  static constexpr std::size_t most_dropped_streams = 256;

  /// The first use that an access at `moment` would race with. If the access is made by an
  /// operation that was enqueued earlier and is `running` now, later uses that wait for it are
  /// fine.
  [[nodiscard]] std::optional<Conflict> conflict(const Moment& moment, const Bytes& bytes,
                                                 bool write, const Moment* running = nullptr) const;
  /// Adds an access that has no conflict, by the operation at `moment`.
  void add(const Moment& moment, const Bytes& bytes, std::shared_ptr<const Use> use);

  /// Moments that between them come after every use.
  [[nodiscard]] std::vector<Moment> last_uses() const;
  [[nodiscard]] std::size_t intervals() const noexcept;

 private:
  struct Untrack {
    std::shared_ptr<Actor> held;
    void operator()(Actor* actor) const noexcept { --actor->tracks; }
  };
  struct Track {
    std::unique_ptr<Actor, Untrack> actor;  // null while the track is vacant
    std::uint64_t last = 0;
    IntervalMap reads{}, writes{};
    Knowledge knowledge{};  // its actor's, at the last use

    void clear() noexcept {
      reads.clear();
      writes.clear();
      knowledge.reset();
    }
  };

  static void vacate(Track& track) noexcept;
  Track& another_track();

  std::vector<Track> tracks_;
};

}  // namespace oarlock::order
