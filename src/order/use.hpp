#pragma once

#include <string>

#include <oarlock/types.hpp>

#include "order/moment.hpp"

namespace oarlock::order {

/// How an access numbers its blocks, for reports. The pitch is 0 if it has none.
struct BlockGrid {
  std::uint64_t origin = 0, pitch = 0;
};

/// One access by the operation at a moment.
struct Use {
  Use(const Moment& moment, std::string_view operation, SourceLine where, bool write,
      std::uint64_t buffer);
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() { --place.actor->uses; }

  /// The operation was not enqueued after all.
  void cancel() noexcept { place.number = 0; }
  /// Whether nothing puts this before an access at `moment`. If the access is made by an operation
  /// that was enqueued earlier and is `running` now, it is enough that this waits for that one.
  [[nodiscard]] bool races_with(const Moment& moment, const Moment* running) const noexcept {
    if (moment.follows(place)) return false;
    if (running == nullptr) return true;
    const Place* awaited = knowledge.find(running->actor->id);
    return place.actor != running->actor &&
           (awaited == nullptr || awaited->number < running->number);
  }
  [[nodiscard]] bool awaited() const noexcept { return place.number <= place.actor->awaited; }

  Place place;
  const Knowledge knowledge;
  const bool write;
  const std::uint64_t buffer;  ///< Tells apart the buffers over the same memory.
  const SourceLine where;
  const std::string operation;
  /// For an operation of a graph: the name of that, and the line that replayed it.
  std::shared_ptr<const std::string> graph;
  SourceLine replayed_at;
  BlockGrid blocks;
};

struct Conflict {
  const Use* use = nullptr;  ///< It lasts until the history changes.
  std::uint64_t begin = 0, end = 0;
};

}  // namespace oarlock::order
