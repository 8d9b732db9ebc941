#include "graph/memory.hpp"

#include <bit>

#include "base/sizes.hpp"

namespace oarlock::detail {
namespace {

// For each temporary, with no sizes yet. One that nothing uses has no stretches. They are all in
// `storage`, where each temporary has room for one for each use.
std::vector<Lifetime> lifetimes_of(const Operations& operations, const Precedence& order,
                                   std::span<const OperationIndex> held_until,
                                   std::vector<Lifetime::Stretch>& storage) {
  constexpr std::size_t searched = 16;  // a line may then have several, which does no harm
  std::vector<Lifetime> lifetimes;
  if (held_until.empty()) return lifetimes;
  std::vector<std::uint32_t> uses(held_until.size());
  std::size_t room = 0;
  for (const Operation& operation : operations) {
    for (const std::uint32_t temporary : operation.temporaries) ++uses[temporary];
    room += operation.temporaries.size();
  }
  storage.resize(room);
  reserve_long(lifetimes, uses.size());
  Lifetime::Stretch* next = storage.data();
  for (const std::uint32_t count : uses) {
    lifetimes.push_back({.stretches = {next, next}});
    next += count;
  }
  OperationIndex index = 0;
  for (const Operation& operation : operations) {
    for (const std::uint32_t temporary : operation.temporaries) {
      std::span<Lifetime::Stretch>& stretches = lifetimes[temporary].stretches;
      const auto recent = stretches.last(std::min(stretches.size(), searched));
      const auto same = std::ranges::find(recent, operation.line, [&](Lifetime::Stretch stretch) {
        return order.line(stretch.first);
      });
      if (same != recent.end()) {
        same->last = index;
      } else {
        stretches = {stretches.data(), stretches.size() + 1};
        stretches.back() = {index, index};
      }
    }
    ++index;
  }
  for (std::size_t temporary = 0; temporary < lifetimes.size(); ++temporary) {
    const OperationIndex held = held_until[temporary];
    for (Lifetime::Stretch& stretch : lifetimes[temporary].stretches) {
      if (held == no_operation || order.line(held) != order.line(stretch.last)) continue;
      stretch.last = std::max(stretch.last, held);
    }
  }
  return lifetimes;
}

}  // namespace

LiveStream& GraphAllocator::stream() {
  std::optional<Stream> made;  // a loser of the race goes outside the lock
  std::unique_lock lock(mutex_);
  if (!stream_) {
    lock.unlock();
    made.emplace(pool_.device(), StreamOptions{.name = "graph " + graph_});
    lock.lock();
    if (!stream_) stream_ = made;
  }
  return LiveStream::of(*stream_);
}

Buffer GraphAllocator::allocate(std::uint64_t bytes, std::uint64_t alignment,
                                std::string_view purpose) {
  LiveStream& own = stream();
  const std::string label = base::format("{} of graph {}", purpose, graph_);
  Buffer buffer = pool_.allocate(*stream_, bytes, {.alignment = alignment, .label = label});
  BufferRecord& record = *Internal::record(buffer);
  record.make_room_for_use(/*write=*/false);
  if (record.fence > own.completed()) own.synchronize({record.fence}, own.clock());
  return buffer;
}

Buffer GraphAllocator::allocate_host(std::uint64_t bytes) {
  stream();
  return stream_->allocate_host(bytes, {.label = "an upload of graph " + graph_});
}

void keep_until(const Buffer& buffer, const order::Point& last_replay) noexcept {
  if (!last_replay.timeline) return;
  Internal::record(buffer)->note_use(Progress::of(last_replay), last_replay.tick);
}

GraphMemory::GraphMemory(Session& session)
    : session_(session.shared_from_this()),
      nowhere_{
          .session = &session, .kind = MemoryKind::device, .on_host = session.device.host_memory} {}

GraphMemory::~GraphMemory() {
  if (session_->inherited()) return;
  const order::Point last = turn->last();
  for (const auto& [buffer, room] : rooms_) keep_until(buffer, last);
  for (const Workspaces& set : workspaces_) {
    for (const std::vector<Buffer>& of_branch : set) {
      for (const Buffer& buffer : of_branch) keep_until(buffer, last);
    }
  }
}

GraphMemory::LentWorkspaces::LentWorkspaces(GraphMemory& memory) : memory_(memory) {
  const std::lock_guard lock(memory.mutex_);
  if (memory.workspaces_.empty()) memory.workspaces_.emplace_back();
  set_.splice(set_.end(), memory.workspaces_, memory.workspaces_.begin());
}

GraphMemory::LentWorkspaces::~LentWorkspaces() {
  const std::lock_guard lock(memory_.mutex_);
  memory_.workspaces_.splice(memory_.workspaces_.begin(), set_);
}

GraphMemory::Placement GraphMemory::place(const Operations& operations, const Precedence& order,
                                          const Temporaries& temporaries,
                                          std::span<const OperationIndex> held_until,
                                          GraphAllocator& allocator) {
  const OarlockBackendMemoryInfo& limits = session_->limits;
  const std::uint64_t unit = std::bit_ceil(std::max<std::uint64_t>(limits.alignment_bytes, 256));
  constexpr std::uint64_t beyond_any_device = std::uint64_t{1} << 60;
  std::vector<Lifetime::Stretch> stretches;
  std::vector<Lifetime> lifetimes = lifetimes_of(operations, order, held_until, stretches);
  std::vector<std::uint32_t> owners;  // of those that need memory, which move to the front
  owners.reserve(lifetimes.size());
  for (const auto& temporary : temporaries) {
    Lifetime lifetime = lifetimes[temporary->index];
    if (lifetime.stretches.empty() || temporary->bytes == 0) continue;
    lifetime.bytes =
        base::round_up(std::min(temporary->bytes, beyond_any_device) + limits.padding_bytes, unit);
    lifetime.alignment = std::max(temporary->alignment, unit);
    lifetimes[owners.size()] = lifetime;
    owners.push_back(temporary->index);
  }
  lifetimes.resize(owners.size());

  std::vector<Room> given;
  std::vector<Location> starts;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [buffer, room] : rooms_) {
      given.push_back(room);
      starts.push_back(Internal::record(buffer)->location);
    }
  }
  const std::uint64_t largest =
      limits.max_allocation_bytes != 0 ? limits.max_allocation_bytes : beyond_any_device;
  const Plan plan = plan_memory(order, lifetimes, given,
                                base::round_down(std::min(largest, beyond_any_device), unit));

  Placement placement;
  for (const Room& room : plan.used) placement.bytes += room.bytes;
  for (const Room& room : std::span(plan.used).subspan(given.size())) {
    // The pool adds the last temporary's padding itself.
    Buffer buffer = allocator.allocate(room.bytes - std::min(room.bytes, limits.padding_bytes),
                                       room.alignment, "temporaries");
    starts.push_back(Internal::record(buffer)->location);
    placement.added_.emplace_back(std::move(buffer), room);
  }
  reserve_long(placement.places_, temporaries.size());
  placement.places_.assign(temporaries.size(), {&nowhere_});
  for (std::size_t one = 0; one < owners.size(); ++one) {
    placement.places_[owners[one]] = starts[plan.places[one].room] + plan.places[one].offset;
  }
  return placement;
}

void GraphMemory::keep(Placement& placement) {
  const std::lock_guard lock(mutex_);
  rooms_.reserve(rooms_.size() + placement.added_.size());
  std::ranges::move(placement.added_, std::back_inserter(rooms_));
}

}  // namespace oarlock::detail
