// Happens-before over the ordering that a program asked for. It knows nothing of what has really
// finished, so its verdict is the same on every run. Not thread-safe: one lock covers all of it.
#pragma once

#include <memory>
#include <string>

#include "order/frontier.hpp"

namespace oarlock::order {

struct Actor;

/// One of an actor's steps.
struct Place {
  std::shared_ptr<Actor> actor;
  std::uint64_t number = 0;

  [[nodiscard]] std::uint64_t key() const noexcept;
  [[nodiscard]] std::uint64_t height() const noexcept { return number; }
  /// Nothing can race with it any more.
  [[nodiscard]] bool spent() const noexcept;
};

/// How far along each actor something is known to come after.
using Knowledge = Frontier<Place>;

/// A place on an actor, with all that comes before it. A default one is before everything.
struct Moment {
  std::shared_ptr<Actor> actor;
  std::uint64_t number = 0;
  Knowledge knowledge{};

  static Moment now(const std::shared_ptr<Actor>& actor) noexcept;
  /// Whether that step comes before this moment or is this moment, the host's waits included.
  [[nodiscard]] bool follows(const Place& place) const noexcept;
  /// As follows, but not for this moment's own step.
  [[nodiscard]] bool is_after(const Place& place) const noexcept {
    return place.actor == actor ? place.number < number : follows(place);
  }
};

/// A stream, as the detector sees it. Its steps, which are its operations and its waits, are
/// numbered from 1. So whatever follows a step follows all that the actor had waited for by then.
struct Actor {
  explicit Actor(std::string name = {}) noexcept : name(std::move(name)) {}

  /// Its later steps come after `moment`, which is one that Moment::now gave.
  void wait_for(const Moment& moment);
  /// Lets go of other actors, since those that waited for each other hold each other.
  void retire() noexcept;

  static inline std::atomic<std::uint64_t> last_id{0};

  const std::uint64_t id = ++last_id;
  std::uint64_t steps = 0;
  std::uint64_t awaited = 0;  ///< The host has waited for this many.
  std::size_t uses = 0;       ///< How many of its uses the histories hold.
  std::uint64_t stream = 0;   ///< The id of its live stream, for reports.
  bool retired = false;
  Knowledge knowledge;
  Moment source;  ///< The latest that it has waited for among those that knew much.
  const std::string name;
};

inline std::uint64_t Place::key() const noexcept { return actor->id; }

inline bool Place::spent() const noexcept {
  return number <= actor->awaited || (actor->retired && actor->uses == 0);
}

inline Moment Moment::now(const std::shared_ptr<Actor>& actor) noexcept {
  return {actor, actor->steps, actor->knowledge};
}

inline bool Moment::follows(const Place& place) const noexcept {
  if (place.actor == actor && place.number <= number) return true;
  if (place.number <= place.actor->awaited) return true;
  const Place* known = knowledge.find(place.key());
  return known != nullptr && place.number <= known->number;
}

/// `knowledge`, `moment` and all that comes before it.
Knowledge joined(const Knowledge& knowledge, const Moment& moment);

/// The host has waited for `moment`, so all that is enqueued from now on comes after it.
void host_waited(const Moment& moment) noexcept;

}  // namespace oarlock::order
