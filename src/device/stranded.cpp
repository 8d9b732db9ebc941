#include "device/stranded.hpp"

#include <algorithm>
#include <map>

#include "device/progress.hpp"

namespace oarlock::detail::stranded {
namespace {

struct Wreck {
  order::Point work;
  Error failure;
};

// The clocks will not do: they keep only a stream's latest wait for each other stream.
struct Dependence {
  std::uint64_t waiter;
  order::Tick tick;
  order::Point source;
};

struct Wreckage {
  std::atomic<int> risks{0};
  base::Mutex<base::Rank::stranded> mutex;
  base::Vector<Wreck> wrecks;
  base::Vector<Dependence> waits;  // oldest first, so each comes after those that it inherits from
};
constinit base::PerProcess<Wreckage> wreckage;

void end_risk(Wreckage* all) {
  if (all != &*wreckage) return;  // it was taken before a fork
  base::Vector<Wreck> wrecks;     // these may be the last to hold a stream
  base::Vector<Dependence> waits;
  const std::lock_guard lock(all->mutex);
  if (--all->risks > 0) return;
  wrecks.swap(all->wrecks);
  waits.swap(all->waits);
}

}  // namespace

Risk take_risk() {
  ++wreckage->risks;
  return {&*wreckage, end_risk};
}

bool at_risk() noexcept { return wreckage->risks.load(std::memory_order_relaxed) > 0; }

void note_wait(const order::Timeline& waiter, order::Tick tick, const order::Point& source) {
  if (!at_risk()) return;
  const base::MustNotFail the_wait_has_its_tick;
  const std::lock_guard lock(wreckage->mutex);
  base::Vector<Dependence>& waits = wreckage->waits;
  if (waits.size() == waits.capacity()) {
    std::erase_if(waits, [](const Dependence& wait) { return wait.source.complete(); });
    waits.reserve(2 * waits.size());
  }
  if (at_risk()) waits.push_back({waiter.id(), tick, source});
}

void add(order::Point work, const Error& failure) {
  const base::MustNotFail or_waits_would_hang;
  const std::lock_guard lock(wreckage->mutex);
  wreckage->wrecks.push_back({std::move(work), failure});
}

std::optional<Error> ahead_of(const order::Timeline& stream, order::Tick tick) {
  using Held = std::pair<const std::uint64_t, order::Tick>;
  if (!at_risk()) return std::nullopt;
  const base::MustNotFail in_a_wait;
  const std::lock_guard lock(wreckage->mutex);
  for (const Wreck& wreck : wreckage->wrecks) {
    if (wreck.work.complete()) continue;
    std::map<std::uint64_t, order::Tick, std::less<>, base::Allocator<Held>> held_from{
        {wreck.work.timeline->id(), wreck.work.tick}};
    const auto is_held = [&](const order::Timeline& timeline, order::Tick at) {
      const auto found = held_from.find(timeline.id());
      return found != held_from.end() && found->second <= at && timeline.completed() < at;
    };
    for (const Dependence& wait : wreckage->waits) {
      if (is_held(*wait.source.timeline, wait.source.tick))
        held_from.emplace(wait.waiter, wait.tick);
    }
    if (is_held(stream, tick)) return wreck.failure;
  }
  return std::nullopt;
}

std::optional<Error> any(const driver::Backend* backend) {
  if (!at_risk()) return std::nullopt;
  const std::lock_guard lock(wreckage->mutex);
  for (const auto& [work, failure] : wreckage->wrecks) {
    const bool counts =
        backend == nullptr || backend == &Progress::of(work).session().device.backend;
    if (counts && !work.complete()) return failure;
  }
  return std::nullopt;
}

}  // namespace oarlock::detail::stranded
