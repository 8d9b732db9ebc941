#include "memory/pool/shareables.hpp"

#include "memory/pool/search.hpp"
#include "memory/shared_memory.hpp"

namespace oarlock::detail {

class Shareables::Piece final : public SharedSource {
 public:
  Piece(PoolState& owner, const TicketFields& wanted)
      : pool(owner.shared_from_this()), fields(wanted) {}
  ~Piece() {
    Shareables& all = pool->shareables;
    if (memory_) {
      let_go();
      pool->source_.give_back_apart(fields.mapped_bytes);
    }
    if (lane == nullptr) return;
    const std::lock_guard lock(all.mutex_);
    all.freed_.erase(place);
    --all.freed_count_;
  }

  void create() { memory_ = SharedMemory::create(*pool->session, fields); }
  [[nodiscard]] Location start() const noexcept { return memory_->start(); }

  void release(BufferRecord& freed, order::Tick tick) noexcept override {
    Shareables& all = pool->shareables;
    const auto kept = pool;  // the reaper may destroy this at once
    PoolLane* const counter = lane;
    std::vector<order::Point> uses = take_uses(freed, tick);
    {
      const base::MustNotFail in_a_destructor;
      const std::lock_guard lock(all.mutex_);
      awaited.assign(uses.begin(), uses.end());
      all.freed_.splice(all.freed_.end(), all.live_, place);
      ++all.freed_count_;
    }
    kept->session->reaper.add(uses, [this, kept] {
      delete this;
      kept->restore_floor();
    });
    counter->release(freed, tick);
  }

  const std::shared_ptr<PoolState> pool;
  const TicketFields fields;
  Pieces node{this};  // made in advance, for the pool's lists
  const Pieces::iterator place = node.begin();
  PoolLane* lane = nullptr;
  const BufferRecord* record = nullptr;
  base::Vector<order::Point> awaited;
};

void Shareables::Discard::operator()(Piece* piece) const noexcept { delete piece; }

void Shareables::check_possible() const {
  DeviceState& device = pool_.session->device;
  if (pool_.options.kind == MemoryKind::device) return device.require(Feature::shareable_memory);
  base::fail(ErrorCode::unsupported,
             "{}: host memory cannot be shareable; allocate it on a stream of cpu instead",
             device.id);
}

Shareables::Taken Shareables::take(const Wish& wish, BufferRecord& record) {
  order::make_room(record.uses, 1);
  TicketFields fields;
  fields.bytes = wish.bytes;
  fields.mapped_bytes = SharedMemory::mapped_bytes_for(*pool_.session, wish.bytes);
  fields.alignment = std::max<std::uint64_t>(wish.options.alignment, pool_.geometry_.alignment);
  fields.label = decltype(fields.label)::of(wish.options.label);
  Taken piece(new Piece(pool_, fields));
  const Wish whole{wish.stream, fields.mapped_bytes, wish.options};
  const bool taken =
      PoolState::Search(pool_, pool_.lane_for(wish.stream), {fields.mapped_bytes}, whole).run([&] {
        collect();
        return pool_.source_.take_apart(fields.mapped_bytes, [&] { piece->create(); });
      });
  return taken ? std::move(piece) : nullptr;
}

void Shareables::attach(Taken taken, BufferRecord& record) noexcept {
  Piece& piece = *taken.release();
  piece.lane = static_cast<PoolLane*>(std::exchange(record.source, &piece));
  piece.record = &record;
  record.location = piece.start();
  const std::lock_guard lock(mutex_);
  live_.splice(live_.end(), piece.node);
}

bool Shareables::collect() {
  if (freed_count_ == 0) return false;
  Backlog backlog;
  add_to(backlog);
  backlog.poll();
  std::unique_lock lock(mutex_);
  const bool any = std::ranges::any_of(freed_, [](const Piece* piece) {
    return std::ranges::all_of(piece->awaited, &order::Point::complete);
  });
  lock.unlock();
  if (any) pool_.session->reaper.drain_finished();
  return any;
}

void Shareables::add_to(Backlog& backlog) {
  if (freed_count_ == 0) return;
  const std::lock_guard lock(mutex_);
  for (const Piece* piece : freed_) {
    std::uint64_t bytes = piece->fields.mapped_bytes;
    for (const order::Point& point : piece->awaited) {
      if (point.complete()) continue;
      backlog.add(Progress::of(point), point.tick, point.tick, std::exchange(bytes, 0));
    }
  }
}

void Shareables::for_each_live(Function<void(const BufferRecord&)> visit) {
  const std::lock_guard lock(mutex_);
  for (const Piece* piece : live_) visit(*piece->record);
}

}  // namespace oarlock::detail
