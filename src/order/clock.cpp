#include "order/clock.hpp"

#include <algorithm>

namespace oarlock::order {

std::optional<Clock::Entry> Clock::find(const Shared& clock, const Timeline& timeline) noexcept {
  if (!clock || clock->owner_ == timeline.id()) return std::nullopt;
  const Mark* mark = clock->reached_.find(timeline.id());
  if (mark == nullptr) return std::nullopt;
  Entry entry{mark->point, clock->since_unnoted_};
  const auto note = std::ranges::find(clock->notes_, timeline.id(), &Note::timeline);
  if (note != clock->notes_.end()) {
    if (note->tick == mark->point.tick) entry.since = note->since;
    entry.asked = note->asked;
  }
  return entry;
}

void Clock::note(const Point& point, Tick now, Tick asked, const Clock& before) {
  const std::uint64_t timeline = point.timeline->id();
  if (timeline == owner_) return;
  const Mark* old = before.reached_.find(timeline);
  const bool is_new = old == nullptr || old->point.tick < point.tick;
  if (!is_new && asked == 0) return;
  auto note = std::ranges::find(notes_, timeline, &Note::timeline);
  if (note == notes_.end()) note = notes_.insert(note, {timeline, 0, 0, 0});
  note->asked = std::max(note->asked, asked);
  if (!is_new || note->tick >= point.tick) return;
  note->tick = point.tick;
  note->since = now;
}

void Clock::shorten_notes() noexcept {
  if (notes_.size() <= most_notes) return;
  std::erase_if(notes_, [&](const Note& note) {
    const Mark* mark = reached_.find(note.timeline);
    return mark == nullptr || mark->spent();
  });
  if (notes_.size() <= most_notes) return;
  const auto kept = notes_.end() - most_notes / 2;
  for (auto note = notes_.begin(); note != kept; ++note) {
    since_unnoted_ = std::max(since_unnoted_, note->since);
  }
  notes_.erase(notes_.begin(), kept);
}

Clock::Shared Clock::after_wait(const Shared& clock, const Timeline& owner, Tick now,
                                const Point& point, const Shared& theirs, bool carries_failure) {
  const Clock empty;
  const Clock& before = clock ? *clock : empty;
  auto next = std::allocate_shared<Clock>(base::CachingAllocator<Clock>());
  next->owner_ = owner.id();
  next->since_unnoted_ = before.since_unnoted_;
  next->notes_.reserve(before.notes_.size() + 2);
  next->notes_ = before.notes_;
  next->reached_ = theirs ? before.reached_.joined(theirs->reached_) : before.reached_;
  if (theirs && theirs->size() <= most_notes) {
    theirs->reached_.for_each([&](const Mark& mark) { next->note(mark.point, now, 0, before); });
  } else if (!next->reached_.is_copy_of(before.reached_)) {
    next->since_unnoted_ = now;
  }
  if (point.timeline.get() != &owner && !point.complete()) {
    next->reached_ = next->reached_.with({point});
    next->note(point, now, carries_failure ? point.tick : 0, before);
  }
  next->reached_ = next->reached_.tidied();
  next->shorten_notes();
  return next->size() == 0 ? nullptr : std::move(next);
}

Clock::Shared Clock::after_clearing(const Shared& clock) {
  if (!clock) return nullptr;
  auto next = std::make_shared<Clock>(*clock);
  for (Note& note : next->notes_) note.asked = 0;
  return next;
}

}  // namespace oarlock::order
