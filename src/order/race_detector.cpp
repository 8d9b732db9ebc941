#include "order/race_detector.hpp"

#include <algorithm>
#include <functional>

namespace oarlock::order {
namespace {

using Known = std::pair<std::shared_ptr<Actor>, std::uint64_t>;

template <class List>
auto place_of(List& list, const Actor& actor) {
  return std::partition_point(list.begin(), list.end(), [&](const Known& known) {
    return std::less<const Actor*>{}(known.first.get(), &actor);
  });
}

std::uint64_t number_in(const Knowledge& knowledge, const Actor& actor) noexcept {
  if (!knowledge) return 0;
  constexpr std::size_t few = 16;  // for which a scan without branches beats a search
  if (knowledge->size() <= few) {
    std::uint64_t found = 0;
    for (const auto& [known, number] : *knowledge) found |= known.get() == &actor ? number : 0;
    return found;
  }
  const auto at = place_of(*knowledge, actor);
  return at != knowledge->end() && at->first.get() == &actor ? at->second : 0;
}

}  // namespace

std::uint64_t Moment::knows(const Actor& other) const noexcept {
  return std::max({other.awaited, actor.get() == &other ? number : 0, number_in(knowledge, other)});
}

Knowledge joined(const Knowledge& knowledge, const Moment& moment, const Actor* owner) {
  auto all = std::make_shared<std::vector<Known>>();
  all->reserve((knowledge ? knowledge->size() : 0) +
               (moment.knowledge ? moment.knowledge->size() : 0) + 1);
  const auto raise = [&](const std::shared_ptr<Actor>& actor, std::uint64_t number) {
    if (actor.get() == owner || number <= actor->awaited) return;
    if (actor->retired && actor->tracks == 0) return;
    const auto at = place_of(*all, *actor);
    if (at != all->end() && at->first == actor) {
      at->second = std::max(at->second, number);
    } else {
      all->insert(at, {actor, number});
    }
  };
  for (const Knowledge* list : {&knowledge, &moment.knowledge}) {
    if (!*list) continue;
    for (const auto& [actor, number] : **list) raise(actor, number);
  }
  if (moment.actor) raise(moment.actor, moment.number);
  return all->empty() ? nullptr : std::move(all);
}

void host_waited(const Moment& moment) noexcept {
  if (moment.actor) moment.actor->awaited = std::max(moment.actor->awaited, moment.number);
  if (!moment.knowledge) return;
  for (const auto& [actor, number] : *moment.knowledge) {
    actor->awaited = std::max(actor->awaited, number);
  }
}

std::optional<Conflict> History::conflict(const Moment& moment, const Bytes& bytes, bool write,
                                          const Moment* running) const {
  for (const Track& track : tracks_) {
    if (!track.actor || (!write && track.writes.empty())) continue;
    const std::uint64_t known = moment.knows(*track.actor);
    if (track.last <= known) continue;
    const auto waits_for_it = [&](const Use& use) {
      return running != nullptr && (running->actor.get() == track.actor.get() ||
                                    number_in(use.knowledge, *running->actor) >= running->number);
    };
    auto found = track.writes.find_after(bytes, known, waits_for_it);
    if (!found && write) found = track.reads.find_after(bytes, known, waits_for_it);
    if (found)
      return Conflict{track.actor.get_deleter().held, found->use, found->begin, found->end};
  }
  return std::nullopt;
}

void History::add(const Moment& moment, const Bytes& bytes, std::shared_ptr<const Use> use) {
  Track* own = nullptr;
  Track* vacant = nullptr;
  for (Track& track : tracks_) {
    if (!track.actor) {
      vacant = &track;
      continue;
    }
    const bool is_own = track.actor.get() == moment.actor.get();
    if (track.last <= track.actor->awaited) {
      track.clear();
    } else if (use->write || (!is_own && !track.reads.empty())) {
      const std::uint64_t known = moment.knows(*track.actor);
      track.reads.erase(bytes, known);
      if (use->write && !is_own) track.writes.erase(bytes, known);
    }
    if (is_own) {
      own = &track;
    } else if (track.reads.empty() && track.writes.empty()) {
      vacate(track);
      vacant = &track;
    }
  }
  if (own == nullptr) {
    own = vacant != nullptr ? vacant : &another_track();
    own->actor = {moment.actor.get(), Untrack{moment.actor}};
    ++moment.actor->tracks;
  }
  own->last = moment.number;
  own->knowledge = moment.knowledge;
  IntervalMap& uses = use->write ? own->writes : own->reads;
  uses.assign(bytes, moment.number, std::move(use));
}

// The track keeps its storage, for the next stream.
void History::vacate(Track& track) noexcept {
  track.clear();
  track.actor.reset();
  track.actor.get_deleter().held.reset();
}

History::Track& History::another_track() {
  const auto dropped = [](const Track& track) { return track.actor->retired; };
  if (static_cast<std::size_t>(std::ranges::count_if(tracks_, dropped)) >= most_dropped_streams) {
    tracks_.erase(std::ranges::find_if(tracks_, dropped));
  }
  return tracks_.emplace_back();
}

std::vector<Moment> History::last_uses() const {
  std::vector<Moment> moments;
  for (const Track& track : tracks_) {
    if (track.actor)
      moments.push_back({track.actor.get_deleter().held, track.last, track.knowledge});
  }
  return moments;
}

std::size_t History::intervals() const noexcept {
  std::size_t count = 0;
  for (const Track& track : tracks_) count += track.reads.size() + track.writes.size();
  return count;
}

}  // namespace oarlock::order
