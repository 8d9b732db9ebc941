// Buffers between processes.
#include "base/text.hpp"
#include "memory/shared_memory.hpp"
#include "stream/live_stream.hpp"

namespace oarlock {
namespace detail {
namespace {

class OpenedBuffer final : public SharedSource {
 public:
  OpenedBuffer(DeviceState& owner, LiveStream& stream, Ticket ticket)
      : lease_(owner.open()), stream_(share(stream)) {
    if (const Error* fault = lease_->driver.lost()) throw Error(*fault);
    memory_ = SharedMemory::open(*lease_, std::move(ticket));
  }

  [[nodiscard]] Location start() const noexcept { return memory_->start(); }

  void release(BufferRecord& record, order::Tick tick) noexcept override {
    const Lease lease = std::move(lease_);
    std::vector<order::Point> uses = take_uses(record, tick);
    record.recycle();
    lease->reaper.add(uses, [this] { delete this; });
  }

 private:
  Lease lease_;
  std::shared_ptr<LiveStream> stream_;
};

DeviceState& owner_within_reach(const TicketFields& fields, DeviceState& device) {
  if (names_device(fields, device)) return device;
  if (decltype(fields.backend)::of(device.backend.name()) != fields.backend) {
    base::fail(ErrorCode::invalid_argument,
               "{} cannot open memory of a {} device; use a stream of Ticket::device", device.id,
               base::quoted(fields.backend.view()));
  }
  DeviceState& owner = find_named_device(fields);
  if (device.can_access(owner)) return owner;
  base::fail(ErrorCode::invalid_argument,
             "{} cannot open memory of {}, which is not its peer; use a stream of {}", device.id,
             owner.id, owner.id);
}

}  // namespace
}  // namespace detail

using namespace detail;

Ticket Buffer::share() const {
  Claims claims;
  const Claim& claim = claims.add({view_}, "Buffer::share");
  claim.location.owner().check_process();
  if (const Ticket* ticket = claim.record().source->ticket()) return copy_of(*ticket);
  base::fail(ErrorCode::invalid_argument,
             "{} is not shareable; allocate it with AllocateOptions::shareable", claim.describe());
}

Buffer Buffer::open(const Stream& stream, Ticket ticket) {
  LiveStream& state = LiveStream::of(stream, "Buffer::open");
  const TicketFields fields = fields_of(ticket, TicketFields::Kind::buffer, "Buffer::open");
  DeviceState& owner = owner_within_reach(fields, state.session().device);
  owner.require(Feature::shareable_memory);

  const auto recycle = [](BufferRecord* unused) { unused->recycle(); };
  std::unique_ptr<BufferRecord, decltype(recycle)> record(&BufferRecord::take(), recycle);
  order::make_room(record->uses, 1);
  record->label = fields.label.view();
  auto* source = new OpenedBuffer(owner, state, std::move(ticket));
  record->source = source;
  record->location = source->start();
  record->size = fields.bytes;
  record->stream = &state;
  record->fence = 0;
  if (checking()) (*address_watcher)(*record);
  return record.release()->own();
}

}  // namespace oarlock
